"""How the rows read on a terminal, with the quotas and the summary beneath them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from rich.text import Text

from omcd.base.redact import redact
from omcd.base.wording import (
    clip,
    clock_time,
    count,
    dollars,
    iso,
    price_note,
    rough_span,
    shell,
    short,
    span,
)
from omcd.cli.output import (
    LEVEL_STYLES,
    Piece,
    command_line,
    console,
    homely,
    line,
    paragraphs,
    section,
    wrapped,
)
from omcd.model.events import AgentClosed, ModeExpired, Reason, Section, StatePruned, StateSecret
from omcd.model.facts import Account, Liveness, Probe, ProcessStatus, Quota
from omcd.observe.excerpts import read_quote
from omcd.queries.activity import check_line, unknown_process_note
from omcd.queries.rows import RowState, SessionRow, Trouble
from omcd.queries.status import StatusReport
from omcd.rules.machine.limits import describe
from omcd.rules.session_context import SessionContext
from omcd.transcripts.checks import CheckResult
from omcd.transcripts.thread import Ending

_WIDE = 120
_NAME_COLUMN = 20  # A longer name takes room from the rest of its own row only.
# A row leaves out each of these if it has fewer columns than this after the name.
_ROOM_FOR_TASK = 50
_ROOM_FOR_PROJECT = 38
_ROOM_FOR_COST = 28
_COST_COLUMN = 8
_GAP = "  "
_DUE_SHOWN = 5
_DETAIL_LENGTH = 300
_WITHOUT_PROCESS = {
    Liveness.ALIVE: "probably alive",
    Liveness.UNKNOWN: "evidence unreadable",
    Liveness.ENDED: "ended",
    Liveness.DEAD: "its process is gone",
    Liveness.UNSEEN: "no process known",
}
_HEADINGS = (
    ("Working", "bold green", (RowState.WORKING, RowState.UNSEEN)),
    ("Idle", "bold", (RowState.IDLE,)),
    ("Gone, with state left on", "bold", (RowState.DOWN,)),
)
_OLD_NOUNS: dict[type[Reason], str] = {
    AgentClosed: "stale agent record",
    ModeExpired: "abandoned mode",
    StatePruned: "overdue clean-up",
    StateSecret: "stored credential",
}


def banner(report: StatusReport) -> Iterator[Text]:
    """Warnings that trouble would not reach a person: no healthy daemon, or all is muted."""
    record = report.daemon
    if not record.is_running:
        last = record.last_sweep
        swept = f"; its last sweep was {span(report.now - last)} ago" if last else ""
        heading = ("The daemon is not running", "bold red")
        yield from wrapped(0, heading, f"{swept}; see omcd service install", hang=2)
    elif fault := record.fault(report.now):
        yield from wrapped(0, (f"The daemon {fault.cause}", "bold red"), f"; {fault.fix}", hang=2)
    if report.mutes.covers(None):
        until = report.mutes.until[None]
        end = clock_time(until, report.now) if until else "omcd unmute --all"
        yield line((f"Everything is muted until {end}.", "yellow"))


def render(report: StatusReport) -> Iterator[Text]:
    yield from banner(report)
    rows = report.rows
    if report.short_status.needs_you:
        yield line(("Needs you", "bold red"))
        yield from _rows(rows.in_state(RowState.NEEDS_YOU), report)
        yield from _troubles(rows.other_trouble, report)
    elif report.short_status.unseen or report.failures:
        yield line(("Nothing that omcd could see needs you.", "bold yellow"))
    else:
        yield line(("Nothing needs you.", "bold green"))
    yield from section("Ready", "bold cyan", _rows(rows.ready, report))
    if due := rows.in_section(Section.DUE):
        yield from section("Due to be swept", "bold yellow", _troubles(due[:_DUE_SHOWN], report))
        if len(due) > _DUE_SHOWN:
            yield line(f"  and {len(due) - _DUE_SHOWN:,} more")
        yield from command_line(4, "omcd sweep")
    for heading, style, states in _HEADINGS:
        others = (row for row in rows.in_state(*states) if not row.is_ready)
        yield from section(heading, style, _rows(others, report))
    unseen = (
        *_rows(rows.in_state(RowState.HIDDEN), report),
        *_troubles(rows.in_section(Section.UNREADABLE), report),
        *paragraphs(report.failures),
    )
    yield from section("Could not be seen", "bold yellow", unseen)
    yield Text()
    yield from quota_lines(report.quotas, report.now, report.accounts)
    for summary in _summary(report):
        yield from wrapped(0, summary, hang=2)
    for project, findings in report.open_findings.items():
        counted = count(len(findings), "open finding")
        yield from wrapped(0, f"{counted} in {homely(project)}", hang=2)
        yield from command_line(2, shell("omcd", "reflect", "review", "--project", project))


def has_several(accounts: Iterable[Account], program: str) -> bool:
    return sum(account.program == program for account in accounts) > 1


def _origin(folder: str | None, report: StatusReport) -> str:
    """An account's name, or its program's, where there are others to tell it from."""
    account = next((each for each in report.accounts if each.folder == folder), None)
    if account and has_several(report.accounts, account.program):
        return f" · {os.path.basename(account.folder)}"
    return f" · {account.program}" if account and len(report.programs) > 1 else ""


def _troubles(troubles: Iterable[Trouble], report: StatusReport) -> Iterator[Text]:
    """Troubles that are not shown under a session's row."""
    for trouble in troubles:
        event = trouble.event
        if "project" in event:
            place = homely(event["project"]) + _origin(event.get("account"), report)
            yield from wrapped(2, (place, "bold"), hang=2)
        yield from _story(trouble, event["message"], 4 if "project" in event else 2)


def _story(trouble: Trouble, message: str, indent: int, check: str | None = None) -> Iterator[Text]:
    yield from wrapped(indent, message)
    if check and trouble.event.get("check") is CheckResult.FAILED:
        yield from wrapped(4, (check, "dim"), hang=2)
    if detail := read_quote(trouble.detail):
        yield from wrapped(4, (f"> {clip(redact(detail), _DETAIL_LENGTH)}", "dim"), hang=2)
    yield from command_line(4, trouble.event.get("command"), trouble.event.get("project"))


def _briefly(ctx: SessionContext) -> str:
    phase, since, _, until = ctx.stage
    if ctx.session.stopped_at:
        return "told to stop" if phase.is_at_work else "stopped"
    if until:
        return f"goes on by {clock_time(until, ctx.now)}"
    return f"{phase} {rough_span(ctx.now - since)}" if since else str(phase)


def _without_process(row: SessionRow) -> str:
    processes = row.ctx.session.processes if row.ctx else ()
    if unknown := next((each for each in processes if each.status is ProcessStatus.UNKNOWN), None):
        return f"{unknown.status_text}: unknown"
    is_elsewhere = any(each.probe is Probe.FOREIGN for each in processes)
    return "elsewhere" if is_elsewhere else _WITHOUT_PROCESS[row.liveness]


def _state_of(row: SessionRow, now: datetime, *, is_brief: bool) -> Piece:
    if row.troubles:
        return row.troubles[0].headline, LEVEL_STYLES[row.troubles[0].event["level"]]
    left = () if row.presence is RowState.WORKING else row.outcome.words
    doing = _briefly(row.ctx) if row.ctx and row.doing and (is_brief or left) else row.doing
    if row.is_ready and (main := row.session.main):
        word = "asks" if row.ending is Ending.QUESTION else "ready"
        doing = f"{word} {rough_span(now - main.at)}"
    facts = [doing or _without_process(row), *left, *row.modes]
    if row.agents and "agent" not in facts[0]:
        facts.append(count(len(row.agents), "agent"))
    if row.last_activity and not doing:
        facts.append(f"active {rough_span(now - row.last_activity)} ago")
    return " · ".join(facts), ""


def session_line(row: SessionRow, report: StatusReport, width: int) -> Text:
    """Name, project, task, state and cost, in at most this width. The name is cut last."""
    text = line("  ", (row.label, "bold"))
    text.pad_right(max(min(report.longest_label, _NAME_COLUMN) + 2 - text.cell_len, 0))
    room, cost = width - text.cell_len, row.cost
    cells = _cells(row, report, room, is_wide=width >= _WIDE)
    has_cost = room >= _ROOM_FOR_COST
    room -= len(_GAP) * len(cells) + (_COST_COLUMN + 1 if has_cost else 0)
    for content, weight in cells:
        cell, share = line(content), room * weight // sum(each for _, each in cells)
        cell.truncate(max(share, 2), overflow="ellipsis", pad=True)
        text.append(_GAP).append_text(cell)
    if has_cost and cost and cost.tokens:
        text.append(f" {dollars(cost.usd, cost.is_estimated):>{_COST_COLUMN}}")
    text.rstrip()
    text.truncate(width, overflow="ellipsis")
    return text


def _cells(
    row: SessionRow, report: StatusReport, room: int, *, is_wide: bool
) -> list[tuple[Piece, int]]:
    """Those of a row's project, task and state that it has room for, each with its weight."""
    session, accounts = row.session, report.accounts
    cells: list[tuple[Piece, int]] = []
    if room >= _ROOM_FOR_PROJECT:
        project = os.path.basename(session.project or row.project or "")
        project += f" ({session.branch})" if session.branch and is_wide else ""
        project += _origin(row.account.folder, report)
        has_origins = len(report.programs) > 1 or any(
            has_several(accounts, account.program) for account in accounts
        )
        cells.append(((project, "dim"), 5 if has_origins else 3 if is_wide else 2))
    if room >= _ROOM_FOR_TASK:
        # A teammate has no prompt, and two teams may use one name, so show its id.
        role = f"{short(session.id)}, a teammate" if session.main and session.main.teammate else ""
        cells.append((row.words.task or row.words.title or role, 6))
    state = _state_of(row, report.now, is_brief=not is_wide)
    if row.id and row.id in report.mutes.until:
        state = (f"muted · {state[0]}", "dim")
    return [*cells, (state, 7)]


def _rows(rows: Iterable[SessionRow], report: StatusReport) -> Iterator[Text]:
    for row in rows:
        yield session_line(row, report, console().width)
        for trouble in row.troubles:
            title = f"{row.ctx.title} " if row.ctx else ""
            message = trouble.event["message"].removeprefix(title)
            yield from _story(trouble, message, 4, check_line(row.outcome))
        if row.is_ready and row.ending is Ending.QUESTION and row.words.last_words:
            yield from wrapped(4, (f"> {row.words.last_words}", "dim"), hang=2)
        if row.unknown_processes:
            yield from wrapped(4, f"spared, since {unknown_process_note(row.unknown_processes)}")


def _summary(report: StatusReport) -> Iterator[str]:
    daemon, now = report.daemon, report.now
    if old := report.rows.in_section(Section.OLD):
        kinds = Counter(_OLD_NOUNS.get(each.kind, "report") for each in old)
        counted = ", ".join(count(number, noun) for noun, number in kinds.items())
        yield f"Old trouble: {counted}; see omcd sweep"
    costs = [row.cost for row in report.shown if row.cost and row.cost.tokens]
    if costs or any("cost_usd" in each.event for each in report.rows.troubles):
        yield price_note(any(cost.is_estimated for cost in costs))
    if report.hold_until:
        yield f"The clock jumped, so no silence is judged for {span(report.hold_until - now)}."
    live = sum(row.doing is not None for row in report.shown)
    state = f"; OMC keeps state in {count(report.projects, 'project')}" if report.projects else ""
    yield f"{count(live, 'open session')}{state}."
    if daemon.is_running:
        dry = " as a dry run" if daemon.dry_run else ""
        swept = f"; last sweep {span(now - daemon.last_sweep)} ago" if daemon.last_sweep else ""
        yield f"The daemon is running{dry} (pid {daemon.pid}){swept}."
    if not report.open_findings and not report.failures:
        yield "No open findings."


def quota_lines(
    quotas: Iterable[Quota], now: datetime, accounts: Sequence[Account]
) -> Iterator[Text]:
    for quota in quotas:
        account = f"{homely(quota.account)}: " if has_several(accounts, quota.program) else ""
        yield from wrapped(0, f"{account}{describe(quota, now)}.", hang=2)


def quota_records(quotas: Iterable[Quota]) -> Iterator[dict[str, object]]:
    for quota in quotas:
        yield {
            "section": "quota",
            "account": quota.account,
            "program": quota.program,
            "window": quota.window,
            "used_percent": quota.used_percent,
            "paid": quota.is_paid,
            "resets_at": iso(quota.resets_at),
            "seen_at": iso(quota.seen_at),
            "runs_out_at": quota.runs_out_at and iso(quota.runs_out_at),
        }
