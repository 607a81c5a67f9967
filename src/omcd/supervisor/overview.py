"""`omcd status`: a survey, sorted by what the user wants to know first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from omcd.audit import Entry
from omcd.config import Settings
from omcd.errors import Failure
from omcd.host.caching import FileCache
from omcd.model import Agent, Event, Liveness, Probe, Verdict
from omcd.reflect.findings import Status
from omcd.reflect.repository import Repository
from omcd.reflect.store import Findings
from omcd.rules.case import Case
from omcd.supervisor.discovery import may_have_state
from omcd.supervisor.events import event_of
from omcd.supervisor.presence import Presence, read_presence
from omcd.supervisor.survey import Assessment, survey

_URGENCY = (Event.DEADLOCK_DETECTED, Event.MODE_LOOPING, Event.STATE_SECRET, Event.AGENT_STALE)


class Work(NamedTuple):
    """A session, or with no id whatever runs in a project without one."""

    project: str
    session_id: str | None
    liveness: Liveness
    status: str | None
    modes: list[str]
    agents: list[Agent]
    last_activity: datetime | None
    is_elsewhere: bool


@dataclass
class Overview:
    presence: Presence
    projects: int = 0
    hold_until: datetime | None = None
    attention: list[Entry] = field(default_factory=list)
    due: list[Entry] = field(default_factory=list)
    working: list[Work] = field(default_factory=list)
    hidden: list[Work] = field(default_factory=list)
    unreadable: list[Entry] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    debris: list[Entry] = field(default_factory=list)
    open_findings: dict[str, int] = field(default_factory=dict)


def take_overview(named: Sequence[str], settings: Settings, cache: FileCache) -> Overview:
    found = survey(named, settings, cache)
    overview = Overview(read_presence(), failures=found.failures)
    for assessment in found.assessments:
        case, decision = assessment
        location = case.project.location
        overview.projects += bool(location.path) and may_have_state(location)
        if case.memory.hold_until and case.memory.hold_until > case.now:
            overview.hold_until = case.memory.hold_until
        for verdict in decision.verdicts:
            if (section := _section_of(verdict, overview)) is not None:
                section.append(event_of(verdict, location, dry_run=verdict.change is not None))
        for work in _work_in(assessment):
            (overview.hidden if work.liveness is Liveness.UNKNOWN else overview.working).append(
                work
            )
    overview.attention.sort(key=lambda e: [*_URGENCY, e["event"]].index(e["event"]))
    stores = {
        repository.store_folder: repository for repository in map(Repository.at, found.folders)
    }
    for folder, repository in stores.items():
        try:
            if number := sum(finding.status is Status.OPEN for finding in Findings(folder)):
                overview.open_findings[repository.top] = number
        except Failure as failure:
            overview.failures.append(str(failure))
    return overview


def _section_of(verdict: Verdict, overview: Overview) -> list[Entry] | None:
    if verdict.event is Event.STATE_UNREADABLE:
        return overview.unreadable
    if verdict.debris:
        return overview.debris
    if verdict.change:
        return overview.due
    # An agent in a long call, or a quiet one, is work until it is shown to be otherwise.
    return (
        None
        if verdict.event is Event.AGENT_STALE and not verdict.needs_user
        else overview.attention
    )


def _work_in(assessment: Assessment) -> Iterator[Work]:
    case, decision = assessment
    project = case.project
    leaving = {verdict.subject for verdict in decision.verdicts if verdict.change}
    modes, agents = defaultdict(list), defaultdict(list)
    for mode in project.modes:
        if mode.path not in leaving:
            modes[mode.owner].append(mode)
    for agent in project.agents:
        if agent.subject not in leaving:
            agents[case.session_of(agent)].append(agent)
    for session_id in (*project.sessions, None):
        session = project.sessions.get(session_id or "")
        if not (modes[session_id] or agents[session_id] or _is_present(case, session_id)):
            continue
        signs = [sign for mode in modes[session_id] for sign in case.signs_of(mode)]
        signs += [sign for agent in agents[session_id] for sign in agent.signs]
        signs += session.signs if session else ()
        running = case.running(session_id) if session else []
        yield Work(
            project=project.location.path,
            session_id=session_id,
            liveness=case.liveness(session_id),
            status=running[0].status if running else None,
            modes=[mode.name for mode in modes[session_id]],
            agents=agents[session_id],
            last_activity=max(signs).at if signs else None,
            is_elsewhere=bool(session and any(p.probe is Probe.FOREIGN for p in session.processes)),
        )


def _is_present(case: Case, session_id: str | None) -> bool:
    session = case.project.sessions.get(session_id or "")
    is_registered = session is not None and bool(session.processes)
    return is_registered and case.liveness(session_id) in (Liveness.ALIVE, Liveness.UNKNOWN)
