"""`omcd report`: what each session did and cost in a period, and what omcd did meanwhile."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.errors import explain
from omcd.host.caching import FileCache
from omcd.host.jsonl import read_head
from omcd.host.reading import Unreadable
from omcd.host.values import as_text
from omcd.model.events import Section
from omcd.model.spend import Cost, total
from omcd.queries.status import Work, take_status
from omcd.queries.timeline import Phase, Stretch, from_events, from_replies, strip
from omcd.reflect.findings.finding import Finding
from omcd.sessions.claude.ending import Ending, excerpt, read_ending
from omcd.sessions.claude.records import entries_of
from omcd.sessions.entries import Injected, Prompt, Reply
from omcd.store.audit import Audit, EventLine
from omcd.store.audit_reading import read_since
from omcd.store.usage import Unread, UsageStore, open_usage
from omcd.sweep.discover import View
from omcd.sweep.snapshot import Snapshot
from omcd.sweep.spending import read_all_usage
from omcd.wording import clock_time, session_title, shell, short, why_command

STRIP_CELLS = 72


@dataclass
class SessionReport:
    id: str
    by_agent: dict[str | None, Cost] = field(default_factory=dict)  # None is the main thread.
    by_model: dict[str, Cost] = field(default_factory=dict)
    project: str | None = None
    name: str | None = None
    branch: str | None = None
    task: str | None = None
    state: str = "gone"
    outcome: str = "its transcript has been deleted"
    command: str | None = None
    strip: Sequence[Phase] = ()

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

    @property
    def cost(self) -> Cost:
        return total(session.cost for session in self.sessions)


def take_report(
    since: datetime,
    named: Sequence[str],
    settings: Settings,
    track: Callable[[Sequence[Unread]], Iterable[Unread]],
) -> Report:
    cache = FileCache()
    snapshot = Snapshot(settings, cache)
    view = View(snapshot, named or None)

    def is_wanted(folder: str | None) -> bool:
        return view.holds(folder) if folder else not named

    with open_usage(may_write=True) as store:
        unseen = read_all_usage(store, snapshot.evidence.index, since, track)
        status = take_status(named, settings, cache)
        trouble = _by_session(row.event for row in status.rows[Section.ATTENTION])
        events = [
            e
            for e in read_since(Audit(), since)
            if not e.get("dry_run") and is_wanted(e.get("project"))
        ]
        logged, live = (
            _by_session(events),
            {work.session_id: work for work in status.working if work.doing},
        )
        sessions = _with_costs(store, snapshot, since)
        for session_id in filter(None, (*trouble, *live)):
            sessions.setdefault(session_id, SessionReport(session_id))
        shown = []
        for session in sessions.values():
            own = trouble.get(session.id, [])
            folder = store.folder_of(session.id) or snapshot.folder_of(session.id)
            if not (own or is_wanted(folder)):
                continue
            session.project = snapshot.project_of(folder) if folder else None
            stretches = [
                *from_replies(
                    store.steps(session.id, since), settings.stuck_tool_threshold.total_seconds()
                ),
                *from_events(logged.get(session.id, ()), own, snapshot.now),
                *_describe(session, snapshot, folder, live.get(session.id), own, unseen),
            ]
            session.strip = strip(
                stretches, since.timestamp(), snapshot.now.timestamp(), STRIP_CELLS
            )
            shown.append(session)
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
    )


def _by_session(events: Iterable[EventLine]) -> dict[str | None, list[EventLine]]:
    grouped: dict[str | None, list[EventLine]] = {}
    for event in events:
        grouped.setdefault(as_text(event.get("session_id")), []).append(event)
    return grouped


def _with_costs(store: UsageStore, snapshot: Snapshot, since: datetime) -> dict[str, SessionReport]:
    sessions: dict[str, SessionReport] = {}
    for session_id, agent, _, billed in store.sums(snapshot.prices, since=since):
        session = sessions.get(session_id) or sessions.setdefault(
            session_id, SessionReport(session_id)
        )
        if (cost := snapshot.prices.cost(billed)).tokens:
            session.by_agent[agent] = session.by_agent.get(agent, Cost()).plus(cost)
            session.by_model[billed.model] = session.by_model.get(billed.model, Cost()).plus(cost)
    return sessions


def _describe(
    session: SessionReport,
    snapshot: Snapshot,
    folder: str | None,
    work: Work | None,
    trouble: Sequence[EventLine],
    unseen: list[str],
) -> list[Stretch]:
    """Fill in how it stands or ended, and give the stretch that only its ending shows."""
    evidence, ending = snapshot.evidence, None
    try:
        if path := evidence.main_transcript(session.id):
            ending, session.task = read_ending(path), _first_prompt(path)
    except (Unreadable, FileNotFoundError) as problem:
        session.outcome = "its transcript cannot be read"
        unseen.append(explain(problem))
    names = (process.name for process in evidence.processes.get(session.id, ()))
    session.name = next(filter(None, names), ending.title if ending else None)
    session.branch = ending.branch if ending else None
    if trouble:
        session.state, session.command = "needs_you", trouble[0].get("command")
        title = f"{session_title(session.id, session.name)} "
        session.outcome = "; ".join(event["message"].removeprefix(title) for event in trouble)
    elif work:
        session.state, session.outcome = "idle" if work.is_idle else "working", work.doing or ""
        session.command = why_command(short(session.id))
    elif ending:
        session.state, session.outcome = _fate(ending, snapshot.now)
        resume = shell("claude", "--resume", session.id)
        session.command = f"{shell('cd', folder)} && {resume}" if folder else None
    if ending and ending.at and ending.halt:
        until = snapshot.now if work else ending.at
        return [Stretch(Phase.HALTED, ending.at.timestamp(), until.timestamp())]
    if work and not work.is_idle and (last := (ending and ending.at) or work.last_activity):
        return [Stretch(Phase.WORKED, last.timestamp(), snapshot.now.timestamp())]
    return []


def _fate(ending: Ending, now: datetime) -> tuple[str, str]:
    when = f" at {clock_time(ending.at, now)}" if ending.at else ""
    if ending.halt:
        return "failed", f"ended on an API error ({ending.halt.reason}){when}"
    if ending.ended_by == "hook":
        return "stopped", f"was stopped by a hook{when}"
    if not ending.ended_by and (ending.calls or ending.owes_reply):
        doing = f"in {ending.pending_tool}" if ending.calls else "in the middle of a turn"
        return "unfinished", f"was last seen {doing}{when}"
    return "finished", f"ended its last turn{when}"


def _first_prompt(path: str) -> str | None:
    for entry in chain.from_iterable(map(entries_of, read_head(path))):
        if isinstance(entry, Prompt | Injected) and entry.text:
            return excerpt(entry.text)
        if isinstance(entry, Reply):
            break
    return None
