"""`omcd report`: what each session did and cost in a period, and what omcd did meanwhile."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from omcd.base.wording import clock_time, short, why_command
from omcd.config.settings import Settings
from omcd.host.mounts import same_folder
from omcd.host.values import as_text
from omcd.model.events import Section
from omcd.model.facts import DEFAULT_PROGRAM, Account, Liveness, Phase, Quota
from omcd.model.spend import Cost, total
from omcd.observe.discovery import View
from omcd.observe.history import Track, read_history
from omcd.observe.snapshot import Snapshot
from omcd.queries.activity import Words, words_of
from omcd.queries.rows import Rows, RowState, SessionRow
from omcd.queries.status import take_status
from omcd.queries.timeline import Activity, Interval, from_events, from_replies, strip
from omcd.reflect.findings.finding import Finding
from omcd.rules.facts import SessionFacts
from omcd.rules.outcome import Outcome
from omcd.rules.session_context import SessionContext
from omcd.store.audit import Audit, AuditEvent, read_since
from omcd.store.usage import UsageStore
from omcd.transcripts.thread import Ending, Thread

DEFAULT_PERIOD = timedelta(hours=24)
STRIP_CELLS = 72


@dataclass
class SessionReport:
    id: str
    by_agent: dict[str | None, Cost] = field(default_factory=dict)  # None is the main thread.
    by_model: dict[str, Cost] = field(default_factory=dict)
    account: str | None = None
    program: str = DEFAULT_PROGRAM
    project: str | None = None
    name: str | None = None
    branch: str | None = None
    phase: Phase = Phase.GONE
    words: Words = field(default_factory=Words)
    ending: Ending | None = None
    left: Outcome = field(default_factory=Outcome)
    put_back: int = 0  # How often it went on after a line from `tell_on`.
    files_changed: int = 0
    commits: Sequence[str] = ()
    pull_requests: Sequence[str] = ()
    state: str = "gone"
    outcome: str = "its transcript has been deleted"
    command: str | None = None
    strip: Sequence[Activity] = ()

    @property
    def cost(self) -> Cost:
        return total(self.by_model.values())

    @property
    def agents(self) -> dict[str, Cost]:
        return {agent: cost for agent, cost in self.by_agent.items() if agent}


class Report(NamedTuple):
    since: datetime
    now: datetime
    sessions: list[SessionReport]
    other_trouble: list[AuditEvent]  # What needs a person, and is no session's.
    actions: list[AuditEvent]
    findings: list[tuple[str, Finding]]
    unseen: list[str]
    is_daemon_running: bool
    accounts: Sequence[Account]
    only_accounts: Sequence[str]
    quotas: Sequence[Quota]

    @property
    def cost(self) -> Cost:
        return total(session.cost for session in self.sessions)


class _Selection:
    """The projects and the account that a report is about."""

    def __init__(self, snapshot: Snapshot, named: Sequence[str], accounts: Sequence[str]) -> None:
        self._view = View(snapshot, named or None)
        self._is_named = bool(named)
        self._accounts = set(map(same_folder, accounts))

    def has_account(self, account: str | None) -> bool:
        return not (self._accounts and account) or same_folder(account) in self._accounts

    def holds(self, folder: str | None, account: str | None) -> bool:
        return self.has_account(account) and (
            self._view.holds(folder) if folder else not self._is_named
        )


def take_report(
    since: datetime,
    named: Sequence[str],
    accounts: Sequence[str],
    settings: Settings,
    track: Track,
    cells: int = STRIP_CELLS,
) -> Report:
    snapshot = Snapshot(settings, may_write=True)
    selection = _Selection(snapshot, named, accounts)
    unseen = read_history(snapshot.transcripts.usage, snapshot.sessions.indexes, since, track)
    status = take_status(named, snapshot)
    events = [
        event
        for event in read_since(Audit(), since)
        if not event.get("dry_run") and selection.holds(event.get("project"), event.get("account"))
    ]
    logged, sessions = _by_session(events), []
    for report, row, ctx in _selected(snapshot, status.rows, selection, since):
        _add_results(report, ctx, row, since)
        steps = snapshot.transcripts.usage.use(
            partial(UsageStore.steps, session=report.id, since=since)
        )
        intervals = [
            *from_replies(steps, settings.stuck_tool_threshold.total_seconds()),
            *from_events(logged.get(report.id, ()), (t.event for t in row.troubles), snapshot.now),
            *_describe(report, ctx, row),
        ]
        report.strip = strip(intervals, since.timestamp(), snapshot.now.timestamp(), cells)
        unseen += (f"{each.path} {each.detail}" for each in ctx.session.read_errors)
        sessions.append(report)
    unseen += status.failures
    unseen += (each.event["message"] for each in status.rows.in_section(Section.UNREADABLE))
    others = (each.event for each in status.rows.other_trouble)
    return Report(
        since=since,
        now=snapshot.now,
        sessions=sorted(sessions, key=lambda s: (s.state != RowState.NEEDS_YOU, -s.cost.usd, s.id)),
        other_trouble=[event for event in others if selection.has_account(event.get("account"))],
        actions=[event for event in events if "action_id" in event],
        findings=_opened_since(status.open_findings, since),
        unseen=list(dict.fromkeys(unseen)),
        is_daemon_running=status.daemon.is_running,
        accounts=status.accounts,
        only_accounts=accounts,
        quotas=[each for each in status.quotas if selection.has_account(each.account)],
    )


def _opened_since(found: Mapping[str, list[Finding]], since: datetime) -> list[tuple[str, Finding]]:
    return [
        (project, finding)
        for project, findings in found.items()
        for finding in findings
        if (finding.opened_at or since) >= since
    ]


def _selected(
    snapshot: Snapshot, rows: Rows, selection: _Selection, since: datetime
) -> Iterator[tuple[SessionReport, SessionRow, SessionContext]]:
    """The sessions that have spent anything in the period, are open, or need a person."""
    usage, by_id = snapshot.transcripts.usage, {row.id: row for row in rows.sessions}
    reports = usage.use(lambda store: _with_costs(store, snapshot, since))
    for row in rows.sessions:
        if row.id and (row.troubles or row.doing):
            reports.setdefault(row.id, SessionReport(row.id))
    programs = {account.folder: account.program for account in snapshot.accounts}
    for report in reports.values():
        session = snapshot.sessions[report.id]
        row = by_id.get(report.id) or SessionRow(report.id, None, Liveness.UNSEEN)
        folder, account = usage.use(partial(UsageStore.origin_of, session=report.id))
        folder = folder or session.folder
        report.account = session.account.folder if session.account else account
        report.program = programs.get(report.account or "", DEFAULT_PROGRAM)
        is_in_trouble = row.troubles and selection.has_account(report.account)
        if is_in_trouble or selection.holds(folder, report.account):
            report.project = snapshot.places.project_of(folder) if folder else None
            unjudged = SessionContext(SessionFacts(session), snapshot.settings, snapshot.now)
            yield report, row, row.ctx if row.ctx and row.phase else unjudged


def _by_session(events: Iterable[AuditEvent]) -> dict[str | None, list[AuditEvent]]:
    grouped: dict[str | None, list[AuditEvent]] = {}
    for event in events:
        grouped.setdefault(as_text(event.get("session_id")), []).append(event)
    return grouped


def _with_costs(store: UsageStore, snapshot: Snapshot, since: datetime) -> dict[str, SessionReport]:
    sessions: dict[str, SessionReport] = {}
    for session_id, agent, _, billed in store.sums(snapshot.prices, window=(since, snapshot.now)):
        session = sessions.setdefault(session_id, SessionReport(session_id))
        if (cost := snapshot.prices.cost(billed)).tokens:
            session.by_agent[agent] = session.by_agent.get(agent, Cost()).plus(cost)
            session.by_model[billed.model] = session.by_model.get(billed.model, Cost()).plus(cost)
    return sessions


def _add_results(
    report: SessionReport, ctx: SessionContext, row: SessionRow, since: datetime
) -> None:
    """Fill in what a session was asked in the period, and what came of that."""
    session, main, phase = ctx.session, ctx.session.main, ctx.stage.phase
    report.phase, report.words = phase, words_of(session, since)
    if main is None:
        return
    is_open = (phase.is_at_work or phase in (Phase.WAITING, Phase.PAUSED)) and not main.halt
    report.ending = main.ending if main.has_begun and not is_open else None
    report.left = row.outcome if row.ctx is ctx else ctx.outcome
    report.put_back = sum(at >= since for at in main.revivals)
    threads = session.threads
    report.files_changed = len(
        {key for t in threads for key, call in t.edits.files.items() if call.at >= since}
    )
    made = {
        name: each.kind for t in threads for name, each in t.edits.made.items() if each.at >= since
    }
    report.commits = [name for name, kind in made.items() if kind == "commit"]
    report.pull_requests = [name for name, kind in made.items() if kind == "pull_request"]


def _describe(report: SessionReport, ctx: SessionContext, row: SessionRow) -> list[Interval]:
    """Fill in how it stands or ended, and give the interval that only its ending shows."""
    session, main, now = ctx.session, ctx.session.main, ctx.now
    report.name, report.branch = session.name, session.branch
    is_working = row.presence is RowState.WORKING
    if row.troubles:
        events = [trouble.event for trouble in row.troubles]
        report.state, report.command = RowState.NEEDS_YOU, events[0].get("command")
        report.outcome = "; ".join(each["message"].removeprefix(f"{ctx.title} ") for each in events)
    elif row.doing:
        report.state = RowState.WORKING if is_working else RowState.IDLE
        report.state = "stopped" if report.ending is Ending.INTERRUPT else report.state
        report.outcome, report.command = row.doing, why_command(short(session.id))
    elif main:
        (report.state, report.outcome), report.command = _fate(main, now), ctx.resume_command
    elif session.transcript:
        report.outcome = "its transcript cannot be read"
    if main and main.halt:
        until = now if row.doing else main.at
        return [Interval(Activity.HALTED, main.at.timestamp(), until.timestamp())]
    if is_working and (last := main.at if main else row.last_activity):
        return [Interval(Activity.WORKED, last.timestamp(), now.timestamp())]
    return []


def _fate(main: Thread, now: datetime) -> tuple[str, str]:
    when = f" at {clock_time(main.at, now)}"
    match main.ending:
        case Ending.ERROR:
            return "failed", f"ended on an API error ({main.halt and main.halt.reason}){when}"
        case Ending.INTERRUPT | Ending.CUT if main.ended_by in ("hook", "brake"):
            return "stopped", f"was stopped by a hook{when}"
        case Ending.INTERRUPT:
            return "stopped", f"was interrupted{when}"
        case Ending.CUT:
            doing = f"in {main.calls[-1].tool}" if main.calls else "in the middle of a turn"
            return "unfinished", f"was last seen {doing}{when}"
        case Ending.DENIAL:
            return "unfinished", f"ended{when}, after its last call was denied"
        case Ending.QUESTION:
            return "finished", f"ended on a question{when}"
        case Ending.REPLY:
            return "finished", f"ended its last turn{when}"
