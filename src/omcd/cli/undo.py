"""`omcd undo`: revert an action."""

from typing import Annotated

import typer

from omcd.act.actor import undo_action
from omcd.cli.options import AsJson, read_settings
from omcd.cli.output import event_echo
from omcd.store.audit import Audit


def undo(
    action_id: Annotated[str, typer.Argument(metavar="ACTION_ID", help="From the action's event.")],
    as_json: AsJson = False,
) -> None:
    undo_action(action_id, Audit(event_echo(as_json)), read_settings())
