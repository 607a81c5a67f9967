"""`omcd status`: a assess_all, sorted by what the user wants to know first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.errors import Failure
from omcd.host.caching import FileCache
from omcd.model.events import Event
from omcd.model.facts import Agent, Liveness, Probe
from omcd.model.verdicts import Verdict
from omcd.reflect.findings.finding import Status
from omcd.reflect.findings.store import Findings
from omcd.reflect.repository import Repository
from omcd.rules.case import Case
from omcd.store.audit import EventLine
from omcd.store.daemon_record import DaemonRecord, read_daemon_record
from omcd.store.verdict_events import event_of
from omcd.sweep.assess import Assessment, assess_all
from omcd.sweep.discover import may_have_state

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
class StatusReport:
    record: DaemonRecord
    projects: int = 0
    hold_until: datetime | None = None
    attention: list[EventLine] = field(default_factory=list)
    due: list[EventLine] = field(default_factory=list)
    working: list[Work] = field(default_factory=list)
    hidden: list[Work] = field(default_factory=list)
    unreadable: list[EventLine] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    debris: list[EventLine] = field(default_factory=list)
    open_findings: dict[str, int] = field(default_factory=dict)


def take_status(named: Sequence[str], settings: Settings, cache: FileCache) -> StatusReport:
    found = assess_all(named, settings, cache)
    report = StatusReport(read_daemon_record(), failures=found.failures)
    for assessment in found.assessments:
        case, decision = assessment
        location = case.project.location
        report.projects += bool(location.path) and may_have_state(location)
        if case.memory.hold_until and case.memory.hold_until > case.now:
            report.hold_until = case.memory.hold_until
        for verdict in decision.verdicts:
            if (section := _section_of(verdict, report)) is not None:
                section.append(event_of(verdict, location, dry_run=verdict.change is not None))
        for work in _work_in(assessment):
            (report.hidden if work.liveness is Liveness.UNKNOWN else report.working).append(work)
    report.attention.sort(key=lambda e: [*_URGENCY, e["event"]].index(e["event"]))
    stores = {
        repository.store_folder: repository for repository in map(Repository.at, found.folders)
    }
    for folder, repository in stores.items():
        try:
            if number := sum(finding.status is Status.OPEN for finding in Findings(folder)):
                report.open_findings[repository.top] = number
        except Failure as failure:
            report.failures.append(str(failure))
    return report


def _section_of(verdict: Verdict, report: StatusReport) -> list[EventLine] | None:
    if verdict.event is Event.STATE_UNREADABLE:
        return report.unreadable
    if verdict.debris:
        return report.debris
    if verdict.change:
        return report.due
    # An agent in a long call, or a quiet one, is work until it is shown to be otherwise.
    return (
        None if verdict.event is Event.AGENT_STALE and not verdict.needs_user else report.attention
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
