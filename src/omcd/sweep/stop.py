"""Ending a session's modes on the user's word, even while it is alive."""

import time
from collections.abc import Sequence
from contextlib import suppress

from omcd.config.settings import Settings
from omcd.errors import Failure, Refusal
from omcd.host.flock import Busy
from omcd.host.reading import Unreadable
from omcd.model.events import ActionFailed, ModeStopped
from omcd.model.facts import Mode
from omcd.model.subjects import Location
from omcd.model.verdicts import Deactivate, Verdict
from omcd.omc.writing import Outdated
from omcd.rules.stopping import in_stopping_order, with_linked
from omcd.store.audit import Audit, entry
from omcd.store.database import open_database
from omcd.store.journal import Action, Journal, State
from omcd.store.lock import acting
from omcd.sweep.act import Actor
from omcd.sweep.intents import finish
from omcd.sweep.recover import recover
from omcd.wording import listing, short, undo_command

_LOOKS = 5


def modes_to_stop(modes: Sequence[Mode], session_id: str, name: str | None) -> tuple[Mode, ...]:
    owned = [mode for mode in modes if mode.owner == session_id]
    return with_linked(owned, name) if name else in_stopping_order(owned)


def stop_modes(
    location: Location, modes: tuple[Mode, ...], audit: Audit, settings: Settings
) -> Action:
    """Stop one session's modes, and return only once that has held."""
    session_id, names = modes[0].owner or "", [mode.name for mode in modes]
    change = Deactivate(modes, cancel_for=session_id)
    verdict = Verdict(
        reason=ModeStopped.REQUESTED,
        subject=modes[0].subject,
        target=names[0],
        sessions=(session_id,),
        message=f"session {short(session_id)} was running {listing(names)}",
        path=modes[0].path,
        fields={"session_id": session_id, "mode": names[0], "modes": names},
        level="info",
        change=change,
    )
    with open_database() as database:
        journal = Journal(database)
        actor = Actor(journal, audit, settings)
        with acting(audit, settings):
            recover(journal, audit, settings)
            try:
                [action] = actor.make(location, [verdict])
            except (Outdated, FileNotFoundError):
                raise Refusal("the session's modes changed just now; try again") from None
            except Busy as busy:
                raise Refusal(f"nothing was stopped: {busy}; try again") from None
            finish([action], journal, audit)
        # OMC's Stop hook writes state without the lock, so it can put back what it read before.
        for _ in range(_LOOKS):
            time.sleep(settings.stop_confirm_delay.total_seconds())
            with acting(audit, settings), suppress(Busy, Outdated, Unreadable):
                if journal.find(action.id)[0].state is State.UNDONE:
                    raise Failure(f"action {action.id} was undone meanwhile")
                if not actor.repeat(action):
                    return action
    message = (
        f"session {short(session_id)} keeps writing its modes back; interrupt it with Esc"
        f" and try again, or run {undo_command(action.id)}"
    )
    failure = entry("error", ActionFailed.WRITTEN_BACK, message, project=location.path)
    audit.report(failure | {"session_id": session_id, "action": verdict.event})
    raise Failure(message)
