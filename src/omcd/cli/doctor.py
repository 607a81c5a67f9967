"""`omcd doctor`: check the set-up."""

import typer

from omcd.cli.options import AsJson, Config, new_app, settings_of, settings_path
from omcd.cli.output import line, print_json, show, wrapped
from omcd.config.paths import default_settings_path
from omcd.config.settings import Settings
from omcd.daemon.service import service_for
from omcd.errors import Refusal
from omcd.queries.doctor import Check, check_all

app = new_app()


_RESULT_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


@app.command()
def doctor(context: typer.Context, as_json: AsJson = False, config: Config = None) -> None:
    """Check the set-up, and say how to fix what is wrong."""
    path, refusal = settings_path(context, config) or default_settings_path(), None
    try:
        settings = settings_of(context, config)
        first = Check("settings", "ok", f"read {path}" if path.exists() else "the defaults")
    except Refusal as error:
        settings, refusal = Settings(), error
        first = Check(
            "settings", "fail", str(error), "correct it; the checks below use the defaults"
        )
    for check in (first, *check_all(settings, path, service_for(None))):
        if as_json:
            print_json(check._asdict())
            continue
        result = (f"{check.result:<6}", _RESULT_STYLES[check.result])
        show(wrapped(0, result, (f"{check.name}: ", "bold"), check.detail, hang=6))
        if check.cure:
            show([line(("      fix: ", "dim"), check.cure)])
    if refusal:
        raise refusal
