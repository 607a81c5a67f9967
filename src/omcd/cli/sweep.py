"""`omcd sweep`: one pass."""

import sys

from omcd.base.errors import Failure
from omcd.base.wording import count
from omcd.cli.options import AsJson, DryRun, Projects, Verbose, checked_settings, resolve_named
from omcd.cli.output import complain, event_echo, say
from omcd.store.audit import Audit, EventLine
from omcd.store.diagnostics import show_steps
from omcd.sweep.sweeper import sweep_once


def sweep(
    projects: Projects = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    show_steps(verbose)
    named = resolve_named(projects or ())
    settings = checked_settings(bool(named))
    echo, shown = event_echo(as_json), []

    def echo_and_count(event: EventLine) -> None:
        shown.append(event["event"])
        echo(event)

    projects_swept, held, failures = sweep_once(
        named, settings, Audit(echo_and_count), dry_run=dry_run
    )
    if held:
        complain(f"the clock jumped, so {count(held, 'verdict')} must wait; see omcd status")
    if failures:
        raise Failure(f"cannot sweep: {failures[0]}")
    if not (shown or held or as_json) and sys.stdout.isatty():
        say(f"Nothing to report in {count(projects_swept, 'project')}.")
