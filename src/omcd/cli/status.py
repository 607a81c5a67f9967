"""`omcd status`: what needs you, and what is working."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Annotated, NoReturn

import typer
from rich.text import Text

from omcd.cli.options import AsJson, Config, Projects, new_app, settings_of
from omcd.cli.output import (
    LEVEL_STYLES,
    command_line,
    console,
    homely,
    line,
    print_json,
    show,
    wrapped,
)
from omcd.cli.quota import quota_lines, quota_records
from omcd.host.caching import FileCache
from omcd.model.events import AgentClosed, ModeExpired, Reason, Section, StatePruned, StateSecret
from omcd.model.facts import Account, Liveness, Probe
from omcd.observe.discovery import resolve_named
from omcd.observe.snapshot import Snapshot
from omcd.queries.activity import stranger_note
from omcd.queries.status import Row, Standing, StatusReport, take_status
from omcd.redact import redact
from omcd.sessions.claude.registry import registry_marks
from omcd.sessions.session import Session
from omcd.store.seen import known_accounts
from omcd.wording import PRICE_NOTE, clip, count, dollars, iso, listing, shell, short, span

app = new_app()


@app.command()
def status(
    context: typer.Context,
    projects: Projects = None,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the view up to date.")] = False,
    config: Config = None,
) -> None:
    """Show what needs you, and what is working."""
    named, settings = resolve_named(projects or ()), settings_of(context, config)
    cache = FileCache()

    def look() -> StatusReport:
        cache.forget_unused()
        # Otherwise each refresh would read every transcript from its start.
        return take_status(named, Snapshot(settings, cache, may_write=watch))

    if watch:
        with suppress(KeyboardInterrupt):
            keep_watching(look, known_accounts(settings), as_json)
    else:
        print_once(look(), as_json)


_REFRESH_SECONDS = 1
_POLL_SECONDS = 0.05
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


def print_once(report: StatusReport, as_json: bool) -> None:
    if as_json:
        for record in _records(report):
            print_json(record)
    else:
        show(render(report))


def keep_watching(
    look: Callable[[], StatusReport], accounts: Sequence[Account], as_json: bool
) -> NoReturn:
    from rich.console import Group
    from rich.live import Live

    while as_json or not console().is_terminal:
        marks = registry_marks(accounts)
        print_once(look(), as_json)
        _wait_for_news(accounts, marks)
    with Live(console=console(), screen=True, auto_refresh=False) as live:
        while True:
            marks = registry_marks(accounts)
            heading = line((f"omcd status at {time.strftime('%H:%M:%S')}; Ctrl-C ends this", "dim"))
            rows = [heading, Text(), *render(look())]
            for row in rows:
                row.no_wrap, row.overflow = False, "fold"
            live.update(Group(*rows), refresh=True)
            _wait_for_news(accounts, marks)


def _wait_for_news(accounts: Sequence[Account], before: object) -> None:
    """A prompt shows in the registry, which is cheap to ask often."""
    for _ in range(round(_REFRESH_SECONDS / _POLL_SECONDS)):
        time.sleep(_POLL_SECONDS)
        if registry_marks(accounts) != before:
            return


def render(report: StatusReport) -> Iterator[Text]:
    now = datetime.now(UTC)
    if report.rows[Section.ATTENTION]:
        yield line(("Needs you", "bold red"))
        spent = {w.session_id: _spent(w, report.window) for w in report.working if w.needs_person}
        yield from _trouble(report.rows[Section.ATTENTION], report, spent)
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
    rest = [work for work in report.working if not (work.needs_person or work.strangers)]
    for heading, style, works in (
        ("Working", "bold green", [work for work in rest if not work.is_idle]),
        ("Idle", "bold", [work for work in rest if work.is_idle]),
        ("Gone, with state left on", "bold", [w for w in report.down if not w.needs_person]),
    ):
        if works:
            yield from (Text(), line((heading, style)))
            yield from _work(works, now, report)
    if report.has_blind_spots:
        yield from (Text(), line(("Could not be seen", "bold yellow")))
        yield from _work([*report.hidden, *report.spared], now, report)
        yield from _trouble(report.rows[Section.UNREADABLE], report)
        yield from (text for failure in report.failures for text in wrapped(2, failure, hang=2))
    yield Text()
    yield from quota_lines(report.quotas, now, names_account=len(report.accounts) > 1)
    for summary in _summary(report, now):
        yield from wrapped(0, summary, hang=2)
    for project, findings in report.open_findings.items():
        yield from wrapped(
            0, f"{count(len(findings), 'open finding')} in {homely(project)}", hang=2
        )
        yield from command_line(2, shell("omcd", "reflect", "review", "--project", project))


def _account(folder: str | None, report: StatusReport) -> str:
    return f" · {homely(folder)}" if folder and len(report.accounts) > 1 else ""


def _trouble(
    rows: Sequence[Row], report: StatusReport, spent: Mapping[str | None, list[str]] | None = None
) -> Iterator[Text]:
    for _, event, detail in rows:
        project = f"  {homely(event['project'])}" if "project" in event else ""
        place = f"{project} ({event['branch']})" if "branch" in event else project
        place += _account(event.get("account"), report)
        place = " · ".join([place, *(spent or {}).get(event.get("session_id", ""), ())])
        yield from wrapped(
            2, (event["event"], LEVEL_STYLES[event["level"]]), (place, "dim"), hang=2
        )
        yield from wrapped(4, event["message"])
        if detail:
            yield from wrapped(4, (f"> {clip(redact(detail), _DETAIL_LENGTH)}", "dim"), hang=2)
        if "command" in event:
            yield from command_line(4, event["command"], event.get("project"))


def _work(works: Sequence[Standing], now: datetime, report: StatusReport) -> Iterator[Text]:
    def place(work: Standing) -> str:
        session = work.session
        account = _account(session.account.folder if session and session.account else None, report)
        return homely((session and session.project) or work.project or "") + account

    for project, sessions in groupby(sorted(works, key=place), key=place):
        yield from wrapped(2, (project, "dim"))
        for work in sessions:
            session = work.session or Session("(no session)")
            is_elsewhere = any(process.probe is Probe.FOREIGN for process in session.processes)
            absent = (
                "in a container or elsewhere" if is_elsewhere else _WITHOUT_PROCESS[work.liveness]
            )
            facts = [work.doing or absent]
            facts += [listing(work.modes)] if work.modes else []
            facts += _spent(work, report.window)
            if work.last_activity and not work.doing:
                facts.append(f"active {span(now - work.last_activity)} ago")
            about = ", ".join(filter(None, [session.name and short(session.id), session.branch]))
            title = (
                (session.name or short(session.id), "bold"),
                (f" ({about})" if about else "", "dim"),
            )
            yield from wrapped(4, *title, f"  {' · '.join(facts)}", hang=2)
            if work.strangers:
                yield from wrapped(6, f"spared, since {stranger_note(work.strangers)}")
            for agent in work.agents:
                last = agent.last_activity
                state = f"active {span(now - last)} ago" if last else "no usable time"
                if last and agent.pending_tool:
                    state = f"in {agent.pending_tool} for {span(now - last)}"
                yield from wrapped(6, f"{agent.type} {agent.id}", (f"  {state}", "dim"), hang=2)


def _spent(work: Standing, window: timedelta) -> list[str]:
    if not (work.cost and work.cost.tokens):
        return []
    recent = work.recent_cost.usd if work.recent_cost else 0
    rate = f", {dollars(recent)} in the last {span(window).removesuffix(' 0s')}" if recent else ""
    return [dollars(work.cost.usd, work.cost.is_estimated) + rate]


def _summary(report: StatusReport, now: datetime) -> Iterator[str]:
    if report.rows[Section.DEBRIS]:
        kinds = Counter(
            _DEBRIS_NOUNS.get(row.kind, "report") for row in report.rows[Section.DEBRIS]
        )
        counted = ", ".join(count(number, noun) for noun, number in kinds.items())
        yield f"Old debris: {counted}; see omcd sweep"
    costs = [work.cost for work in report.working if work.cost and work.cost.tokens]
    if costs or any("cost_usd" in row.event for row in report.rows[Section.ATTENTION]):
        guessed = "; ~ marks a guess at an unknown model's" * any(c.is_estimated for c in costs)
        yield f"{PRICE_NOTE}{guessed}."
    if report.hold_until:
        yield f"The clock jumped, so no silence is judged for {span(report.hold_until - now)}."
    record, projects = report.daemon, f"{count(report.projects, 'project')} with state"
    swept = f"; last sweep {span(now - record.last_sweep)} ago" if record.last_sweep else ""
    if record.is_running:
        dry = " as a dry run" if record.dry_run else ""
        yield f"{projects}. The daemon is running{dry} (pid {record.pid}){swept}."
    else:
        yield f"{projects}. The daemon is not running{swept}; see omcd service install"
    if not report.open_findings and not report.failures:
        yield "No open findings."


def _records(report: StatusReport) -> Iterator[dict[str, object]]:
    for section, rows in report.rows.items():
        yield from ({"section": section.value, **row.event} for row in rows)
    for name, works in (
        ("working", report.working),
        ("down", report.down),
        ("hidden", report.hidden),
    ):
        for work in works:
            session = work.session
            yield {
                "section": name,
                "project": work.project,
                "session_id": work.session_id,
                "account": session and session.account and session.account.folder,
                "name": session and session.name,
                "branch": session and session.branch,
                "phase": work.phase,
                **work.words._asdict(),
                "stopped_at": session and session.stopped_at and iso(session.stopped_at),
                "doing": work.doing,
                "tokens": work.cost and work.cost.tokens,
                "cost_usd": work.cost and round(work.cost.usd, 8),
                "recent_cost_usd": work.recent_cost and round(work.recent_cost.usd, 8),
                "estimated": work.cost and work.cost.is_estimated,
                "liveness": work.liveness.value,
                "status": work.status,
                "modes": work.modes,
                "agents": [agent.id for agent in work.agents],
                "spared_for": sorted({process.pid for process in work.strangers}),
                "last_activity": work.last_activity and iso(work.last_activity),
            }
    yield from quota_records(report.quotas)
    record = report.daemon
    yield {
        "section": "summary",
        "projects": report.projects,
        "daemon_running": record.is_running,
        "daemon_pid": record.pid,
        "last_sweep": record.last_sweep and iso(record.last_sweep),
        "hold_until": report.hold_until and iso(report.hold_until),
        "open_findings": sum(map(len, report.open_findings.values())),
        "failures": report.failures,
    }
