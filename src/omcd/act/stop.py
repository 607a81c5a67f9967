"""Ending a session's modes on the user's word, even while it is alive."""

import time
from collections.abc import Iterable
from contextlib import suppress

from omcd.act.actor import Actor
from omcd.act.edit import Deactivating
from omcd.base.errors import Failure, Refusal
from omcd.base.wording import listing, short, undo_command
from omcd.config.settings import Settings
from omcd.host.reading import Unreadable
from omcd.host.writing import Busy
from omcd.model.events import ActionFailed, ModeStopped
from omcd.model.memory import Memory
from omcd.model.subjects import Location, SessionFilter, Subject
from omcd.model.verdicts import Change, Deactivate, Quarantine, Verdict
from omcd.observe.project import observe_project
from omcd.observe.snapshot import Snapshot
from omcd.omc.writing import Outdated
from omcd.rules.linked_modes import Stopping, plan_stop
from omcd.store.audit import Audit, acting, entry
from omcd.store.database import open_database
from omcd.store.journal import Action, Journal, State

_LOOKS = 5


def plan_stops(
    snapshot: Snapshot, locations: Iterable[Location], session_id: str, name: str | None
) -> tuple[dict[Location, Stopping], list[str]]:
    """What to stop in each project, and the names of the modes that are left."""
    plans, left = {}, set[str]()
    for location in locations:
        project = observe_project(snapshot, location, Memory(), SessionFilter({session_id}))
        plan = plan_stop(project, session_id, name)
        left.update(mode.name for mode in plan.left)
        if plan.modes or plan.workflows:
            plans[location] = plan
    return plans, sorted(left)


def stop_modes(
    location: Location, session_id: str, plan: Stopping, audit: Audit, settings: Settings
) -> list[Action]:
    """Stop one session's modes, and return only once that has held."""
    verdicts = []
    if plan.workflows:
        change = Quarantine(plan.workflows)
        verdicts.append(_verdict(session_id, ["autopilot"], plan.workflows[0].path, change))
    if plan.modes:
        names, edit = [mode.name for mode in plan.modes], Deactivate(plan.modes, session_id)
        verdicts.append(_verdict(session_id, names, plan.modes[0].path, edit))
    with open_database() as database:
        journal = Journal(database)
        actions: list[Action] = []
        actor = Actor(journal, audit, settings)
        with acting(audit, settings):
            actor.recover()
            for verdict in verdicts:
                actions += _make(actor, location, verdict, is_first=not actions)
        if plan.modes and not _holds(actions[-1], journal, audit, settings):
            message = (
                f"session {short(session_id)} keeps writing its modes back; interrupt it with Esc"
                f" and try again, or run {undo_command(actions[-1].id)}"
            )
            failure = entry("error", ActionFailed.WRITTEN_BACK, message, project=location.path)
            audit.report(failure | {"session_id": session_id, "action": actions[-1].kind})
            raise Failure(message)
    return actions


def _verdict(session_id: str, names: list[str], path: str, change: Change) -> Verdict:
    return Verdict(
        reason=ModeStopped.REQUESTED,
        subject=Subject.file(path),
        target=names[0],
        sessions=(session_id,),
        message=f"session {short(session_id)} was running {listing(names)}",
        path=path,
        fields={"session_id": session_id, "mode": names[0], "modes": names},
        level="info",
        change=change,
    )


def _make(actor: Actor, location: Location, verdict: Verdict, *, is_first: bool) -> list[Action]:
    try:
        return actor.make(location, [verdict])
    except (Outdated, FileNotFoundError, Busy) as error:
        cause = str(error) if isinstance(error, Busy) else "the session's modes changed just now"
        if is_first:
            raise Refusal(f"nothing was stopped: {cause}; try again") from None
        raise Failure(f"only its workflow was stopped: {cause}; try again") from None


def _holds(action: Action, journal: Journal, audit: Audit, settings: Settings) -> bool:
    """Repeat the edit until it stays. OMC's Stop hook writes modes back without the lock."""
    for _ in range(_LOOKS):
        time.sleep(settings.stop_confirm_delay.total_seconds())
        with acting(audit, settings), suppress(Busy, Outdated, Unreadable):
            if journal.find(action.id)[0].state is State.UNDONE:
                raise Failure(f"action {action.id} was undone meanwhile")
            if not Deactivating(journal, settings).repeat(action):
                return True
    return False
