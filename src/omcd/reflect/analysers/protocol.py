"""What the rules analyser needs of each detector."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol

from omcd.reflect.findings.finding import Details, Finding, Patch
from omcd.reflect.ingest.ledger import Queued


class Match(NamedTuple):
    pattern: str
    quote: str
    details: Mapping[str, str] = MappingProxyType({})


class Description(NamedTuple):
    title: str
    weight: float
    patch: Patch | None = None
    is_over: str | None = None


class History(NamedTuple):
    """All that is known of a pattern, from tonight and before."""

    pattern: str
    details: Details
    sessions: int
    quotes: Sequence[str]
    stored: Finding | None

    def written_since(self, file: str) -> str | None:
        """Say why the finding is over, if the rule that was drafted is in `file` now."""
        stored = self.stored
        was_lacking = stored and stored.is_undecided and stored.items("offered") and stored.patch
        return f"{file} has the rule now" if was_lacking else None


class Detector(Protocol):
    @property
    def prefix(self) -> str | tuple[str, ...]:
        """How its patterns begin."""

    def matches_in(self, queued: Queued) -> Iterable[Match]: ...

    def describe(self, history: History) -> Description | None:
        """Describe a pattern as the repository stands now. None leaves it as it is stored."""
