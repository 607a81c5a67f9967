"""`omcd doctor`: check the set-up."""

from omcd.base.errors import Refusal
from omcd.cli.options import AsJson, read_settings, settings_path
from omcd.cli.output import line, print_json, show, wrapped
from omcd.cli.progress import ProgressBar
from omcd.config.settings import Settings
from omcd.daemon.service import service_for
from omcd.model.facts import Diagnosis
from omcd.queries.doctor import check_all

_RESULT_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor(as_json: AsJson = False) -> None:
    path, refusal = settings_path(), None
    try:
        settings = read_settings()
        first = Diagnosis("settings", "ok", f"read {path}" if path.exists() else "the defaults")
    except Refusal as error:
        settings, refusal = Settings(), error
        first = Diagnosis(
            "settings", "fail", str(error), "correct it; the checks below use the defaults"
        )
    with ProgressBar("Checking", settings.progress_delay):
        checks = (first, *check_all(settings, path, service_for(None)))
    for check in checks:
        if as_json:
            print_json(dict(zip(("name", "result", "detail", "cure"), check, strict=True)))
            continue
        result = (f"{check.result:<6}", _RESULT_STYLES[check.result])
        show(wrapped(0, result, (f"{check.name}: ", "bold"), check.detail, hang=6))
        if check.fix:
            show([line(("      fix: ", "dim"), check.fix)])
    if refusal:
        raise refusal
