"""`omcd undo`."""

from omcd.act.actor import Actor
from omcd.act.undoing import Undoing
from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.host.flock import Busy
from omcd.host.reading import Unreadable
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.store.journal import Action, Journal, State
from omcd.store.lock import acting
from omcd.wording import listing, span


def undo_action(action_id: str, audit: Audit, settings: Settings) -> None:
    with open_database() as database, acting(audit, settings):
        journal = Journal(database)
        finished = Actor(journal, audit, settings).recover()
        action = _find_one(journal, action_id, settings)
        if action.id in finished:
            return
        if action.state is State.UNDONE:
            raise Refusal(f"action {action.id} has been undone already")
        try:
            Undoing(journal, audit, settings, action).run()
        except Busy as busy:
            raise Refusal(f"cannot undo {action.id} now: {busy}; try again") from None
        except Unreadable as problem:
            raise Refusal(f"cannot undo {action.id}: {problem}") from None


def _find_one(journal: Journal, prefix: str, settings: Settings) -> Action:
    found = journal.find(prefix.lower())
    if not found:
        raise Refusal(
            f"no action {prefix} is in the journal, which keeps {span(settings.journal_retention)}"
        )
    if len(found) > 1:
        raise Refusal(f"{prefix} could be any of {listing([action.id for action in found])}")
    return found[0]
