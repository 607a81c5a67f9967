"""`omcd run`: the daemon."""

from functools import partial
from typing import Annotated

import typer

from omcd.base.errors import Refusal
from omcd.cli.app import GIVEN
from omcd.cli.options import AsJson, DryRun, Projects, Verbose, checked_settings, resolve_named
from omcd.cli.output import complain, event_echo, say
from omcd.daemon.following import SettingsFile
from omcd.daemon.running import check_daemon, run_daemon
from omcd.daemon.service import is_launchd_agent
from omcd.store.audit import Audit
from omcd.store.diagnostics import show_steps


def run(
    projects: Projects = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only start up and make one dry pass.")
    ] = False,
) -> None:
    show_steps(verbose)
    named = resolve_named(projects or ())
    settings_file = SettingsFile(GIVEN.config, partial(checked_settings, is_named=bool(named)))
    if check:
        check_daemon(named, settings_file)
        say("The daemon could start.")
        return
    try:
        run_daemon(named, settings_file, Audit(event_echo(as_json)), dry_run=dry_run)
    except Refusal as refusal:
        if not is_launchd_agent():
            raise
        # launchd restarts after every exit code but 0, and would do so for ever.
        complain(f"{refusal}; not starting until you run omcd service install")
