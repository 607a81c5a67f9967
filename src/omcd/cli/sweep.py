"""`omcd sweep`: one pass."""

import sys

import typer

from omcd.cli.options import AsJson, Config, DryRun, Projects, checked_settings, new_app
from omcd.cli.output import complain, event_echo, say
from omcd.errors import Failure
from omcd.store.audit import Audit, EventLine
from omcd.sweep.discover import resolve_named
from omcd.sweep.sweeper import SingleSweep
from omcd.wording import count

app = new_app()


@app.command()
def sweep(
    context: typer.Context,
    projects: Projects = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Make one pass. This is safe beside a daemon."""
    named = resolve_named(projects or ())
    settings = checked_settings(context, config, bool(named))
    echo, shown = event_echo(as_json), []

    def echo_and_count(event: EventLine) -> None:
        shown.append(event["event"])
        echo(event)

    single = SingleSweep(settings, Audit(echo_and_count), dry_run=dry_run)
    failures = single.run(named)
    if single.held:
        complain(f"the clock jumped, so {count(single.held, 'verdict')} must wait; see omcd status")
    if failures:
        raise Failure(f"cannot sweep: {failures[0]}")
    if not (shown or single.held or as_json) and sys.stdout.isatty():
        say(f"Nothing to report in {count(single.projects, 'project')}.")
