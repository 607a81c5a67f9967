"""`omcd service`: run the daemon under systemd or launchd."""

import sys
from typing import Annotated, Literal

import typer

from omcd.base.errors import Refusal
from omcd.cli.app import GIVEN, new_app
from omcd.cli.options import OnlyPrint, read_settings
from omcd.cli.output import complain, homely, say
from omcd.daemon.service import service_for
from omcd.host.clock import wait_for
from omcd.store.daemon_record import read_daemon_record
from omcd.store.seen import remember_current_account

app = new_app()


ChosenManager = Annotated[
    Literal["systemd", "launchd"] | None,
    typer.Option(help="By default launchd on macOS, and systemd elsewhere."),
]


@app.command()
def install(only_print: OnlyPrint = False, manager: ChosenManager = None) -> None:
    """Install and start the service for this user."""
    settings = read_settings()  # A service with bad settings would never start.
    chosen = service_for(manager)
    if only_print:
        sys.stdout.buffer.write(chosen.render(GIVEN.config))
        return
    if (record := read_daemon_record()).is_running and not chosen.path.exists():
        raise Refusal(f"omcd is running by hand, as pid {record.pid}; stop that first")
    remember_current_account()

    def is_up() -> bool:
        new = read_daemon_record()
        return new.is_running and new.pid not in (None, record.pid)

    chosen.install(GIVEN.config, lambda: wait_for(is_up, settings.service_start_limit))
    say(f"Installed and started {homely(str(chosen.path))}. Next: omcd status")


@app.command()
def uninstall(only_print: OnlyPrint = False, manager: ChosenManager = None) -> None:
    """Stop and remove the service. Logs and the journal stay."""
    chosen = service_for(manager)
    shown = homely(str(chosen.path))
    if not chosen.path.exists():
        say(f"Nothing to remove: there is no {shown}.")
    elif only_print:
        say(f"Would stop the service and remove {shown}.")
    else:
        if complaint := chosen.uninstall():
            complain(f"could not stop the service: {complaint}")
        say(f"Removed {shown}.")
