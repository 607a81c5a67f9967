"""Files that nothing will use again, and locks that nothing will ever release."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from omcd.model.events import Event
from omcd.model.facts import Liveness, Session
from omcd.model.verdicts import Quarantine, Verdict
from omcd.rules.case import Case
from omcd.wording import count, short, span

_LEFTOVERS = "leftovers"


def fell_silent(session: Session) -> datetime | None:
    times = [at for at in (session.last_activity, session.ended_at) if at]
    return max(times or [file.modified_at for file in session.leftovers], default=None)


def is_prunable(case: Case, session: Session) -> bool:
    silent_since, reprieve = fell_silent(session), case.memory.reprieves.get(session.id)
    return bool(
        silent_since
        and session.leftovers
        and case.liveness(session.id) not in (Liveness.ALIVE, Liveness.UNKNOWN)
        and case.is_over(silent_since, case.settings.prune_age)
        and (reprieve is None or case.is_over(reprieve.at, case.settings.debris_age))
    )


def why_immovable(case: Case, session: Session) -> str | None:
    limit = case.settings.max_quarantine_move_bytes
    if session.denied_leftover:
        return f"omcd has no permission to move {session.denied_leftover}"
    if session.leftover_bytes > limit:
        return f"the files of session {short(session.id)} are over the limit of {limit:,} bytes"
    return None


def judge_leftovers(case: Case) -> Iterator[Verdict]:
    project, edited_at = case.project, case.memory.edited_at
    # A session is tidied whole, after its agents are closed and its modes expired.
    in_use = {mode.owner for mode in project.modes}.union(*(a.holders for a in project.agents))
    old = [s for s in project.sessions.values() if s.id not in in_use and is_prunable(case, s)]
    movable = [session for session in old if not why_immovable(case, session)]
    # What omcd has just edited stays for a moment, so that the user can look at it.
    if movable and (edited_at is None or case.is_over(edited_at, case.settings.grace)):
        yield _pruning(case, _one_load(movable, case.settings.max_quarantine_move_bytes))
    if immovable := [session for session in old if why_immovable(case, session)]:
        yield _left_in_place(case, immovable)


def _one_load(sessions: Sequence[Session], room: int) -> list[Session]:
    """Files are held in memory on their way to quarantine, and other projects wait meanwhile."""
    load = []
    for session in sessions:
        if session.leftover_bytes <= room:
            load.append(session)
            room -= session.leftover_bytes
    return load


def _left_in_place(case: Case, sessions: Sequence[Session]) -> Verdict:
    cause = why_immovable(case, sessions[0])
    return Verdict(
        event=Event.ACTION_FAILED,
        reason="immovable",
        subject=_LEFTOVERS,
        message=f"{count(len(sessions), 'old session')} cannot be tidied: {cause}",
        path=case.project.location.root,
        fields={"action": Event.STATE_PRUNED.value, "sessions": sorted(s.id for s in sessions)},
        since=max(filter(None, map(fell_silent, sessions))),
    )


def _pruning(case: Case, sessions: Sequence[Session]) -> Verdict:
    files = tuple(file for session in sessions for file in session.leftovers)
    return Verdict(
        event=Event.STATE_PRUNED,
        reason="silent",
        subject=_LEFTOVERS,
        message=f"{count(len(sessions), 'session')} fell silent"
        f" over {span(case.settings.prune_age)} ago",
        path=case.project.location.root,
        fields={"sessions": sorted(session.id for session in sessions), "files": len(files)},
        level="info",
        since=max(filter(None, map(fell_silent, sessions))),
        signs=tuple(sign for session in sessions for sign in session.signs),
        change=Quarantine(files),
        rests_on_silence=True,
    )


def judge_locks(case: Case) -> Iterator[Verdict]:
    for lock in case.project.broken_locks:
        if case.is_over(lock.modified_at, case.settings.broken_lock_age):
            mode = lock.path.rpartition("/")[2].partition("-state.json")[0]
            yield Verdict(
                event=Event.LOCK_REMOVED,
                reason="malformed",
                subject=lock.path,
                message=f"a broken lock has blocked {mode} for {span(case.now - lock.modified_at)}",
                path=lock.path,
                fields={"mode": mode},
                since=lock.modified_at,
                change=Quarantine((lock,)),
                rests_on_silence=True,
            )
