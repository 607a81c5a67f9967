"""The report of one run: the same text in report.md and on the terminal."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any

from omcd.base.wording import count, printable
from omcd.reflect.analysers.claude import ModelPass
from omcd.reflect.findings.finding import Effect, Finding, best_first
from omcd.reflect.findings.merge import MergeOutcome
from omcd.reflect.ingest.scan import Coverage

_LISTED = 10
_HOW_TO_READ = (
    ": most of a team's own lessons take a model to find. To have one look, type /omcd-reflect in"
    " Claude Code (after omcd reflect skill install), or run omcd reflect run --analyser claude"
)
_SKIP_REASONS = {
    "unknown_format": "of an unknown format",
    "too_short": "too short",
    "noise": "not a person's",
    "analyser": "reflect's own",
}


@dataclass
class RunReport:
    project: str
    at: datetime
    window: timedelta
    coverage: Coverage = field(default_factory=Coverage)
    main_files: str = ""
    calls: int = 0
    errors: int = 0
    previous_rate: float | None = None
    open_findings: int = 0
    changes: dict[str, tuple[Finding, MergeOutcome]] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)  # Each once, in their order.
    model: ModelPass | None = None
    effects: list[tuple[Finding, Effect]] = field(default_factory=list)
    unread_sentences: int = 0
    requests: list[str] = field(default_factory=list)  # What a dry run would have sent to a model.

    @property
    def rate(self) -> float | None:
        return round(100 * self.errors / self.calls, 1) if self.calls else None

    def with_outcome(self, outcome: MergeOutcome) -> list[Finding]:
        return best_first(finding for finding, own in self.changes.values() if own is outcome)

    def counts(self) -> dict[str, Any]:
        counted = (outcome for outcome in MergeOutcome if outcome is not MergeOutcome.REVISED)
        return {
            "sessions_read": self.coverage.read,
            "sessions_unchanged": self.coverage.unchanged,
            "sessions_skipped": dict(self.coverage.skipped),
            "bad_lines": self.coverage.bad_lines,
            "unreadable_files": len(self.coverage.unreadable),
            **{outcome.value: len(self.with_outcome(outcome)) for outcome in counted},
            "unread_sentences": self.unread_sentences,
            "open": self.open_findings,
            "tool_calls": self.calls,
            "tool_errors": self.errors,
            "error_rate": self.rate,
            "previous_error_rate": self.previous_rate,
            "model": asdict(self.model) if self.model else None,
        }

    def summary(self) -> str:
        changes = (MergeOutcome.NEW, MergeOutcome.FOLDED, MergeOutcome.REGRESSED)
        tally = ", ".join(f"{len(self.with_outcome(outcome))} {outcome}" for outcome in changes)
        read, not_read = count(self.coverage.read, "session"), len(self.coverage.not_read)
        read += f", and could not read {count(not_read, 'file')}" if not_read else ""
        return f"read {read}: {tally}; {self.open_findings} open"

    def lines(self, *, with_advice: bool = True) -> list[str]:
        """`with_advice` adds the commands that a person may want next."""
        return list(map(printable, [*self._lines(), "", *self._closing(with_advice)]))

    def _lines(self) -> Iterator[str]:
        coverage = self.coverage
        yield f"# Reflect: {self.project}, {self.at.astimezone():%Y-%m-%d %H:%M}"
        yield ""
        skipped = ", ".join(f"{n:,} {_SKIP_REASONS[why]}" for why, n in coverage.skipped.items())
        yield (
            f"- Sessions: {coverage.read:,} read, {coverage.unchanged:,} with nothing new,"
            f" {coverage.skipped.total():,} skipped{f' ({skipped})' if skipped else ''}"
        )
        if coverage.bad_lines:
            yield f"- Bad lines skipped: {coverage.bad_lines:,}"
        yield from (f"- Not read: {problem}" for problem in coverage.not_read[:_LISTED])
        if more := coverage.not_read[_LISTED:]:
            yield f"- Not read: {len(more):,} more"
        yield from (f"- Warning: {warning}" for warning in self.warnings)
        yield f"- Main instruction file: {self.main_files}"
        days = count(self.window.days or 1, "day")
        yield f"- Errors per 100 tool calls over {days}: {self._trend()}"
        if self.model:
            yield f"- Model: {_describe(self.model)}"
        for outcome in map(MergeOutcome, ("regressed", "new", "folded", "closed")):
            if findings := self.with_outcome(outcome):
                yield from ("", f"## {outcome.capitalize()} ({len(findings)})", "")
                yield from (f"- {_headline(finding)}" for finding in findings[:_LISTED])
        if self.effects:
            yield from ("", "## Did it help?", "")
            yield from (f"- {f.id} {f.title}; {effect}" for f, effect in self.effects[-_LISTED:])

    def _trend(self) -> str:
        now = f"{self.rate} ({self.errors:,} of {self.calls:,})" if self.calls else "no calls"
        return now if self.previous_rate is None else f"{now} (previous {self.previous_rate})"

    def _closing(self, with_advice: bool) -> Iterator[str]:
        if self.open_findings:
            advice = " Next: omcd reflect review" if with_advice else ""
            yield f"{count(self.open_findings, 'open finding')}.{advice}"
        elif self.model and self.model.sessions_waiting:
            yield "The rules opened nothing, and the model's pass is not complete."
        else:
            yield "Nothing is open."
        if unread := self.unread_sentences:
            verb, advice = "is" if unread == 1 else "are", _HOW_TO_READ if with_advice else "."
            yield from ("", f"{count(unread, 'sentence')} that people typed {verb} unread{advice}")


def _headline(finding: Finding) -> str:
    notes = [count(len(finding.sessions), "session")]
    notes += ["has a patch"] if finding.patch else []
    notes += [f"regression of {finding.regression_of}"] if finding.regression_of else []
    return f"{finding.id} {finding.title} ({', '.join(notes)})"


def _describe(model: ModelPass) -> str:
    done = f"{count(model.batches, 'request')} answered, ${model.cost_usd:.2f}"
    if not model.sessions_waiting:
        return done
    cause = f"FAILED: {model.failure}" if model.failure else f"paused: {model.paused}"
    return f"{done}; {cause}; {count(model.sessions_waiting, 'session')} left in the queue"
