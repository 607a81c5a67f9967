"""`omcd undo`."""

from omcd.act.actor import Actor
from omcd.act.undoing import Undoing
from omcd.base.errors import Refusal, only_one
from omcd.base.wording import span
from omcd.config.settings import Settings
from omcd.host.flock import Busy
from omcd.host.reading import Unreadable
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.store.journal import Journal, State
from omcd.store.lock import acting


def undo_action(action_id: str, audit: Audit, settings: Settings) -> None:
    with open_database() as database, acting(audit, settings):
        journal = Journal(database)
        finished = Actor(journal, audit, settings).recover()
        found = {action.id: action for action in journal.find(action_id.lower())}
        kept = span(settings.journal_retention)
        unknown = f"no action {action_id} is in the journal, which keeps {kept}"
        action = found[only_one(action_id.lower(), found, unknown)]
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
