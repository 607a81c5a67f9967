"""What a run needs of an analyser, and what the rules analyser needs of each detector."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol

from omcd.reflect.findings.finding import Details, Finding, Patch, Sighting
from omcd.reflect.ingest.ledger import Queue, Queued


class Analysis(NamedTuple):
    taken: Sequence[int]  # The signals that leave the queue once the sightings are stored.
    sightings: Sequence[Sighting]


class Analyser(Protocol):
    queue: Queue

    def analyse(self, waiting: Callable[[], Iterator[Queued]]) -> Iterator[Analysis]:
        """Each is stored before the next is asked for, so an interruption loses nothing."""


class Clue(NamedTuple):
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
        """For a rule that is there now. The rules draft one only while it is lacking."""
        stored = self.stored
        was_lacking = stored and stored.is_undecided and stored.items("offered") and stored.patch
        return f"{file} has the rule now" if was_lacking else None


class Detector(Protocol):
    @property
    def prefix(self) -> str | tuple[str, ...]:
        """That of its patterns."""

    def notice(self, queued: Queued) -> Iterable[Clue]: ...

    def describe(self, history: History) -> Description | None:
        """As the repository stands now. None leaves a stored finding as it is."""
