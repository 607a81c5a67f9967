"""Looking at every scope and running its rules, for commands that change nothing."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property

from omcd.base.errors import Failure, explain
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable, list_names, signature, status_of
from omcd.model.facts import Account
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
from omcd.store.daemon_record import read_daemon_record
from omcd.store.database import explain_store_error, open_database
from omcd.store.diagnostics import log_unexpected
from omcd.store.incidents import current_mutes
from omcd.store.memory import recall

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


class StatusReport:
    """One look at every scope, with all else that `status` shows."""

    def __init__(
        self,
        named: Sequence[str],
        snapshot: Snapshot,
        between_looks: Callable[[], None] = lambda: None,
    ) -> None:
        discovery = Discovery(named, snapshot)
        found = survey(snapshot, discovery.scopes(), between_looks)
        self.now = snapshot.now
        self.rows = found.rows
        self.contexts = found.projects
        self.failures = found.failures
        self.accounts = snapshot.accounts
        self.quotas = snapshot.quotas
        self.mutes = current_mutes(self.now)
        self.daemon = read_daemon_record()
        if fault := self.daemon.fault(self.now):
            self.failures.append(f"the daemon {fault.cause}; {fault.fix}")
        self.is_daemon_healthy = self.daemon.is_running and not fault
        holds = (ctx.memory.hold_until for ctx, _ in found.results)
        self.hold_until = next((until for until in holds if until and until > self.now), None)
        counts = self.rows.short_status
        self.short_status = counts._replace(unseen=counts.unseen + len(self.failures))
        self.open_findings: dict[str, list[Finding]] = {}
        folders = discovery.reflected_folders()
        for repository in with_stores(folders, snapshot.places.roots.checkout_of):
            self._read_findings(repository)

    def _read_findings(self, repository: Repository) -> None:
        try:
            findings = Findings(repository.store_folder)
        except Failure as failure:
            self.failures.append(str(failure))
            return
        self.failures += findings.damage
        if found := [finding for finding in findings if finding.status is Status.OPEN]:
            self.open_findings[repository.top] = found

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
    def finding_count(self) -> int:
        return sum(map(len, self.open_findings.values()))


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
