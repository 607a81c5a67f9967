"""`omcd sweep`: one pass."""

import sys
from contextlib import nullcontext

from omcd.base.errors import Failure
from omcd.base.wording import count
from omcd.cli.app import GIVEN
from omcd.cli.options import AsJson, DryRun, Projects, Verbose, checked_settings, resolve_named
from omcd.cli.output import complain, event_echo, say
from omcd.cli.progress import ProgressBar
from omcd.store.audit import Audit, AuditEvent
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
    settings = checked_settings(GIVEN.config, is_named=bool(named))
    echo, shown = event_echo(as_json), []
    bar = ProgressBar("Sweeping", settings.progress_delay)

    def echo_and_count(event: AuditEvent) -> None:
        bar.stop()  # From here on, the events show the progress.
        shown.append(event["event"])
        echo(event)

    with nullcontext() if verbose else bar:
        audit = Audit(echo_and_count)
        projects_swept, held, failures = sweep_once(named, settings, audit, dry_run=dry_run)
    if held:
        complain(f"the clock jumped, so {count(held, 'verdict')} must wait; see omcd status")
    if failures:
        raise Failure(f"cannot sweep: {failures[0]}")
    if not (shown or held or as_json) and sys.stdout.isatty():
        say(f"Nothing to report in {count(projects_swept, 'project')}.")
