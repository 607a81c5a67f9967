"""`omcd report`: what each session did and cost in a period, and what omcd did meanwhile."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from enum import Enum
from functools import partial
from typing import NamedTuple

from omcd.base.wording import clock_time, count, short, why_command
from omcd.config.settings import Settings
from omcd.host.mounts import same_folder
from omcd.host.values import as_text
from omcd.model.events import Section
from omcd.model.facts import Account, Phase, Quota
from omcd.model.spend import Cost, total
from omcd.observe.discovery import View
from omcd.observe.history import Track, read_history
from omcd.observe.snapshot import Snapshot
from omcd.queries.activity import words_of
from omcd.queries.commits import GitWork, work_in_git
from omcd.queries.deeds import Deed, deeds_of
from omcd.queries.rows import Rows, RowState, SessionRow, session_row
from omcd.queries.status import StatusReport
from omcd.queries.timeline import Activity, Timeline, from_ending, from_events, from_replies, strip
from omcd.reflect.findings.finding import Finding
from omcd.rules.facts import SessionFacts
from omcd.rules.session_context import SessionContext
from omcd.store.audit import Audit, AuditEvent, read_since
from omcd.store.usage import UsageStore
from omcd.transcripts.checks import CheckResult
from omcd.transcripts.thread import Ending, Thread

DEFAULT_PERIOD = timedelta(hours=24)
_Costs = tuple[dict[str, Cost], dict[str, Cost]]  # By agent, and by model.
# What the result calls a turn that did not end with an ordinary reply, in a session that is open.
_ODD_ENDINGS = {
    Ending.QUESTION: "asked",
    Ending.ERROR: "halted",
    Ending.DENIAL: "denied",
    Ending.CUT: "cut off",
}
_IN_WORDS = ("tasks", "commit")  # What a run may leave open that `Outcome.words` names.


class Grade(Enum):
    """How much attention a session deserves, the most first. Each value follows a count."""

    NEEDS_YOU = "in need of you"
    FAILED = "failed"
    UNSETTLED = "to look at"
    WORKING = "at work"
    ENDED = "ended"
    PASSED = "with passing checks"


class SessionReport:
    """A session's row, with what the session cost and did in the report's period."""

    def __init__(
        self, row: SessionRow, since: datetime, costs: _Costs, timeline: Timeline, git: GitWork
    ) -> None:
        self.row = row
        self.timeline = timeline
        self.git = git
        self.state, self.outcome, self.command = _standing(row)
        self.agents, self.by_model = costs
        self.cost = total(self.by_model.values())
        self.words = words_of(row.session, since)  # Its task is the first of the period.
        main, edits = row.session.main, [thread.edits for thread in row.session.threads]
        # How often it went on after a message that `tell_on` sent.
        self.put_back = sum(at >= since for at in main.revivals) if main else 0
        files = {key for each in edits for key, call in each.files.items() if call.at >= since}
        self.files_changed = len(files)
        made = {name: it.kind for each in edits for name, it in each.made.items() if it.at >= since}
        self.pull_requests = [name for name, kind in made.items() if kind == "pull_request"]

    @property
    def was_long(self) -> bool:
        """Whether its last turn is over, and ran for long with nobody at it."""
        ctx = self.row.ctx
        return bool(ctx and self.row.ending and ctx.worked > ctx.settings.long_turn_threshold)

    @property
    def grade(self) -> Grade:
        left, ending = self.row.outcome, self.row.ending
        if self.row.troubles:
            return Grade.NEEDS_YOU
        if self.state == RowState.WORKING:
            return Grade.WORKING
        if ending is Ending.ERROR or left.check is CheckResult.FAILED:
            return Grade.FAILED
        is_unproved = left.check not in (None, CheckResult.PASSED)
        if ending is not Ending.REPLY or left.left_open or is_unproved:
            is_unused = ending is None and self.row.phase is Phase.ENDED
            return Grade.ENDED if is_unused else Grade.UNSETTLED
        return Grade.PASSED if left.check else Grade.ENDED

    @property
    def result(self) -> list[str]:
        """How it stands and what it left, in a few words each. Nothing in them was typed."""
        row, left = self.row, self.row.outcome
        if self.state not in (RowState.IDLE, "finished"):
            is_red = left.check is CheckResult.FAILED and self.state != RowState.WORKING
            return [self.state.replace("_", " "), *(left.words if is_red else ())]
        if row.ending is None:
            return ["waiting" if row.phase is Phase.WAITING else "idle"]
        if row.ending in _ODD_ENDINGS:
            return [_ODD_ENDINGS[row.ending], *left.words]
        still_open = [f"{name} left open" for name in left.left_open if name not in _IN_WORDS]
        return [*(left.words or ["ended", *self.commit_count]), *still_open]

    @property
    def commit_count(self) -> list[str]:
        return [count(len(self.git.commits), "commit")] if self.git.commits else []

    @property
    def work(self) -> list[str]:
        """What it made in the period and what it left open, in a few words each."""
        git, left_open = self.git, self.row.outcome.left_open
        added, removed = git.lines_added or 0, git.lines_removed or 0
        facts = {
            f"put back to work {count(self.put_back, 'time')}": self.put_back,
            f"{count(self.files_changed, 'file')} changed": self.files_changed,
            count(len(git.commits), "commit"): git.commits,
            f"+{added:,} -{removed:,} lines": added or removed,
            f"{count(git.uncommitted_files or 0, 'file')} not committed": git.uncommitted_files,
            **dict.fromkeys(self.pull_requests, True),
            f"left open: {', '.join(left_open)}": left_open,
        }
        return [text for text, applies in facts.items() if applies]


class Report(NamedTuple):
    since: datetime
    now: datetime
    sessions: list[SessionReport]  # The worst first, and then the most expensive.
    other_trouble: list[AuditEvent]  # What needs a person, and is no session's.
    actions: list[AuditEvent]
    deeds: list[Deed]  # The actions, as sentences.
    findings: dict[str, list[Finding]]  # Those opened in the period, by project.
    unseen: list[str]
    is_daemon_running: bool
    accounts: Sequence[Account]
    only_accounts: Sequence[str]
    quotas: Sequence[Quota]

    @property
    def cost(self) -> Cost:
        return total(session.cost for session in self.sessions)

    @property
    def tally(self) -> Counter[Grade]:
        return Counter(session.grade for session in self.sessions)

    def strip(self, session: SessionReport, cells: int) -> list[Activity]:
        return strip(session.timeline, self.since.timestamp(), self.now.timestamp(), cells)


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
    track: Track = iter,
    cores: int = 1,
) -> Report:
    snapshot = Snapshot(settings, may_write=True)
    selection = _Selection(snapshot, named, accounts)
    usage = snapshot.transcripts.usage
    unseen = read_history(usage, snapshot.sessions.indexes, since, track, cores)
    status = StatusReport(named, snapshot)
    events = [
        event
        for event in read_since(Audit(), since)
        if not event.get("dry_run") and selection.holds(event.get("project"), event.get("account"))
    ]
    logged: dict[str | None, list[AuditEvent]] = defaultdict(list)
    for event in events:
        logged[as_text(event.get("session_id"))].append(event)
    spent = usage.use(lambda store: _spent(store, snapshot, since))
    rows = list(_selected(snapshot, status.rows, selection, spent))
    in_git = work_in_git((row.session for row in rows), since)
    sessions = []
    for row in rows:
        key = row.session.id
        steps = usage.use(partial(UsageStore.steps, session=key, since=since))
        intervals = [
            *from_replies(steps, settings.stuck_tool_threshold.total_seconds()),
            *from_events(logged[row.id], (t.event for t in row.troubles), snapshot.now),
            *from_ending(row, snapshot.now),
        ]
        sessions.append(SessionReport(row, since, spent[key], intervals, in_git[key]))
        unseen += (f"{each.path} {each.detail}" for each in row.session.read_errors)
    unseen += status.failures
    # A rule's message about a transcript begins with the words that are already listed for it.
    reported = (each.event["message"] for each in status.rows.in_section(Section.UNREADABLE))
    unseen += [message for message in reported if not message.startswith(tuple(unseen))]
    others = (each.event for each in status.rows.other_trouble)
    actions = [event for event in events if "action_id" in event]
    sessions.sort(key=lambda each: (list(Grade).index(each.grade), -each.cost.usd, each.row.id))
    return Report(
        since=since,
        now=snapshot.now,
        sessions=sessions,
        other_trouble=[event for event in others if selection.has_account(event.get("account"))],
        actions=actions,
        deeds=list(deeds_of(actions, rows)),
        findings=_opened_since(status.open_findings, since),
        unseen=list(dict.fromkeys(unseen)),
        is_daemon_running=status.daemon.is_running,
        accounts=status.accounts,
        only_accounts=accounts,
        quotas=[each for each in status.quotas if selection.has_account(each.account)],
    )


def _opened_since(found: Mapping[str, list[Finding]], since: datetime) -> dict[str, list[Finding]]:
    return {
        project: opened
        for project, findings in found.items()
        if (opened := [each for each in findings if (each.opened_at or since) >= since])
    }


def _selected(
    snapshot: Snapshot, rows: Rows, selection: _Selection, spenders: Iterable[str]
) -> Iterator[SessionRow]:
    """The rows of the sessions that have spent anything, are open, or need a person."""
    shown = {row.id: row for row in rows.sessions if row.id}
    current = (key for key, row in shown.items() if row.troubles or row.doing)
    accounts = {account.folder: account for account in snapshot.accounts}
    for key in dict.fromkeys([*spenders, *current]):
        session, row = snapshot.sessions[key], shown.get(key)
        # The usage store still knows where a session ran once its transcript has been deleted.
        folder, account = snapshot.transcripts.usage.use(partial(UsageStore.origin_of, session=key))
        if account and not session.account:
            session = session._replace(account=accounts.get(account) or Account(account))
        if not (row and row.phase):
            ctx = SessionContext(SessionFacts(session), snapshot.settings, snapshot.now)
            row = replace(session_row(ctx), troubles=row.troubles if row else ())
        folder, account = folder or session.folder, session.account and session.account.folder
        if (row.troubles and selection.has_account(account)) or selection.holds(folder, account):
            yield replace(row, project=folder and snapshot.places.project_of(folder))


def _spent(store: UsageStore, snapshot: Snapshot, since: datetime) -> dict[str, _Costs]:
    spent: dict[str, _Costs] = defaultdict(lambda: ({}, {}))
    for session_id, agent, _, billed in store.sums(snapshot.prices, window=(since, snapshot.now)):
        by_agent, by_model = spent[session_id]
        if (cost := snapshot.prices.cost(billed)).tokens:
            if agent:
                by_agent[agent] = by_agent.get(agent, Cost()).plus(cost)
            by_model[billed.model] = by_model.get(billed.model, Cost()).plus(cost)
    return spent


def _standing(row: SessionRow) -> tuple[str, str, str | None]:
    """How a session stands or ended: in a word, in a sentence, and what to run next."""
    session = row.session
    if events := [trouble.event for trouble in row.troubles]:
        stories = (event["message"].removeprefix(f"{session.title} ") for event in events)
        return RowState.NEEDS_YOU, "; ".join(stories), events[0].get("command")
    if row.doing:
        state = RowState.WORKING if row.presence is RowState.WORKING else RowState.IDLE
        command = why_command(short(session.id))
        return "stopped" if row.ending is Ending.INTERRUPT else state, row.doing, command
    if row.ctx and session.main:
        return *_fate(session.main, row.ctx.now), row.ctx.resume_command
    fault = "cannot be read" if session.transcript else "has been deleted"
    return RowState.GONE, f"its transcript {fault}", None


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
