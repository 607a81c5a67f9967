"""`omcd undo`: revert an action."""

from typing import Annotated

import typer

from omcd.act.undo import undo_action
from omcd.cli.options import AsJson, Config, new_app, settings_of
from omcd.cli.output import event_echo
from omcd.store.audit import Audit

app = new_app()


@app.command()
def undo(
    context: typer.Context,
    action_id: Annotated[str, typer.Argument(metavar="ACTION_ID", help="From the action's event.")],
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Revert one of omcd's actions."""
    undo_action(action_id, Audit(event_echo(as_json)), settings_of(context, config))
