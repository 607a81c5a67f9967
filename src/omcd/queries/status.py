"""`omcd status`: a survey, sorted by what the user wants to know first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.errors import Failure
from omcd.host.caching import FileCache
from omcd.model.events import (
    ActionFailed,
    Reason,
    Section,
    SessionCrashed,
    SessionHalted,
    SessionPaused,
    SessionStuck,
    SessionWaiting,
)
from omcd.model.facts import Agent, Liveness, Probe
from omcd.model.spend import Cost
from omcd.model.verdicts import Decision
from omcd.queries.activity import activity_of
from omcd.queries.survey import Surveyed, survey
from omcd.reflect.findings.finding import Finding, Status
from omcd.reflect.findings.store import Findings
from omcd.reflect.repository import with_stores
from omcd.rules.case import ProjectCase
from omcd.rules.session_case import SessionCase
from omcd.store.audit import EventLine
from omcd.store.daemon_record import DaemonRecord, read_daemon_record
from omcd.store.verdict_events import event_of
from omcd.sweep.discover import may_have_state


class Row(NamedTuple):
    kind: type[Reason]
    event: EventLine
    detail: str | None = None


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
    name: str | None = None
    branch: str | None = None
    doing: str | None = None
    folder: str | None = None  # Outside git, `project` is only the home folder.
    needs_person: bool = False
    cost: Cost | None = None
    recent_cost: Cost | None = None  # In the runaway window.

    @property
    def is_down(self) -> bool:
        return self.liveness in (Liveness.DEAD, Liveness.ENDED)

    @property
    def is_idle(self) -> bool:
        return self.status not in (None, "busy")


@dataclass
class StatusReport:
    daemon: DaemonRecord
    window: timedelta
    projects: int = 0
    hold_until: datetime | None = None
    rows: dict[Section, list[Row]] = field(default_factory=lambda: {s: [] for s in Section})
    working: list[Work] = field(default_factory=list)
    hidden: list[Work] = field(default_factory=list)
    down: list[Work] = field(default_factory=list)  # Gone, with a mode or an agent still on.
    failures: list[str] = field(default_factory=list)
    open_findings: dict[str, list[Finding]] = field(default_factory=dict)

    @property
    def has_blind_spots(self) -> bool:
        return bool(self.hidden or self.rows[Section.UNREADABLE] or self.failures)


def take_status(named: Sequence[str], settings: Settings, cache: FileCache) -> StatusReport:
    found = survey(named, settings, cache)
    report = StatusReport(read_daemon_record(), settings.runaway_window, failures=found.failures)
    if report.daemon.failure:
        report.failures.append(f"the daemon cannot sweep: {report.daemon.failure}")
    works: list[Work] = []
    sessions: dict[str | None, tuple[SessionCase, Decision]] = {}
    for surveyed in found.scopes:
        case, decision = surveyed.assessment
        if case.memory.hold_until and case.memory.hold_until > case.now:
            report.hold_until = case.memory.hold_until
        for section, row in _rows_of(surveyed):
            report.rows[section].append(row)
        if isinstance(case, ProjectCase):
            report.projects += may_have_state(case.project.location)
            works += _work_in(case, decision)
        if isinstance(case, SessionCase):
            sessions[case.session.id] = case, decision
    for work in (_as_its_session_shows(work, sessions) for work in works):
        if work.liveness is Liveness.UNKNOWN:
            report.hidden.append(work)
        else:
            (report.down if work.is_down else report.working).append(work)
    unreadable = report.rows[Section.UNREADABLE]
    unreadable[:] = {row.event.get("path"): row for row in unreadable}.values()
    report.rows[Section.ATTENTION].sort(key=lambda row: row.kind.event().urgency)
    _count_findings(report, found.folders)
    return report


def _as_its_session_shows(
    work: Work, sessions: Mapping[str | None, tuple[SessionCase, Decision]]
) -> Work:
    if work.session_id not in sessions:
        return work
    case, decision = sessions[work.session_id]
    stops = (SessionCrashed, SessionWaiting, SessionHalted, SessionStuck, SessionPaused)
    has_crashed = any(isinstance(v.reason, SessionCrashed) for v in decision.verdicts)
    spend = case.session.spend
    return work._replace(
        cost=spend and spend.whole,
        recent_cost=spend and spend.since(case.now - case.settings.runaway_window),
        liveness=Liveness.DEAD if has_crashed else work.liveness,
        name=case.session.name,
        branch=case.session.branch,
        doing=activity_of(case),
        folder=case.session.project,
        needs_person=any(v.needs_user and isinstance(v.reason, stops) for v in decision.verdicts),
    )


def _rows_of(surveyed: Surveyed) -> Iterator[tuple[Section, Row]]:
    case, decision = surveyed.assessment
    failed = {
        i.subject: i for i in surveyed.incidents.values() if i.event == ActionFailed.event().name
    }
    for verdict in decision.verdicts:
        # Only an attempt shows that a change cannot be made, so this is known from the last sweep.
        if verdict.change and verdict.subject in failed:
            yield Section.ATTENTION, Row(ActionFailed, failed[verdict.subject].opening)
        elif verdict.section:
            event = event_of(verdict, case.project_path, dry_run=verdict.change is not None)
            yield verdict.section, Row(type(verdict.reason), event, verdict.detail)


def _count_findings(report: StatusReport, folders: Iterable[str]) -> None:
    for repository in with_stores(folders):
        try:
            findings = Findings(repository.store_folder)
        except Failure as failure:
            report.failures.append(str(failure))
            continue
        report.failures += findings.damage
        if found := [finding for finding in findings if finding.status is Status.OPEN]:
            report.open_findings[repository.top] = found


def _work_in(case: ProjectCase, decision: Decision) -> Iterator[Work]:
    project = case.project
    leaving = {verdict.subject for verdict in decision.verdicts if verdict.change}
    modes, agents = defaultdict(list), defaultdict(list)
    for mode in project.modes:
        if mode.subject not in leaving:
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


def _is_present(case: ProjectCase, session_id: str | None) -> bool:
    session = case.project.sessions.get(session_id or "")
    is_registered = session is not None and bool(session.processes)
    return is_registered and case.liveness(session_id) in (Liveness.ALIVE, Liveness.UNKNOWN)
