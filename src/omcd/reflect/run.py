"""One run of reflect for one repository: distil, analyse, merge, report."""

from array import array
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime, timedelta

from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.host.flock import Busy, flock
from omcd.host.values import as_record
from omcd.reflect.analysers.claude import ClaudeAnalyser
from omcd.reflect.analysers.rules import RulesAnalyser
from omcd.reflect.findings.decisions import LockedStore, lock_store
from omcd.reflect.findings.finding import Finding, Patch, Sighting, Status
from omcd.reflect.findings.merge import Outcome, merge
from omcd.reflect.findings.patches import check_patch
from omcd.reflect.findings.store import (
    REPORT_FILE,
    Findings,
    newest_by_pattern,
    read_state,
    update_state,
    write_file,
)
from omcd.reflect.ingest.distil import OnProgress, distil
from omcd.reflect.ingest.ledger import Ledger, open_ledger
from omcd.reflect.report import Report
from omcd.reflect.repository import Repository
from omcd.wording import iso


class Overlap(Refusal):
    """Another run is under way."""


def only_run(repository: Repository) -> AbstractContextManager[object]:
    """Take the lock that keeps two runs from overlapping. Reviewing goes on meanwhile."""
    stack = ExitStack()
    try:
        stack.enter_context(flock(repository.store_folder / "run.lock", wait_seconds=0))
    except Busy:
        raise Overlap(f"reflect is running for {repository.top} already") from None
    return stack


class Run:
    """A dry run does all that a real one does up to the model's turn, in memory."""

    def __init__(self, repository: Repository, settings: Settings, *, dry_run: bool) -> None:
        self._repository = repository
        self._settings = settings
        self._reflect = settings.reflect
        self._folder = repository.store_folder
        self._now = datetime.now(UTC)
        self._dry_run = dry_run
        self._changes: dict[str, tuple[Finding, Outcome]] = {}
        self._warnings: dict[str, None] = {}
        if dry_run:
            self._findings = Findings(self._folder)
            self._warnings = dict.fromkeys(self._findings.damage)
        else:
            with self._lock_store() as store:
                self._findings = store.findings
        self.requests: list[str] = []

    def perform(self, transcripts: str | None, on_progress: OnProgress) -> Report:
        reflect, model = self._reflect, None
        with open_ledger(self._folder, as_copy=self._dry_run) as ledger:
            coverage = distil(
                self._repository,
                ledger,
                reflect,
                self._now,
                folder=transcripts,
                on_progress=on_progress,
            )
            self._apply_rules(ledger)
            if reflect.analyser == "claude":
                analyser = ClaudeAnalyser(self._repository, self._settings, ledger, self._known)
                if not self._dry_run:
                    model = analyser.run(self._store)
                else:
                    self.requests = [request for _, request in analyser.requests()]
            if not (model and model.sessions_waiting):
                ledger.forget_digests(self._now - reflect.queue_retention)
                ledger.commit()
            first_day = (self._now - reflect.error_rate_window + timedelta(days=1)).date()
            calls, errors = ledger.tally_since(
                min(first_day, self._now.date()), reflect.min_messages
            )
        previous = as_record(read_state(self._folder).get("error_rate")).get("per_100")
        report = Report(
            project=self._repository.top,
            at=self._now,
            coverage=coverage,
            window=reflect.error_rate_window,
            calls=calls,
            errors=errors,
            previous_rate=previous if isinstance(previous, int | float) else None,
            open_findings=sum(finding.status is Status.OPEN for finding in self._findings),
            changes=self._changes,
            warnings=list(self._warnings),
            model=model,
        )
        if not self._dry_run:
            self._save(report)
        return report

    def _lock_store(self) -> AbstractContextManager[LockedStore]:
        return lock_store(self._repository, self._reflect, self._warnings.setdefault)

    def _known(self) -> dict[str, Finding]:
        return newest_by_pattern(self._findings)

    def _apply_rules(self, ledger: Ledger) -> None:
        analyser = RulesAnalyser(self._repository, self._reflect, self._known())
        taken = array("q")
        for queued in ledger.waiting("rules", self._reflect.min_messages):
            analyser.take(queued)
            taken.append(queued.id)
        # Findings first: merging twice after a crash changes nothing, but not merging would.
        if sightings := analyser.sightings():
            self._store(sightings)
        ledger.mark_analysed("rules", taken)
        ledger.forget_vanished()
        ledger.commit()

    def _store(self, sightings: Iterable[Sighting]) -> None:
        if self._dry_run:
            self._merge(sightings)
            return
        with self._lock_store() as store:
            self._findings = store.findings  # A reviewer may have decided something meanwhile.
            self._merge(sightings)
            self._findings.save()

    def _merge(self, sightings: Iterable[Sighting]) -> None:
        findings, newest = self._findings, self._known()
        for sighting in sightings:
            merged = merge(
                newest.get(sighting.pattern),
                sighting,
                new_id=findings.new_id(),
                now=self._now,
                min_sessions=self._reflect.min_sessions,
                passes_check=self._passes_check,
            )
            if merged:
                finding, outcome = merged
                findings.put(finding)
                if outcome is Outcome.FOLDED and finding.id in self._changes:
                    outcome = self._changes[finding.id][1]  # Still new, as far as this run goes.
                self._changes[finding.id] = finding, outcome

    def _passes_check(self, patch: Patch) -> bool:
        try:
            check_patch(self._repository, patch, self._reflect)
        except Refusal:
            return False
        return True

    def _save(self, report: Report) -> None:
        figure = {"per_100": report.rate, "errors": report.errors, "calls": report.calls}
        with self._lock_store():
            write_file(self._folder / REPORT_FILE, "\n".join([*report.lines(), ""]).encode())
            update_state(
                self._folder,
                last_run=iso(self._now),
                **({"error_rate": figure} if report.calls else {}),
            )
