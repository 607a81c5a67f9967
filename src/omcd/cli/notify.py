"""`omcd notify`: try the endpoints."""

from omcd.base.errors import Failure, Refusal
from omcd.base.wording import count
from omcd.cli.app import new_app
from omcd.cli.options import read_settings, settings_path
from omcd.cli.output import say
from omcd.notify.delivery import NEEDS_APPRISE, has_apprise
from omcd.notify.sender import try_endpoints

app = new_app()


@app.command("test")
def send_test() -> None:
    """Send a message to each entry of notify_urls, and say which took it."""
    settings = read_settings()
    if not settings.notify_urls:
        path = settings_path()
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
