"""`omcd reflect run` on a terminal: its progress bar, its report and its dry run."""

import signal
import sys

from omcd.base.errors import Failure
from omcd.cli.output import complain, event_echo, print_json, say, show, wrapped
from omcd.cli.progress import ProgressBar
from omcd.config.settings import Settings
from omcd.reflect.analysers.prompt import SCHEMA, SYSTEM_PROMPT
from omcd.reflect.night import reflect
from omcd.reflect.report import RunReport
from omcd.reflect.repository import Repository
from omcd.reflect.run import Run
from omcd.store.audit import Audit


def _print_report(report: RunReport, as_json: bool, with_advice: bool) -> None:
    if as_json:
        for warning in (*report.warnings, *report.coverage.not_read):
            complain(warning)
        return
    for row in report.lines(with_advice=with_advice):
        if row.startswith("#"):
            say((row.lstrip("# "), "bold"))
        elif sys.stdout.isatty():
            show(wrapped(0, row, hang=2))
        else:
            say(row)


def run_by_hand(
    repository: Repository, settings: Settings, folder: str | None, as_json: bool, with_advice: bool
) -> None:
    # `claude -p` has its own process session and gets no signal, so unwind in order to end it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    audit = Audit(event_echo(as_json) if as_json else None)
    with ProgressBar("Reflecting") as bar:
        report = reflect(repository, settings, audit, folder, bar.show)
    _print_report(report, as_json, with_advice)
    if report.model and report.model.failure:
        raise Failure(report.model.failure)


def preview(
    repository: Repository, settings: Settings, folder: str | None, as_json: bool, with_advice: bool
) -> None:
    run = Run(repository, settings, dry_run=True)
    with ProgressBar("Reflecting") as bar:
        report = run.perform(folder, bar.show)
    _print_report(report, as_json, with_advice)
    for number, request in enumerate(run.requests, 1):
        if as_json:
            print_json({"system_prompt": SYSTEM_PROMPT, "schema": SCHEMA, "input": request})
            continue
        say()
        say((f"Request {number} of {len(run.requests)}", "bold"))
        for row in f"{SYSTEM_PROMPT if number == 1 else ''}\n{request}".strip().split("\n"):
            say(row)
    if as_json:
        print_json({"dry_run": True, "requests": len(run.requests), **report.counts()})
    else:
        is_model = settings.reflect.analyser == "claude"
        unsent = "" if is_model else " The rules analyser never sends any."
        say(("Dry run: nothing was stored, and no request was sent." + unsent, "bold"))
