"""`omcd run`: the daemon."""

import typer

from omcd.cli.options import AsJson, Config, DryRun, Projects, Verbose, checked_settings, new_app
from omcd.cli.output import complain, event_echo
from omcd.daemon.loop import run_daemon
from omcd.daemon.service import is_launchd_agent
from omcd.errors import Refusal
from omcd.observe.discovery import resolve_named
from omcd.store.audit import Audit
from omcd.store.diagnostics import show_steps

app = new_app()


@app.command()
def run(
    context: typer.Context,
    projects: Projects = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
    config: Config = None,
) -> None:
    """Run the daemon in the foreground."""
    show_steps(verbose)
    named = resolve_named(projects or ())
    audit = Audit(event_echo(as_json))
    try:
        run_daemon(
            named, lambda: checked_settings(context, config, bool(named)), audit, dry_run=dry_run
        )
    except Refusal as refusal:
        if not is_launchd_agent():
            raise
        # launchd restarts after every exit code but 0, and would do so for ever.
        complain(f"{refusal}; not starting until you run omcd service install")
