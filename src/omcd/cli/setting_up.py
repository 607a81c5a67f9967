"""The commands for getting started: demo, doctor and service."""

import sys
from typing import Annotated, Literal

import typer

from omcd.cli.options import AsJson, Config, new_app, settings_of, settings_path
from omcd.cli.output import complain, homely, line, print_json, say, show, wrapped
from omcd.config import Settings, default_settings_path
from omcd.errors import Refusal

app = new_app("")
service = new_app("Run the daemon under systemd or launchd.")
app.add_typer(service, name="service")

_RESULT_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}

OnlyPrint = Annotated[bool, typer.Option("--print", help="Show it, and change nothing.")]
ChosenManager = Annotated[
    Literal["systemd", "launchd"] | None,
    typer.Option(help="By default launchd on macOS, and systemd elsewhere."),
]


@app.command()
def demo() -> None:
    """Watch the real daemon mend a throwaway project."""
    from omcd.cli.demo import run_demo

    run_demo()


@app.command()
def doctor(context: typer.Context, as_json: AsJson = False, config: Config = None) -> None:
    """Check the set-up, and say how to cure what is amiss."""
    from omcd.supervisor.checkup import Check, check_all

    path, refusal = settings_path(context, config) or default_settings_path(), None
    try:
        settings = settings_of(context, config)
        first = Check("settings", "ok", f"read {path}" if path.exists() else "the defaults")
    except Refusal as error:
        settings, refusal = Settings(), error
        first = Check(
            "settings", "fail", str(error), "correct it; the checks below use the defaults"
        )
    for check in (first, *check_all(settings, path)):
        if as_json:
            print_json(check._asdict())
            continue
        result = (f"{check.result:<6}", _RESULT_STYLES[check.result])
        show(wrapped(0, result, (f"{check.name}: ", "bold"), check.detail, hang=6))
        if check.cure:
            show([line(("      cure: ", "dim"), check.cure)])
    if refusal:
        raise refusal


@service.command()
def install(
    context: typer.Context,
    only_print: OnlyPrint = False,
    manager: ChosenManager = None,
    config: Config = None,
) -> None:
    """Install and start the service for this user."""
    from omcd.supervisor.presence import read_presence
    from omcd.supervisor.service import service_for

    settings_of(context, config)  # A service with bad settings would never start.
    chosen = service_for(manager)
    if only_print:
        sys.stdout.buffer.write(chosen.render(settings_path(context, config)))
        return
    if (presence := read_presence()).is_running and not chosen.path.exists():
        raise Refusal(f"omcd is running by hand, as pid {presence.pid}; stop that first")
    chosen.install(settings_path(context, config))
    say(f"Installed and started {homely(str(chosen.path))}. Next: omcd status")


@service.command()
def uninstall(only_print: OnlyPrint = False, manager: ChosenManager = None) -> None:
    """Stop and remove the service. Logs and the journal stay."""
    from omcd.supervisor.service import service_for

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
