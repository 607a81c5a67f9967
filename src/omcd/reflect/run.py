"""One run of reflect for one repository: read transcripts, analyse, merge findings, report."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial

from omcd.base.errors import Refusal
from omcd.base.wording import iso
from omcd.config.settings import Settings
from omcd.host.values import as_record, as_time
from omcd.host.writing import Busy, flock
from omcd.reflect.analysers.answers import Answer, Lessons
from omcd.reflect.analysers.claude import ClaudeAnalyser, ModelPass
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.migration import PATTERNS_FORMAT, migrated
from omcd.reflect.analysers.rules import RulesAnalyser
from omcd.reflect.findings.decisions import LockedStore, lock_store
from omcd.reflect.findings.finding import Candidate, Finding, Status, effect_of
from omcd.reflect.findings.location import RUN_LOCK, move_misplaced_store
from omcd.reflect.findings.merge import MergeOutcome, findings_to_forget, merge
from omcd.reflect.findings.patches import passes_check
from omcd.reflect.findings.store import (
    REPORT_FILE,
    Findings,
    newest_by_pattern,
    read_state,
    update_state,
    write_file,
)
from omcd.reflect.ingest.ledger import Item, Ledger, open_ledger
from omcd.reflect.ingest.pieces import SAID
from omcd.reflect.ingest.scan import OnProgress, Scan
from omcd.reflect.material import Material
from omcd.reflect.report import RunReport
from omcd.reflect.repository import Repository


class AlreadyRunning(Refusal):
    """Another run of reflect is under way for this repository."""


def lock_run(repository: Repository) -> AbstractContextManager[object]:
    """Take the lock that keeps two runs from overlapping. It does not block a reviewer."""
    stack = ExitStack()
    try:
        move_misplaced_store(repository)
        stack.enter_context(flock(repository.store_folder / RUN_LOCK, wait_seconds=0))
    except Busy:
        raise AlreadyRunning(f"reflect is running for {repository.top} already") from None
    return stack


class Run:
    """One run. A dry run works in memory, and stops short of asking the model."""

    def __init__(self, repository: Repository, settings: Settings, *, dry_run: bool) -> None:
        self._repository = repository
        self._settings = settings
        self._reflect = settings.reflect
        self._folder = repository.store_folder
        self._now = datetime.now(UTC)
        self._dry_run = dry_run
        self._changes: dict[str, tuple[Finding, MergeOutcome]] = {}
        self._warnings: dict[str, None] = {}
        if dry_run:
            self._findings = Findings(self._folder)
            self._warnings |= dict.fromkeys(self._findings.damage)
        else:
            with self._lock_store() as store:
                self._findings = store.findings
        if repository.has_tracked_store():
            problem = f"git tracks {repository.store_outside_git}, which quotes what people typed"
            self._warnings[f"{problem}; untrack it with git rm -r --cached to keep using it"] = None
        self._instructions = Instructions(repository, self._reflect.instruction_files)
        self.requests: list[str] = []

    def perform(self, transcripts: str | None, on_progress: OnProgress) -> RunReport:
        reflect = self._reflect
        with open_ledger(self._folder, as_copy=self._dry_run) as ledger:
            scan = Scan(ledger, self._now, on_progress)
            coverage = scan.read(self._repository, self._settings, transcripts)
            if read_state(self._folder).get("patterns") != PATTERNS_FORMAT:
                self._store(self._migrate)
            self._apply_rules(ledger)
            ledger.forget_vanished(reflect.min_messages)
            ledger.forget_sessions(self._now - reflect.watch_retention)
            ledger.commit()
            model = self._ask_model(ledger) if reflect.analyser == "claude" else None
            if not (model and model.sessions_waiting):
                ledger.forget_material(self._now - reflect.queue_retention)
                ledger.commit()
            unread = self._unread(ledger)
            first_day = (self._now - reflect.error_rate_window + timedelta(days=1)).date()
            first_day = min(first_day, self._now.date())
            calls, errors = ledger.tally_since(first_day, reflect.min_messages)
        previous = as_record(read_state(self._folder).get("error_rate")).get("per_100")
        effects = ((each, effect_of(each, self._findings, self._now)) for each in self._findings)
        report = RunReport(
            project=self._repository.top,
            at=self._now,
            coverage=coverage,
            main_files=self._instructions.main_files(coverage.sources),
            window=reflect.error_rate_window,
            calls=calls,
            errors=errors,
            previous_rate=previous if isinstance(previous, int | float) else None,
            open_findings=sum(finding.status is Status.OPEN for finding in self._findings),
            changes=self._changes,
            warnings=list(self._warnings),
            model=model,
            effects=[(finding, effect) for finding, effect in effects if effect],
            unread_sentences=unread,
        )
        if not self._dry_run:
            self._save(report)
        return report

    def _lock_store(self) -> AbstractContextManager[LockedStore]:
        return lock_store(self._repository, self._reflect, self._warnings.setdefault)

    def _known(self) -> dict[str, Finding]:
        return newest_by_pattern(self._findings)

    def _lessons(self, ledger: Ledger) -> Lessons:
        return Lessons(self._instructions, self._reflect, ledger, self._findings)

    def _apply_rules(self, ledger: Ledger) -> None:
        rules = RulesAnalyser(self._instructions, self._reflect, self._known())
        taken, candidates = rules.analyse(ledger.waiting(self._reflect.min_messages))

        def merge_all() -> None:
            self._merge(candidates)
            self._merge(self._lessons(ledger).seen_again())

        # Save the findings before dropping the excerpts: after a crash, merging twice is harmless.
        self._store(merge_all)
        ledger.forget_excerpts(taken)

    def _ask_model(self, ledger: Ledger) -> ModelPass | None:
        def take(answer: Answer, shown: Iterable[Item]) -> None:
            # At night nobody can correct the answer, so keep its good findings and drop the bad.
            candidates, faults = self._lessons(ledger).check(answer, shown)
            self._merge(candidates)
            self._warnings |= dict.fromkeys(f"dropped the model's {fault}" for fault in faults)

        claude = ClaudeAnalyser(self._repository, self._settings, ledger, self._dry_run)
        material = Material(ledger, self._reflect)
        for answer, shown in claude.answers(material, lambda: self._known().values()):
            self._store(partial(take, answer, shown))
        self.requests = claude.requests
        return None if self._dry_run else claude.outcome

    def _unread(self, ledger: Ledger) -> int:
        """The number of sentences that were added since a model last read the material."""
        looked = as_time(read_state(self._folder).get("answered_up_to"))
        items = Material(ledger, self._reflect, [SAID]).items
        return sum(not (item.is_sent or (looked and item.queued_at <= looked)) for item in items)

    def add(self, answer: Answer) -> list[tuple[Finding, MergeOutcome | None]]:
        """Store all of an answer, or raise Refusal. Return each finding, and what changed in it."""
        with open_ledger(self._folder, as_copy=True) as ledger, self._lock_store() as store:
            self._findings = store.findings
            shown = Material(ledger, self._reflect).items
            candidates, faults = self._lessons(ledger).check(answer, shown)
            if faults:
                raise Refusal(f"nothing was stored. {'. '.join(faults)}")
            self._merge(candidates)
            self._findings.save()
            if newest := ledger.last_queued_at():
                update_state(self._folder, answered_up_to=newest.isoformat())
        newest_of = self._known()
        found = (newest_of[pattern] for pattern in dict.fromkeys(c.pattern for c in candidates))
        return [self._changes.get(finding.id, (finding, None)) for finding in found]

    def _store(self, change: Callable[[], None]) -> None:
        if self._dry_run:
            change()
            return
        with self._lock_store() as store:
            self._findings = store.findings  # A reviewer may have decided something meanwhile.
            change()
            self._findings.save()

    def _migrate(self) -> None:
        rules = RulesAnalyser(self._instructions, self._reflect, self._known())
        for finding in migrated(self._findings, rules, self._now):
            self._findings.put(finding)

    def _merge(self, candidates: Iterable[Candidate]) -> None:
        findings, newest = self._findings, self._known()
        for candidate in candidates:
            merged = merge(
                newest.get(candidate.pattern),
                candidate,
                new_id=findings.new_id(),
                now=self._now,
                min_sessions=self._reflect.min_sessions,
                passes_check=partial(passes_check, self._repository, settings=self._reflect),
            )
            if merged:
                finding, outcome = merged
                findings.put(finding)
                is_update = outcome in (MergeOutcome.FOLDED, MergeOutcome.REVISED)
                if is_update and finding.id in self._changes:
                    _, outcome = self._changes[finding.id]  # It stays new if this run opened it.
                self._changes[finding.id] = finding, outcome
        oldest = self._now - self._reflect.watch_retention
        for finding in findings_to_forget(findings, oldest, self._reflect.max_watched):
            findings.drop(finding)

    def _save(self, report: RunReport) -> None:
        figure = {"per_100": report.rate, "errors": report.errors, "calls": report.calls}
        with self._lock_store():
            write_file(self._folder / REPORT_FILE, "\n".join([*report.lines(), ""]).encode())
            update_state(
                self._folder,
                last_run=iso(self._now),
                patterns=PATTERNS_FORMAT,
                habits=None,  # Drop this key, which earlier releases wrote.
                **({"error_rate": figure} if report.calls else {}),
            )
