"""How `status` reads on a terminal."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from rich.text import Text

from omcd.cli.output import (
    LEVEL_STYLES,
    Piece,
    columns,
    command_line,
    console,
    homely,
    line,
    paragraphs,
    section,
    wrapped,
)
from omcd.cli.quota import quota_lines
from omcd.model.events import AgentClosed, ModeExpired, Reason, Section, StatePruned, StateSecret
from omcd.model.facts import Liveness, Probe
from omcd.queries.activity import stranger_note
from omcd.queries.status import Row, Standing, StatusReport
from omcd.redact import redact
from omcd.sessions.session import Session
from omcd.wording import (
    clip,
    clock_time,
    count,
    dollars,
    price_note,
    rough_span,
    shell,
    short,
    span,
)

_WIDE = 120
_DUE_SHOWN = 5
_DETAIL_LENGTH = 300
_WITHOUT_PROCESS = {
    Liveness.ALIVE: "probably alive",
    Liveness.UNKNOWN: "evidence unreadable",
    Liveness.ENDED: "ended",
    Liveness.DEAD: "its process is gone",
    Liveness.UNSEEN: "no process known",
}
_DEBRIS_NOUNS: dict[type[Reason], str] = {
    AgentClosed: "ghost agent",
    ModeExpired: "abandoned mode",
    StatePruned: "overdue clean-up",
    StateSecret: "stored credential",
}


def banner(report: StatusReport) -> Iterator[Text]:
    """What would keep trouble from reaching a person."""
    record = report.daemon
    if not record.is_running:
        last = record.last_sweep
        swept = f"; its last sweep was {span(report.now - last)} ago" if last else ""
        heading = ("The daemon is not running", "bold red")
        yield from wrapped(0, heading, f"{swept}; see omcd service install", hang=2)
    elif fault := record.fault(report.now):
        yield from wrapped(0, (f"The daemon {fault.cause}", "bold red"), f"; {fault.cure}", hang=2)
    if report.mutes.covers(None):
        until = report.mutes.until[None]
        end = clock_time(until, report.now) if until else "omcd unmute --all"
        yield line((f"Everything is muted until {end}.", "yellow"))


def render(report: StatusReport) -> Iterator[Text]:
    yield from banner(report)
    if report.rows[Section.ATTENTION]:
        yield line(("Needs you", "bold red"))
        yield from _trouble(report.rows[Section.ATTENTION], report)
    elif report.has_blind_spots:
        yield line(("Nothing that omcd could see needs you.", "bold yellow"))
    else:
        yield line(("Nothing needs you.", "bold green"))
    if report.rows[Section.DUE]:
        yield from (Text(), line(("Due to be swept", "bold yellow")))
        yield from _trouble(report.rows[Section.DUE][:_DUE_SHOWN], report)
        if len(report.rows[Section.DUE]) > _DUE_SHOWN:
            yield line(f"  and {len(report.rows[Section.DUE]) - _DUE_SHOWN:,} more")
        yield from command_line(4, "omcd sweep")
    shown = {row.event.get("session_id") for row in report.rows[Section.ATTENTION]} - {None}
    rest = [work for work in report.working if not (work.session_id in shown or work.strangers)]
    down = [work for work in report.down if work.session_id not in shown]
    yield from section("Working", "bold green", _work([w for w in rest if not w.is_idle], report))
    yield from section("Idle", "bold", _work([w for w in rest if w.is_idle], report))
    yield from section("Gone, with state left on", "bold", _work(down, report))
    if report.has_blind_spots:
        yield from (Text(), line(("Could not be seen", "bold yellow")))
        yield from _work([*report.hidden, *report.spared], report)
        yield from _trouble(report.rows[Section.UNREADABLE], report)
        yield from paragraphs(report.failures)
    yield Text()
    yield from quota_lines(report.quotas, report.now, names_account=len(report.accounts) > 1)
    for summary in _summary(report, report.now):
        yield from wrapped(0, summary, hang=2)
    for project, findings in report.open_findings.items():
        yield from wrapped(
            0, f"{count(len(findings), 'open finding')} in {homely(project)}", hang=2
        )
        yield from command_line(2, shell("omcd", "reflect", "review", "--project", project))


def _account(folder: str | None, report: StatusReport) -> str:
    return f" · {os.path.basename(folder)}" if folder and len(report.accounts) > 1 else ""


def _trouble(rows: Sequence[Row], report: StatusReport) -> Iterator[Text]:
    for row in rows:
        event, work = row.event, report.standings.get(row.event.get("session_id", ""))
        state = (row.headline, LEVEL_STYLES[event["level"]])
        message = event["message"]
        if work and work.case:
            yield session_line(work, report, console().width, state if state[0] else None)
            message = message.removeprefix(f"{work.case.title} ")
        elif "project" in event:
            place = homely(event["project"]) + _account(event.get("account"), report)
            yield from wrapped(2, (place, "bold"), hang=2)
        yield from wrapped(4 if work or "project" in event else 2, message)
        if row.detail:
            yield from wrapped(4, (f"> {clip(redact(row.detail), _DETAIL_LENGTH)}", "dim"), hang=2)
        if "command" in event:
            yield from command_line(4, event["command"], event.get("project"))


def _state_of(work: Standing, now: datetime, *, is_brief: bool) -> str:
    session, doing = work.session, work.doing
    if work.case and doing and is_brief:
        since, until = work.case.stage.since, work.case.stage.until
        doing = f"{work.phase} {rough_span(now - since)}" if since else str(work.phase)
        doing = f"goes on by {clock_time(until, now)}" if until and work.is_idle else doing
        if work.case.session.stopped_at:
            doing = "stopped" if work.is_idle else "told to stop"
    if work.case and work.case.process and work.case.process.has_unknown_status:
        doing = f"{work.status}: unknown"
    is_elsewhere = session and any(each.probe is Probe.FOREIGN for each in session.processes)
    facts = [doing or ("elsewhere" if is_elsewhere else _WITHOUT_PROCESS[work.liveness])]
    facts += work.modes
    facts += [count(len(work.agents), "agent")] if work.agents and "agent" not in facts[0] else []
    if work.last_activity and not doing:
        facts.append(f"active {rough_span(now - work.last_activity)} ago")
    return " · ".join(facts)


def session_line(
    work: Standing, report: StatusReport, width: int, state: Piece | None = None
) -> Text:
    """Name, project, task, phase and cost, in exactly this width."""
    session, cost = work.session or Session("(none)"), work.cost
    project = os.path.basename(session.project or work.project or "")
    is_wide = width >= _WIDE
    project += f" ({session.branch})" if session.branch and is_wide else ""
    project += _account(session.account and session.account.folder, report)
    state = state or (_state_of(work, report.now, is_brief=not is_wide), "")
    if session.id in report.mutes.until:
        state = (f"muted · {state[0]}", "dim")
    return columns(
        width,
        ((session.name or short(session.id), "bold"), 3),
        ((project, "dim"), 5 if len(report.accounts) > 1 else 3 if is_wide else 2),
        (work.words.task or work.words.title or "", 6),
        (state, 7),
        last=dollars(cost.usd, cost.is_estimated) if cost and cost.tokens else "",
    )


def in_order(works: Iterable[Standing]) -> list[Standing]:
    return sorted(
        works,
        key=lambda w: (w.project or "", (w.session and w.session.name) or "", w.session_id or ""),
    )


def _work(works: Sequence[Standing], report: StatusReport) -> Iterator[Text]:
    for work in in_order(works):
        yield session_line(work, report, console().width)
        if work.strangers:
            yield from wrapped(4, f"spared, since {stranger_note(work.strangers)}")


def _summary(report: StatusReport, now: datetime) -> Iterator[str]:
    if report.rows[Section.DEBRIS]:
        kinds = Counter(
            _DEBRIS_NOUNS.get(row.kind, "report") for row in report.rows[Section.DEBRIS]
        )
        counted = ", ".join(count(number, noun) for noun, number in kinds.items())
        yield f"Old debris: {counted}; see omcd sweep"
    costs = [work.cost for work in report.working if work.cost and work.cost.tokens]
    if costs or any("cost_usd" in row.event for row in report.rows[Section.ATTENTION]):
        yield price_note(any(cost.is_estimated for cost in costs))
    if report.hold_until:
        yield f"The clock jumped, so no silence is judged for {span(report.hold_until - now)}."
    record, live = report.daemon, sum(work.doing is not None for work in report.working)
    state = f"; OMC keeps state in {count(report.projects, 'project')}" if report.projects else ""
    yield f"{count(live, 'open session')}{state}."
    if record.is_running:
        dry = " as a dry run" if record.dry_run else ""
        swept = f"; last sweep {span(now - record.last_sweep)} ago" if record.last_sweep else ""
        yield f"The daemon is running{dry} (pid {record.pid}){swept}."
    if not report.open_findings and not report.failures:
        yield "No open findings."
