"""`omcd report`: what each session did and cost in a period, and what omcd did meanwhile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.host.values import as_text
from omcd.model.events import Section
from omcd.model.facts import Account, Phase, Quota
from omcd.model.spend import Cost, total
from omcd.observe.discovery import View
from omcd.observe.history import Track, read_history
from omcd.observe.snapshot import Snapshot
from omcd.queries.activity import Words, words_of
from omcd.queries.status import Standing, take_status
from omcd.queries.timeline import Shade, Stretch, from_events, from_replies, strip
from omcd.reflect.findings.finding import Finding
from omcd.rules.facts import SessionFacts
from omcd.rules.session_case import SessionCase
from omcd.sessions.claude.accounts import same_folder
from omcd.sessions.fold import Ending, Thread
from omcd.store.audit import Audit, EventLine
from omcd.store.audit_reading import read_since
from omcd.store.usage import UsageStore
from omcd.wording import clock_time, short, why_command

DEFAULT_PERIOD = timedelta(hours=24)
STRIP_CELLS = 72


@dataclass
class SessionReport:
    id: str
    by_agent: dict[str | None, Cost] = field(default_factory=dict)  # None is the main thread.
    by_model: dict[str, Cost] = field(default_factory=dict)
    account: str | None = None
    project: str | None = None
    name: str | None = None
    branch: str | None = None
    phase: Phase = Phase.GONE
    words: Words = field(default_factory=Words)
    ending: Ending | None = None
    left_open: Sequence[str] = ()
    put_back: int = 0  # How often it went on after a line from `tell_on`.
    files_changed: int = 0
    commits: Sequence[str] = ()
    pull_requests: Sequence[str] = ()
    state: str = "gone"
    outcome: str = "its transcript has been deleted"
    command: str | None = None
    strip: Sequence[Shade] = ()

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
    other_trouble: list[EventLine]  # What needs a person, and is no session's.
    actions: list[EventLine]
    findings: list[tuple[str, Finding]]
    unseen: list[str]
    is_daemon_running: bool
    accounts: Sequence[Account]
    only_account: str | None
    quotas: Sequence[Quota]

    @property
    def cost(self) -> Cost:
        return total(session.cost for session in self.sessions)


def take_report(
    since: datetime,
    named: Sequence[str],
    account: str | None,
    settings: Settings,
    track: Track,
    cells: int = STRIP_CELLS,
) -> Report:
    snapshot = Snapshot(settings, may_write=True)
    view, usage = View(snapshot, named or None), snapshot.transcripts.usage

    def is_wanted(folder: str | None, of_account: str | None) -> bool:
        is_other = account and of_account and same_folder(account) != same_folder(of_account)
        return not is_other and (view.holds(folder) if folder else not named)

    unseen = read_history(usage, snapshot.evidence.index, since, track)
    status = take_status(named, snapshot)
    rows = (row.event for row in status.rows[Section.ATTENTION])
    trouble = _by_session(e for e in rows if is_wanted(next(iter(named), None), e.get("account")))
    events = [
        e
        for e in read_since(Audit(), since)
        if not e.get("dry_run") and is_wanted(e.get("project"), e.get("account"))
    ]
    logged = _by_session(events)
    standings = {each.session_id: each for each in (*status.working, *status.down, *status.hidden)}
    live = {key: each for key, each in standings.items() if each.doing}
    sessions = usage.use(lambda store: _with_costs(store, snapshot, since))
    for session_id in filter(None, (*trouble, *live)):
        sessions.setdefault(session_id, SessionReport(session_id))
    shown = []
    for report in sessions.values():
        own, session = trouble.get(report.id, []), snapshot.sessions[report.id]
        folder, report.account = usage.use(partial(UsageStore.origin_of, session=report.id))
        folder = folder or session.folder
        report.account = session.account.folder if session.account else report.account
        if not (own or is_wanted(folder, report.account)):
            continue
        report.project = snapshot.places.project_of(folder) if folder else None
        unseen += (f"{each.path} {each.detail}" for each in session.obstacles)
        standing = standings.get(report.id)
        case = (standing and standing.case) or SessionCase(
            SessionFacts(session), settings, snapshot.now
        )
        _add_results(report, case, standing, since)
        steps = usage.use(partial(UsageStore.steps, session=report.id, since=since))
        stretches = [
            *from_replies(steps, settings.stuck_tool_threshold.total_seconds()),
            *from_events(logged.get(report.id, ()), own, snapshot.now),
            *_describe(report, case, live.get(report.id), own),
        ]
        report.strip = strip(stretches, since.timestamp(), snapshot.now.timestamp(), cells)
        shown.append(report)
    unseen += [*status.failures, *(row.event["message"] for row in status.rows[Section.UNREADABLE])]
    return Report(
        since=since,
        now=snapshot.now,
        sessions=sorted(
            shown, key=lambda each: (each.state != "needs_you", -each.cost.usd, each.id)
        ),
        other_trouble=trouble.get(None, []),
        actions=[event for event in events if "action_id" in event],
        findings=[
            (project, finding)
            for project, findings in status.open_findings.items()
            for finding in findings
            if (finding.opened_at or since) >= since
        ],
        unseen=list(dict.fromkeys(unseen)),
        is_daemon_running=status.daemon.is_running,
        accounts=status.accounts,
        only_account=account,
        quotas=[each for each in status.quotas if is_wanted(next(iter(named), None), each.account)],
    )


def _by_session(events: Iterable[EventLine]) -> dict[str | None, list[EventLine]]:
    grouped: dict[str | None, list[EventLine]] = {}
    for event in events:
        grouped.setdefault(as_text(event.get("session_id")), []).append(event)
    return grouped


def _with_costs(store: UsageStore, snapshot: Snapshot, since: datetime) -> dict[str, SessionReport]:
    sessions: dict[str, SessionReport] = {}
    for session_id, agent, _, billed in store.sums(snapshot.prices, window=(since, snapshot.now)):
        session = sessions.get(session_id) or sessions.setdefault(
            session_id, SessionReport(session_id)
        )
        if (cost := snapshot.prices.cost(billed)).tokens:
            session.by_agent[agent] = session.by_agent.get(agent, Cost()).plus(cost)
            session.by_model[billed.model] = session.by_model.get(billed.model, Cost()).plus(cost)
    return sessions


def _add_results(
    report: SessionReport, case: SessionCase, standing: Standing | None, since: datetime
) -> None:
    """Fill in what a session was asked in the period, and what came of that."""
    session, main, phase = case.session, case.session.main, case.stage.phase
    report.phase, report.words = phase, words_of(session, since)
    if main is None:
        return
    is_open = (
        phase in (Phase.WORKING, Phase.RETRYING, Phase.WAITING, Phase.PAUSED) and not main.halt
    )
    report.ending = main.ending if main.has_begun and not is_open else None
    in_background = (
        case.process.status == "shell" if case.process else main.in_background("agent", "command")
    )
    left = {"mode": standing and standing.modes, "goal": main.goal, "background": in_background}
    report.left_open = [name for name, is_left in left.items() if is_left]
    report.put_back = sum(at >= since for at in main.revivals)
    threads = session.threads
    report.files_changed = len(
        {key for t in threads for key, call in t.edits.items() if call.at >= since}
    )
    made = {name: each.kind for t in threads for name, each in t.made.items() if each.at >= since}
    report.commits = [name for name, kind in made.items() if kind == "commit"]
    report.pull_requests = [name for name, kind in made.items() if kind == "pull_request"]


def _describe(
    report: SessionReport, case: SessionCase, work: Standing | None, trouble: Sequence[EventLine]
) -> list[Stretch]:
    """Fill in how it stands or ended, and give the stretch that only its ending shows."""
    session, main, now = case.session, case.session.main, case.now
    report.name, report.branch = session.name, session.branch
    if trouble:
        report.state, report.command = "needs_you", trouble[0].get("command")
        messages = (event["message"].removeprefix(f"{case.title} ") for event in trouble)
        report.outcome = "; ".join(messages)
    elif work:
        report.state, report.outcome = "idle" if work.is_idle else "working", work.doing or ""
        report.state = "stopped" if report.ending is Ending.INTERRUPT else report.state
        report.command = why_command(short(session.id))
    elif main:
        (report.state, report.outcome), report.command = _fate(main, now), case.resume_command
    elif session.transcript:
        report.outcome = "its transcript cannot be read"
    if main and main.halt:
        return [Stretch(Shade.HALTED, main.at.timestamp(), (now if work else main.at).timestamp())]
    if work and not work.is_idle and (last := main.at if main else work.last_activity):
        return [Stretch(Shade.WORKED, last.timestamp(), now.timestamp())]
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
