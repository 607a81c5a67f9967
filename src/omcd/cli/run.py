"""`omcd run`: the daemon."""

from typing import Annotated

import typer

from omcd.base.errors import Refusal
from omcd.cli.app import GIVEN
from omcd.cli.options import AsJson, DryRun, Projects, Verbose, checked_settings, resolve_named
from omcd.cli.output import complain, event_echo, say
from omcd.daemon.loop import run_daemon
from omcd.daemon.service import is_launchd_agent
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.store.diagnostics import show_steps


def run(
    projects: Projects = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only check that the daemon could start.")
    ] = False,
) -> None:
    show_steps(verbose)
    named = resolve_named(projects or ())
    if check:
        checked_settings(bool(named))
        with open_database(read_only=True):  # It refuses the format of a newer omcd.
            say("The daemon could start.")
        return
    audit = Audit(event_echo(as_json))
    try:
        run_daemon(
            named, GIVEN.config, lambda: checked_settings(bool(named)), audit, dry_run=dry_run
        )
    except Refusal as refusal:
        if not is_launchd_agent():
            raise
        # launchd restarts after every exit code but 0, and would do so for ever.
        complain(f"{refusal}; not starting until you run omcd service install")
