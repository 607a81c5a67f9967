"""Looking at every scope and running its rules, for commands that change nothing."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from omcd.base.errors import Failure, explain
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, list_names, signature, status_of
from omcd.model.facts import Account, Quota
from omcd.model.memory import Memory
from omcd.model.subjects import Scope
from omcd.observe.discovery import Discovery, may_have_state
from omcd.observe.look import in_groups, look
from omcd.observe.snapshot import Snapshot
from omcd.queries.rows import Rows, RowState, SessionRow, rows_of
from omcd.reflect.findings.finding import Finding, Status
from omcd.reflect.findings.store import Findings
from omcd.reflect.repository import Repository, with_stores
from omcd.rules.context import ProjectContext
from omcd.rules.decide import ScopeResult, decide_together
from omcd.store.daemon_record import DaemonRecord, read_daemon_record
from omcd.store.database import explain_store_error, open_database
from omcd.store.diagnostics import log_unexpected
from omcd.store.incidents import Mutes, current_mutes
from omcd.store.memory import recall
from omcd.store.short_status import ShortStatus

REFRESH = timedelta(seconds=1)


@dataclass
class Survey:
    results: list[ScopeResult] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def note(self, error: Exception, scope: Scope, what: str = "") -> None:
        log_unexpected(error, f"looking at {scope}")
        self.failures.append(f"{scope}: {what}{explain(error)}")

    @property
    def rows(self) -> Rows:
        return Rows.joined(rows_of(each, each.ctx.memory.incidents) for each in self.results)

    @property
    def projects(self) -> list[ProjectContext]:
        return [ctx for ctx, _ in self.results if isinstance(ctx, ProjectContext)]


def survey(
    snapshot: Snapshot,
    scopes: Iterable[Scope],
    between_looks: Callable[[], None] = lambda: None,
    asked_about: str | None = None,
) -> Survey:
    """Look and decide. No session whose id begins with `asked_about` is passed over."""
    found, groups = Survey(), in_groups(snapshot, scopes)
    try:
        with open_database(read_only=True) as database:
            stored = {s: recall(database, s) for g in groups for s in (*g.projects, *g.scopes)}
    except sqlite3.Error as error:
        stored = {}
        found.failures.append(explain_store_error(error))

    def recall_stored(scope: Scope) -> Memory:
        memory = stored.get(scope) or Memory()
        if asked_about is None:
            return memory
        others = {k: v for k, v in memory.inactive.items() if not k.startswith(asked_about)}
        return replace(memory, inactive=others)

    for group in groups:
        between_looks()
        seen = look(snapshot, group, recall_stored)
        for scope, cause in seen.errors.items():
            found.note(cause, scope)
        for result in decide_together(seen.found.values(), snapshot.settings, snapshot.now):
            if result.ctx.scope in group.scopes:
                found.results.append(result)
                for rule, _, cause in result.decision.failures:
                    found.note(cause, result.ctx.scope, f"the rule for {rule} failed: ")
    return found


@dataclass
class StatusReport:
    rows: Rows
    contexts: list[ProjectContext]
    failures: list[str]
    daemon: DaemonRecord
    accounts: Sequence[Account]
    quotas: Sequence[Quota]
    mutes: Mutes
    now: datetime
    hold_until: datetime | None
    short_status: ShortStatus
    open_findings: dict[str, list[Finding]] = field(default_factory=dict)

    @property
    def projects(self) -> int:
        return sum(may_have_state(ctx.project.location) for ctx in self.contexts)

    @cached_property
    def shown(self) -> list[SessionRow]:
        return [row for row in self.rows.sessions if row.state is not RowState.GONE]

    @cached_property
    def programs(self) -> set[str]:
        """The programs of the sessions that are shown."""
        return {row.ctx.account.program for row in self.shown if row.ctx}

    @cached_property
    def longest_label(self) -> int:
        return max((len(row.label) for row in self.shown), default=0)

    @property
    def is_daemon_healthy(self) -> bool:
        return self.daemon.is_running and not self.daemon.fault(self.now)

    @property
    def finding_count(self) -> int:
        return sum(map(len, self.open_findings.values()))


def take_status(
    named: Sequence[str], snapshot: Snapshot, between_looks: Callable[[], None] = lambda: None
) -> StatusReport:
    discovery, now = Discovery(named, snapshot), snapshot.now
    found = survey(snapshot, discovery.scopes(), between_looks)
    rows = found.rows
    daemon, counts = read_daemon_record(), rows.short_status
    if fault := daemon.fault(now):
        found.failures.append(f"the daemon {fault.cause}; {fault.fix}")
    holds = (ctx.memory.hold_until for ctx, _ in found.results)
    report = StatusReport(
        rows=rows,
        contexts=found.projects,
        failures=found.failures,
        daemon=daemon,
        accounts=snapshot.accounts,
        quotas=snapshot.quotas,
        mutes=current_mutes(now),
        now=now,
        hold_until=next((until for until in holds if until and until > now), None),
        short_status=counts._replace(unseen=counts.unseen + len(found.failures)),
    )
    folders = discovery.reflected_folders()
    _count_findings(report, with_stores(folders, snapshot.places.roots.checkout_of))
    return report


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


def _registry_marks(accounts: Iterable[Account]) -> list[object]:
    """A value that differs whenever a registry entry has come, gone or changed."""
    marks: list[object] = []
    for folder in filter(None, (account.registry for account in accounts)):
        with suppress(Unreadable):
            names = () if silent_mount(folder) else list_names(folder)
            marks += ((s := status_of(f"{folder}/{name}")) and signature(s) for name in names)
    return marks


def news_since_now(accounts: Sequence[Account]) -> Callable[[], bool]:
    """Return a cheap test of whether the registry, where prompts show, has changed."""
    before = _registry_marks(accounts)
    return lambda: _registry_marks(accounts) != before
