"""`omcd status`: what needs you, and what is working."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from omcd.cli.app import GIVEN
from omcd.cli.options import AsJson, Projects, read_settings, resolve_named
from omcd.cli.output import console, print_json, show
from omcd.cli.quota import quota_records
from omcd.cli.status_view import render
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.host.clock import wait_for
from omcd.model.facts import Account
from omcd.observe.snapshot import Snapshot
from omcd.queries.status import REFRESH, StatusReport, news_since_now, take_status
from omcd.store.seen import known_accounts
from omcd.wording import iso


def status(
    projects: Projects = None,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the view up to date.")] = False,
    one_line: Annotated[bool, typer.Option("--short", help="One line, for a status bar.")] = False,
) -> None:
    named, settings = resolve_named(projects or ()), read_settings()
    cache = FileCache()

    def look(between_scopes: Callable[[], None] = lambda: None) -> StatusReport:
        # Without writing, each refresh would read every transcript from its start.
        report = take_status(named, Snapshot(settings, cache, may_write=watch), between_scopes)
        cache.forget_unused()
        return report

    if one_line and (watch or as_json):
        raise Refusal("--short goes with neither --watch nor --json")
    if one_line:
        print(_short(look()))
    elif watch and not as_json and console().is_terminal and sys.stdin.isatty():
        from omcd.cli.watch import Watch

        options = ["--config", str(GIVEN.config)] if GIVEN.config else []
        with suppress(KeyboardInterrupt):
            Watch(look, known_accounts(settings), options).run()
    elif watch:
        with suppress(KeyboardInterrupt):
            _keep_printing(look, known_accounts(settings), as_json)
    else:
        print_once(look(), as_json)


def print_once(report: StatusReport, as_json: bool) -> None:
    if as_json:
        for record in _records(report):
            print_json(record)
    else:
        show(render(report))


def _keep_printing(
    look: Callable[[], StatusReport], accounts: Sequence[Account], as_json: bool
) -> NoReturn:
    while True:
        has_news = news_since_now(accounts)
        print_once(look(), as_json)
        wait_for(has_news, REFRESH)


def _short(report: StatusReport) -> str:
    if not report.daemon.is_running:
        return f"no daemon · {report.glance}"
    if report.daemon.fault(report.now):
        return f"daemon failing · {report.glance}"
    return f"dry run · {report.glance}" if report.daemon.dry_run else str(report.glance)


def _records(report: StatusReport) -> Iterator[dict[str, object]]:
    for section, rows in report.rows.items():
        for row in rows:
            is_muted = report.mutes.covers(row.event.get("session_id"))
            yield {"section": section.value, **row.event, "muted": is_muted}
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
        "daemon_healthy": record.is_running and not record.fault(report.now),
        "daemon_pid": record.pid,
        "last_sweep": record.last_sweep and iso(record.last_sweep),
        "hold_until": report.hold_until and iso(report.hold_until),
        "open_findings": sum(map(len, report.open_findings.values())),
        "failures": report.failures,
    }
