"""What passes between the rules analyser and its detectors.

A detector's `matches_in` finds patterns in an excerpt, and each pattern begins with its `prefix`.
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

    def resolution_by(self, file: str) -> str | None:
        """Say why the finding is over, if the rule that was drafted is in `file` now."""
        stored = self.stored
        if not stored or not stored.is_undecided or stored.is_answered:
            return None
        return f"{file} has the rule now" if stored.items("offered") and stored.patch else None
