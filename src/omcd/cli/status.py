"""`omcd status`: what needs you, and what is working."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated

import typer

from omcd.base.errors import Refusal
from omcd.base.wording import iso
from omcd.cli.options import AsJson, Projects, read_settings, resolve_named
from omcd.cli.output import console, print_json, show
from omcd.cli.progress import ProgressBar
from omcd.cli.views.rows import quota_records, render
from omcd.host.clock import wait_for
from omcd.host.reading import FileCache
from omcd.model.events import Section
from omcd.model.facts import Account
from omcd.observe.snapshot import Snapshot
from omcd.queries.activity import outcome_fields
from omcd.queries.rows import RowState, SessionRow
from omcd.queries.status import REFRESH, StatusReport, news_since_now
from omcd.store.seen import known_accounts


def status(
    projects: Projects = None,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the view up to date.")] = False,
    one_line: Annotated[bool, typer.Option("--short", help="One line, for a status bar.")] = False,
) -> None:
    named, settings = resolve_named(projects or ()), read_settings()
    cache = FileCache()

    def look(between_looks: Callable[[], None] = lambda: None) -> StatusReport:
        # The watch stores its place in each transcript, or every refresh would read them whole.
        report = StatusReport(named, Snapshot(settings, cache, may_write=watch), between_looks)
        cache.forget_unused()
        return report

    if one_line and (watch or as_json):
        raise Refusal("--short goes with neither --watch nor --json")
    if one_line:
        print(_short(look()))
    elif not watch:
        with ProgressBar("Looking", settings.progress_delay):
            report = look()
        _print(report, as_json)
    else:
        with suppress(KeyboardInterrupt):
            _watch(look, known_accounts(settings), as_json)


def _print(report: StatusReport, as_json: bool) -> None:
    if as_json:
        for record in _records(report):
            print_json(record)
    else:
        show(render(report))


def _watch(look: Callable[..., StatusReport], accounts: Sequence[Account], as_json: bool) -> None:
    if not as_json and console().is_terminal and sys.stdin.isatty():
        from omcd.cli.views.watch import Watch

        Watch(look, accounts).run()
        return
    while True:
        has_news = news_since_now(accounts)
        _print(look(), as_json)
        wait_for(has_news, REFRESH)


def _short(report: StatusReport) -> str:
    if not report.daemon.is_running:
        return f"no daemon · {report.short_status}"
    if report.daemon.fault(report.now):
        return f"daemon failing · {report.short_status}"
    return f"dry run · {report.short_status}" if report.daemon.dry_run else str(report.short_status)


_SECTIONS = {
    RowState.WORKING: "working",
    RowState.UNSEEN: "working",
    RowState.IDLE: "working",
    RowState.DOWN: "down",
    RowState.HIDDEN: "hidden",
    RowState.GONE: None,
}


def _session_fields(row: SessionRow) -> dict[str, object]:
    session = row.session
    return {
        "project": row.project,
        "session_id": row.id,
        "account": session.account and session.account.folder,
        "program": row.account.program,
        "name": session.name,
        "branch": session.branch,
        "phase": row.ctx and row.ctx.stage.phase,
        **row.words._asdict(),
        **outcome_fields(row.outcome),
        "stopped_at": session.stopped_at and iso(session.stopped_at),
        "ready": row.is_ready,
        "doing": row.doing,
        "liveness": row.liveness.value,
        "status": session.process and session.process.status_text,
        "modes": row.modes,
        "agents": row.agents,
        "spared_for": sorted({process.pid for process in row.unknown_processes}),
        "last_activity": row.last_activity and iso(row.last_activity),
        "tokens": row.cost and row.cost.tokens,
        "cost_usd": row.cost and round(row.cost.usd, 8),
        "recent_cost_usd": row.recent_cost and round(row.recent_cost.usd, 8),
        "estimated": row.cost and row.cost.is_estimated,
    }


def _records(report: StatusReport) -> Iterator[dict[str, object]]:
    for section in Section:
        for trouble in report.rows.in_section(section):
            is_muted = report.mutes.covers(trouble.session_id)
            yield {"section": section.value, **trouble.event, "muted": is_muted}
    for row in report.rows.sessions:
        if name := _SECTIONS[row.presence]:
            yield {"section": name, **_session_fields(row)}
    yield from quota_records(report.quotas)
    record = report.daemon
    yield {
        "section": "summary",
        "projects": report.projects,
        "daemon_running": record.is_running,
        "daemon_healthy": report.is_daemon_healthy,
        "daemon_pid": record.pid,
        "last_sweep": record.last_sweep and iso(record.last_sweep),
        "hold_until": report.hold_until and iso(report.hold_until),
        "open_findings": report.finding_count,
        "failures": report.failures,
    }
