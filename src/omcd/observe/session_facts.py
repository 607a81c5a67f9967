"""One look at a session: the session itself, its spend, its team, and what it left behind."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.host.values import is_safe_name
from omcd.model.facts import Expiry, Output, Probe
from omcd.model.memory import Memory
from omcd.observe.snapshot import Snapshot
from omcd.omc.scanner import Scanner
from omcd.omc.teams import read_own_team
from omcd.rules.facts import Project, SessionFacts
from omcd.transcripts.session import Session

_MAX_HANDOVERS = 8


def observe_session(
    snapshot: Snapshot, session_id: str, memory: Memory, projects: Sequence[Project]
) -> SessionFacts:
    settings, session = snapshot.settings, snapshot.sessions[session_id]
    scanner, team = Scanner(snapshot.cache, settings.max_state_file_bytes), None
    if is_safe_name(session_id):
        name = snapshot.evidence.team_of(session)
        accounts = [a for a in snapshot.evidence.reachable if session.account in (a, None)]
        team = read_own_team(scanner, accounts, name, session_id)
    apart_from = snapshot.now - max(settings.budget_window, settings.runaway_window)
    facts = SessionFacts(
        session=_with_projects(session, projects),
        spend=snapshot.transcripts.spend(session_id, snapshot.prices, apart_from),
        spent_today=snapshot.spent_today,
        quotas=snapshot.quotas,
        team=team,
        expiries=tuple(each for each in memory.expiries if _still_stands(each)),
        projects=tuple(projects),
        outputs=_outputs(snapshot, session),
        live=snapshot.sessions.live,
        recent=snapshot.sessions.recent,
        obstacles=(*session.obstacles, *scanner.obstacles),
    )
    # The one process that a session has ever had cannot have left anything behind.
    if session.running == list(session.processes) and len(session.running) == 1:
        return facts
    return replace(
        facts,
        suspects=snapshot.ties.suspects(session_id)
        if settings.find_leftovers and snapshot.ties
        else (),
        neighbours=(neighbours := snapshot.evidence.neighbours(session_id, session.folder)),
        goes_on_elsewhere=_goes_on_elsewhere(snapshot, session, bool(neighbours)),
    )


def _outputs(snapshot: Snapshot, session: Session) -> tuple[Output, ...]:
    if session.process and any(thread.calls for thread in session.threads) and snapshot.ties:
        return tuple(snapshot.ties.outputs_of(session.process))
    return ()


def _with_projects(session: Session, projects: Sequence[Project]) -> Session:
    """Add what each project's state shows, so that its liveness is the same in every scope."""
    parts = [project.sessions[session.id] for project in projects if session.id in project.sessions]
    if not parts:
        return session
    return session._replace(
        signs=tuple({sign for part in (session, *parts) for sign in part.signs}),
        hidden=any(part.hidden for part in (session, *parts)),
        ended_at=max(filter(None, (part.ended_at for part in parts)), default=None),
        stand_ins=tuple(process for part in parts for process in part.stand_ins),
        strangers=tuple(process for part in parts for process in part.strangers),
    )


def _still_stands(expiry: Expiry) -> bool:
    """Whether nobody has written the mode since. omcd's own edits keep the old mtime."""
    with suppress(Unreadable):
        status = None if silent_mount(expiry.path) else status_of(expiry.path)
        return status is not None and modified_at(status) <= expiry.at
    return False


def _goes_on_elsewhere(snapshot: Snapshot, session: Session, has_neighbours: bool) -> bool:
    """Follow "Move to background", which hands running commands to a new session."""
    for handovers in range(_MAX_HANDOVERS):
        probes = {process.probe for process in session.processes}
        if (session.transcript and not session.main) or (handovers and probes - {Probe.GONE}):
            return True
        if not (session.main and session.main.continued_in):
            # The last of them may never have registered, or may have been cleared.
            return bool(handovers) and not probes and (has_neighbours or not session.has_exited)
        session = snapshot.sessions[session.main.continued_in]
    return True
