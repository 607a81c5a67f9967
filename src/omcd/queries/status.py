"""`omcd status`: a survey, sorted by what the user wants to know first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from omcd.errors import Failure
from omcd.glance import Glance
from omcd.model.events import (
    ActionFailed,
    Reason,
    Section,
    SessionCrashed,
    SessionFinished,
    SessionHalted,
    SessionPaused,
    SessionStuck,
    SessionUnfinished,
    SessionWaiting,
    TellFailed,
)
from omcd.model.facts import Account, Agent, Liveness, Phase, Process, Quota, Sign
from omcd.model.spend import Cost
from omcd.model.verdicts import Decision
from omcd.observe.discovery import may_have_state
from omcd.observe.snapshot import Snapshot
from omcd.queries.activity import Words, activity_of, words_of
from omcd.queries.survey import Surveyed, survey
from omcd.reflect.findings.finding import Finding, Status
from omcd.reflect.findings.store import Findings
from omcd.reflect.repository import Repository, with_stores
from omcd.rules.case import ProjectCase
from omcd.rules.decide import Assessment
from omcd.rules.facts import SessionFacts
from omcd.rules.session_case import SessionCase
from omcd.sessions.claude.quotes import read_quote
from omcd.sessions.claude.registry import registry_marks
from omcd.sessions.session import Session
from omcd.store.audit import EventLine, event_of
from omcd.store.daemon_record import DaemonRecord, read_daemon_record
from omcd.store.outbox import Mutes, current_mutes

REFRESH = timedelta(seconds=1)


class Row(NamedTuple):
    kind: type[Reason]
    event: EventLine
    detail: str | None = None
    own_headline: str | None = None

    @property
    def headline(self) -> str:
        return self.own_headline or self.kind.event().headline


@dataclass
class Standing:
    """A session's line. Without a case, it is whatever runs in a project and names no session."""

    case: SessionCase | None
    project: str | None
    liveness: Liveness
    signs: list[Sign] = field(default_factory=list)
    modes: list[str] = field(default_factory=list)
    agents: list[Agent] = field(default_factory=list)
    strangers: tuple[Process, ...] = ()  # What spares it, if omcd cannot see it.
    needs_person: bool = False

    @property
    def session(self) -> Session | None:
        return self.case.session if self.case else None

    @property
    def session_id(self) -> str | None:
        return self.case.session.id if self.case else None

    @cached_property
    def doing(self) -> str | None:
        return activity_of(self.case) if self.case else None

    @property
    def last_activity(self) -> datetime | None:
        return max(self.signs).at if self.signs else None

    @property
    def status(self) -> str | None:
        return self.case.process.status if self.case and self.case.process else None

    @property
    def is_hidden(self) -> bool:
        has_process = self.case is not None and self.case.process is not None
        return self.liveness is Liveness.UNKNOWN or (has_process and self.phase is Phase.UNKNOWN)

    @property
    def is_idle(self) -> bool:
        return self.phase in (Phase.HALTED, Phase.WAITING, Phase.SCHEDULED, Phase.ENDED)

    @property
    def phase(self) -> Phase | None:
        return self.case.stage.phase if self.case else None

    @cached_property
    def words(self) -> Words:
        case = self.case
        return words_of(case.session, case.now - case.settings.session_memory) if case else Words()

    @property
    def cost(self) -> Cost | None:
        return self.case.facts.spend.whole if self.case and self.case.facts.spend else None

    @property
    def recent_cost(self) -> Cost | None:
        if not (self.case and self.case.facts.spend):
            return None
        return self.case.facts.spend.within(self.case.settings.runaway_window, self.case.now)


@dataclass
class StatusReport:
    daemon: DaemonRecord
    accounts: Sequence[Account]
    quotas: Sequence[Quota]
    mutes: Mutes
    now: datetime
    cases: list[ProjectCase] = field(default_factory=list)
    projects: int = 0
    hold_until: datetime | None = None
    rows: dict[Section, list[Row]] = field(default_factory=lambda: {s: [] for s in Section})
    standings: dict[str, Standing] = field(default_factory=dict)  # Of every session looked at.
    working: list[Standing] = field(default_factory=list)
    hidden: list[Standing] = field(default_factory=list)
    down: list[Standing] = field(default_factory=list)  # Gone, with a mode or an agent still on.
    failures: list[str] = field(default_factory=list)
    open_findings: dict[str, list[Finding]] = field(default_factory=dict)

    @property
    def has_blind_spots(self) -> bool:
        return bool(self.hidden or self.spared or self.rows[Section.UNREADABLE] or self.failures)

    @property
    def glance(self) -> Glance:
        unseen = len(self.hidden) + len(self.rows[Section.UNREADABLE]) + len(self.failures)
        working = sum(each.phase in (Phase.WORKING, Phase.RETRYING) for each in self.working)
        return Glance(len(self.rows[Section.ATTENTION]), working, unseen)

    @property
    def spared(self) -> list[Standing]:
        return [standing for standing in self.working if standing.strangers]


def take_status(
    named: Sequence[str], snapshot: Snapshot, between_scopes: Callable[[], None] = lambda: None
) -> StatusReport:
    found = survey(named, snapshot, between_scopes)
    report = StatusReport(
        read_daemon_record(),
        snapshot.evidence.accounts,
        snapshot.quotas,
        current_mutes(snapshot.now),
        snapshot.now,
        failures=found.failures,
    )
    if fault := report.daemon.fault(snapshot.now):
        report.failures.append(f"the daemon {fault.cause}; {fault.cure}")
    for surveyed in found.scopes:
        case = surveyed.assessment.case
        if case.memory.hold_until and case.memory.hold_until > case.now:
            report.hold_until = case.memory.hold_until
        for section, row in _rows_of(surveyed):
            report.rows[section].append(row)
        if isinstance(case, ProjectCase):
            report.cases.append(case)
            report.projects += may_have_state(case.project.location)
    for standing in _standings([surveyed.assessment for surveyed in found.scopes]):
        if standing.session_id:
            report.standings[standing.session_id] = standing
        if not (standing.modes or standing.agents or _is_present(standing)):
            continue
        if standing.is_hidden:
            report.hidden.append(standing)
        else:
            is_down = standing.liveness in (Liveness.DEAD, Liveness.ENDED)
            (report.down if is_down else report.working).append(standing)
    unreadable = report.rows[Section.UNREADABLE]
    unreadable[:] = {row.event.get("path"): row for row in unreadable}.values()
    report.rows[Section.ATTENTION].sort(key=lambda row: row.kind.event().urgency)
    _count_findings(report, with_stores(found.folders, snapshot.places.roots.checkout_of))
    return report


def _standings(assessments: Sequence[Assessment]) -> list[Standing]:
    by_id = {
        case.session.id: _standing_of(case, decision)
        for case, decision in assessments
        if isinstance(case, SessionCase)
    }
    unnamed = []
    for case, decision in assessments:
        if isinstance(case, ProjectCase):
            unnamed += _add_state(by_id, case, decision)
    return [*by_id.values(), *unnamed]


def _standing_of(case: SessionCase, decision: Decision | None = None) -> Standing:
    stops = (
        SessionCrashed,
        SessionWaiting,
        SessionHalted,
        SessionStuck,
        SessionPaused,
        SessionUnfinished,
        SessionFinished,
    )
    verdicts = decision.verdicts if decision else ()
    needs_person = any(v.needs_user and isinstance(v.reason, stops) for v in verdicts)
    session = case.session
    return Standing(
        case, session.project, case.liveness, list(session.signs), needs_person=needs_person
    )


def _is_present(standing: Standing) -> bool:
    case = standing.case
    return case is not None and (case.is_live or (case.is_unknown and bool(case.session.processes)))


def _add_state(by_id: dict[str, Standing], case: ProjectCase, decision: Decision) -> list[Standing]:
    """Give each session its modes and agents that stay, and return what names no session."""
    project = case.project
    unnamed = Standing(None, project.location.path, case.liveness(None))
    leaving = {verdict.subject for verdict in decision.verdicts if verdict.change}

    def standing_of(session_id: str | None) -> Standing:
        found = unnamed
        if session := project.sessions.get(session_id or ""):
            if session.id not in by_id:
                by_id[session.id] = _standing_of(
                    SessionCase(SessionFacts(session), case.settings, case.now)
                )
            found = by_id[session.id]
        if not (found.modes or found.agents):
            found.project = project.location.path
        found.strangers += case.strangers_of(session_id)
        return found

    for mode in project.modes:
        if mode.subject not in leaving:
            owner = standing_of(mode.owner)
            owner.modes.append(mode.name)
            owner.signs += mode.signs
    for agent in project.agents:
        if agent.subject not in leaving:
            holder = standing_of(case.session_of(agent))
            holder.agents.append(agent)
            holder.signs += agent.signs
    return [unnamed]


def _rows_of(surveyed: Surveyed) -> Iterator[tuple[Section, Row]]:
    case, decision = surveyed.assessment
    failed = {
        incident.subject: Row(kind, incident.opening)
        for incident in surveyed.incidents.values()
        for kind in (ActionFailed, TellFailed)
        if incident.event == kind.event().name
    }
    for verdict in decision.verdicts:
        # Only an attempt shows that a change cannot be made, so this is known from the last sweep.
        if verdict.change and verdict.subject in failed:
            yield Section.ATTENTION, failed[verdict.subject]
        elif verdict.section:
            event = event_of(verdict, case.project_path, dry_run=verdict.change is not None)
            yield (
                verdict.section,
                Row(type(verdict.reason), event, read_quote(verdict.detail), verdict.headline),
            )


def _count_findings(report: StatusReport, repositories: Iterable[Repository]) -> None:
    for repository in repositories:
        try:
            findings = Findings(repository.store_folder)
        except Failure as failure:
            report.failures.append(str(failure))
            continue
        report.failures += findings.damage
        if found := [finding for finding in findings if finding.status is Status.OPEN]:
            report.open_findings[repository.top] = found


def news_since_now(accounts: Sequence[Account]) -> Callable[[], bool]:
    """Return a cheap test of whether the registry, where prompts show, has changed."""
    before = registry_marks(accounts)
    return lambda: registry_marks(accounts) != before
