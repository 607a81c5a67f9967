"""What passes between the rules analyser and its detectors.

A detector finds patterns in excerpts, and describes those that begin with its `prefix`.
Its `describe` words a pattern as the repository stands now, or returns None to leave it as stored.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from omcd.reflect.findings.finding import Details, Finding, Patch


class Match(NamedTuple):
    pattern: str
    quote: str
    details: Mapping[str, str] = MappingProxyType({})
    call: str = ""  # The call that failed, if `quote` is its error.


class Description(NamedTuple):
    title: str
    weight: float
    patch: Patch | None = None
    resolution: str | None = None


class History(NamedTuple):
    """All that is known of a pattern, from this run and earlier ones."""

    pattern: str
    details: Details
    sessions: int
    quotes: Sequence[str]
    stored: Finding | None

    def stated_in(self, file: str, title: str, weight: float, remedy: str) -> Description:
        """Describe a pattern whose rule is in `file`. If omcd drafted that, the finding is over."""
        title += f", though {file} says so already; try {remedy} instead"
        stored = self.stored
        was_drafted = stored and stored.items("offered") and stored.patch
        if stored and was_drafted and stored.is_undecided and not stored.is_answered:
            return Description(title, weight, resolution=f"{file} has the rule now")
        return Description(title, weight)
