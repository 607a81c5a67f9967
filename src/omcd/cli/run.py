"""`omcd run`: the daemon."""

import typer

from omcd.cli.options import AsJson, Config, DryRun, Projects, Verbose, checked_settings, new_app
from omcd.cli.output import event_echo
from omcd.daemon.loop import run_daemon
from omcd.store.audit import Audit
from omcd.store.diagnostics import show_steps
from omcd.sweep.discover import resolve_named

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
    run_daemon(
        named, lambda: checked_settings(context, config, bool(named)), audit, dry_run=dry_run
    )
