"""Whether an applied patch has helped."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.base.wording import count
from omcd.reflect.findings.finding import Finding, Status

_WEEK = timedelta(weeks=1)
_DAY = timedelta(days=1)


class Rate(NamedTuple):
    sessions: int
    days: int

    @property
    def per_week(self) -> float:
        return round(self.sessions * _WEEK / (self.days * _DAY), 1)

    def __str__(self) -> str:
        return f"{self.per_week:g} ({count(self.sessions, 'session')} in {count(self.days, 'day')})"


class Effect(NamedTuple):
    before: Rate
    after: Rate

    def __str__(self) -> str:
        return f"sessions a week: {self.before} before, {self.after} after"

    def fields(self) -> dict[str, object]:
        return {
            when: {**rate._asdict(), "per_week": rate.per_week}
            for when, rate in self._asdict().items()
        }


def effect_of(finding: Finding, others: Iterable[Finding], now: datetime) -> Effect | None:
    """An applied finding's rates before and after. Those after are its regressions'."""
    first, applied = finding.time("first_seen"), finding.time("applied_at")
    if finding.status is not Status.APPLIED or not (first and applied):
        return None
    regression_of = {other.regression_of: other for other in others if other.regression_of}
    sessions, latest = set(), finding
    while later := regression_of.pop(latest.id, None):
        sessions.update(later.sessions)
        latest = later
    return Effect(
        Rate(len(finding.sessions), max(round((applied - first) / _DAY), 1)),
        Rate(len(sessions), max(round((now - applied) / _DAY), 1)),
    )
