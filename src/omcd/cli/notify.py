"""`omcd notify`: try the endpoints."""

import typer

from omcd.cli.options import Config, new_app, settings_of, settings_path
from omcd.cli.output import say
from omcd.config.paths import default_settings_path
from omcd.errors import Failure, Refusal
from omcd.notify.delivery import NEEDS_APPRISE, has_apprise
from omcd.notify.sender import try_endpoints
from omcd.wording import count

app = new_app("Try your notifications.")


@app.callback()
def _group() -> None:
    """Without this, typer would take the one subcommand for the command itself."""


@app.command("test")
def send_test(context: typer.Context, config: Config = None) -> None:
    """Send a message to each entry of notify_urls, and say which took it."""
    settings = settings_of(context, config)
    if not settings.notify_urls:
        path = settings_path(context, config) or default_settings_path()
        raise Refusal(f'no endpoint is set; put notify_urls = ["ntfys://HOST/TOPIC"] in {path}')
    if not has_apprise():
        raise Refusal(NEEDS_APPRISE)
    failed = 0
    for position, cause in try_endpoints(settings):
        failed += cause is not None
        outcome = (f"failed: {cause}", "red") if cause else ("delivered", "green")
        say(f"entry {position} of notify_urls: ", outcome)
    if failed:
        raise Failure(f"{count(failed, 'endpoint')} did not take the message")
