"""Files that nothing will use again, and locks that nothing will ever release."""

from collections.abc import Iterator
from datetime import datetime

from omcd.model import Event, Liveness, Quarantine, Session, Verdict
from omcd.rules.case import Case
from omcd.wording import count, span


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


def judge_leftovers(case: Case) -> Iterator[Verdict]:
    project, edited_at = case.project, case.memory.edited_at
    # A session is tidied whole, after its agents are closed and its modes expired.
    in_use = {mode.owner for mode in project.modes}.union(*(a.holders for a in project.agents))
    sessions = [s for s in project.sessions.values() if s.id not in in_use and is_prunable(case, s)]
    # What omcd has just edited stays for a moment, so that the user can look at it.
    if not sessions or (edited_at and not case.is_over(edited_at, case.settings.grace)):
        return
    files = tuple(file for session in sessions for file in session.leftovers)
    yield Verdict(
        event=Event.STATE_PRUNED,
        reason="silent",
        subject="leftovers",
        message=f"{count(len(sessions), 'session')} fell silent"
        f" over {span(case.settings.prune_age)} ago",
        path=project.location.root,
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
