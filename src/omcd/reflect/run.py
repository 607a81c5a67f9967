"""One run of reflect for one repository: read transcripts, analyse, merge findings, report."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from omcd.base.errors import Refusal
from omcd.base.wording import iso
from omcd.config.settings import Settings
from omcd.host.values import as_record, as_time
from omcd.reflect.analysers.answers import Answer, Lessons
from omcd.reflect.analysers.claude import ClaudeAnalyser
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.migration import PATTERNS_FORMAT, migrated
from omcd.reflect.analysers.prompt import requests_for
from omcd.reflect.analysers.rules import RulesAnalyser
from omcd.reflect.findings.decisions import lock_store
from omcd.reflect.findings.finding import Candidate, Finding, Status, effect_of
from omcd.reflect.findings.merge import MergeOutcome, findings_to_forget, merge
from omcd.reflect.findings.patches import check_patch
from omcd.reflect.findings.store import (
    REPORT_FILE,
    Findings,
    newest_by_pattern,
    read_state,
    update_state,
    write_file,
)
from omcd.reflect.ingest.ledger import Ledger, open_ledger
from omcd.reflect.ingest.pieces import SAID
from omcd.reflect.ingest.scan import OnProgress, Scan
from omcd.reflect.material import Material
from omcd.reflect.report import RunReport
from omcd.reflect.repository import Repository


class Run:
    """One run. A dry run works in memory, and stops short of asking the model."""

    def __init__(self, repository: Repository, settings: Settings, *, dry_run: bool) -> None:
        self._repository = repository
        self._settings = settings
        self._reflect = settings.reflect
        self._folder = repository.store_folder
        self._now = datetime.now(UTC)
        self._dry_run = dry_run
        self._report = RunReport(repository.top, self._now, self._reflect.error_rate_window)
        self._warn = self._report.warnings.setdefault
        self._lock_store = partial(lock_store, repository, self._reflect, self._warn)
        if dry_run:
            self._findings = Findings(self._folder)
            self._report.warnings |= dict.fromkeys(self._findings.damage)
        else:
            with self._lock_store() as store:
                self._findings = store.findings
        if repository.has_tracked_store():
            problem = f"git tracks {repository.store_outside_git}, which quotes what people typed"
            self._warn(f"{problem}; untrack it with git rm -r --cached to keep using it")
        self._instructions = Instructions(repository, self._reflect.instruction_files)

    def perform(self, transcripts: str | None, on_progress: OnProgress) -> RunReport:
        reflect, report = self._reflect, self._report
        with open_ledger(self._folder, reflect, as_copy=self._dry_run) as ledger:
            scan = Scan(ledger, self._now, on_progress)
            report.coverage = scan.read(self._repository, self._settings, transcripts)
            if read_state(self._folder).get("patterns") != PATTERNS_FORMAT:
                with self._changing_findings():
                    for finding in migrated(self._findings, self._rules(), self._now):
                        self._findings.put(finding)
            self._apply_rules(ledger)
            ledger.forget_vanished()
            ledger.forget_sessions(self._now - reflect.watch_retention)
            ledger.commit()
            if reflect.analyser == "claude":
                self._ask_model(ledger)
            if not (report.model and report.model.sessions_waiting):
                ledger.forget_material(self._now - reflect.queue_retention)
                ledger.commit()
            self._fill_in_report(ledger)
        if not self._dry_run:
            self._save_report()
        return report

    def _rules(self) -> RulesAnalyser:
        return RulesAnalyser(self._instructions, self._reflect, self._known())

    def _known(self) -> dict[str, Finding]:
        return newest_by_pattern(self._findings)

    def _lessons(self, ledger: Ledger) -> Lessons:
        return Lessons(self._instructions, self._reflect, ledger, self._findings)

    def _apply_rules(self, ledger: Ledger) -> None:
        candidates = self._rules().analyse(ledger.waiting())
        # Save the findings before dropping the excerpts: after a crash, merging twice is harmless.
        with self._changing_findings():
            self._merge(candidates)
            self._merge(self._lessons(ledger).seen_again())
        ledger.forget_waiting()

    def _ask_model(self, ledger: Ledger) -> None:
        material = Material(ledger, self._reflect)
        texts = self._instructions.own_texts
        requests = requests_for(material, texts, lambda: self._known().values(), self._reflect)
        if self._dry_run:
            self._report.requests = [request for request, _ in requests]
            return
        claude = ClaudeAnalyser(self._repository, self._settings, ledger)
        for answer, shown in claude.answers(material, requests):
            # At night nobody can correct the answer, so keep its good findings and drop the bad.
            with self._changing_findings():
                candidates, faults = self._lessons(ledger).check(answer, shown)
                self._merge(candidates)
            for fault in faults:
                self._warn(f"dropped the model's {fault}")
        self._report.model = claude.outcome

    def add(self, answer: Answer) -> list[tuple[Finding, MergeOutcome | None]]:
        """Store all of an answer, or raise Refusal. Return each finding, and what changed in it."""
        with (
            open_ledger(self._folder, self._reflect, as_copy=True) as ledger,
            self._lock_store() as store,
        ):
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
        return [self._report.changes.get(finding.id, (finding, None)) for finding in found]

    @contextmanager
    def _changing_findings(self) -> Iterator[None]:
        if self._dry_run:
            yield
            return
        with self._lock_store() as store:
            self._findings = store.findings  # A reviewer may have decided something meanwhile.
            yield
            self._findings.save()

    def _merge(self, candidates: Iterable[Candidate]) -> None:
        findings, newest = self._findings, self._known()
        changes = self._report.changes
        for candidate in candidates:
            if candidate.patch:
                try:
                    check_patch(self._repository, candidate.patch, self._reflect)
                except Refusal:
                    candidate.patch = None
            old = newest.get(candidate.pattern)
            merged = merge(old, candidate, findings.new_id(), self._now, self._reflect.min_sessions)
            if merged:
                finding, outcome = merged
                findings.put(finding)
                is_update = outcome in (MergeOutcome.FOLDED, MergeOutcome.REVISED)
                if is_update and finding.id in changes:
                    _, outcome = changes[finding.id]  # It stays new if this run opened it.
                changes[finding.id] = finding, outcome
        oldest = self._now - self._reflect.watch_retention
        for finding in findings_to_forget(findings, oldest, self._reflect.max_watched):
            findings.drop(finding)

    def _fill_in_report(self, ledger: Ledger) -> None:
        report, state = self._report, read_state(self._folder)
        report.main_files = self._instructions.main_files(report.coverage.sources)
        first_day = (self._now - report.window + timedelta(days=1)).date()
        report.calls, report.errors = ledger.tally_since(min(first_day, self._now.date()))
        previous = as_record(state.get("error_rate")).get("per_100")
        report.previous_rate = previous if isinstance(previous, int | float) else None
        report.open_findings = sum(finding.status is Status.OPEN for finding in self._findings)
        effects = ((each, effect_of(each, self._findings, self._now)) for each in self._findings)
        report.effects = [(finding, effect) for finding, effect in effects if effect]

        # Count the sentences that were added since a model last read the material.
        looked = as_time(state.get("answered_up_to"))
        items = Material(ledger, self._reflect, [SAID]).items
        unsent = (item for item in items if not item.is_sent)
        report.unread_sentences = sum(not looked or item.queued_at > looked for item in unsent)

    def _save_report(self) -> None:
        report = self._report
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
