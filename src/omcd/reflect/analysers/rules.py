"""The default analyser. It needs no model, no network and no key."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from omcd.base.wording import clip, one_line
from omcd.config.settings import ReflectSettings
from omcd.reflect.analysers.absent import AbsentThings
from omcd.reflect.analysers.corrections import Corrections
from omcd.reflect.analysers.habits import are_alike
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.protocol import Analysis, Clue, Detector, History
from omcd.reflect.analysers.refused import RefusedCommands
from omcd.reflect.analysers.requests import Requests
from omcd.reflect.analysers.tree import Tree
from omcd.reflect.findings.finding import Finding, Patch, Sighting, Status
from omcd.reflect.ingest.ledger import Queue, Queued
from omcd.reflect.repository import Repository

_QUOTE_LENGTH = 300
_DETAILS_KEPT = 30


class RulesAnalyser:
    queue: Queue = "rules"

    def __init__(
        self, repository: Repository, settings: ReflectSettings, known: Mapping[str, Finding]
    ) -> None:
        self._known = known
        self._max_watched = settings.max_watched
        self.tree = Tree(repository)
        self.instructions = Instructions(repository, settings.instruction_files)
        self.requests = Requests(self.instructions, settings.requests, known.values())
        self._corrections = Corrections(self.instructions, known, settings.correction_similarity)
        self._absent = AbsentThings(self.instructions, self.tree, known)
        self._refused = RefusedCommands(self.instructions, self.tree)
        self._sightings: dict[str, Sighting] = {}

    def analyse(self, waiting: Callable[[], Iterator[Queued]]) -> Iterator[Analysis]:
        taken = array("q")
        for queued in waiting():
            taken.append(queued.id)
            for clue in self._clues(queued):
                self._take(clue, queued)
        self._drop_excess()
        # What is open is looked at afresh each time: someone may have fixed it by hand.
        for finding in self._known.values():
            if finding.status is Status.OPEN:
                self._sighting(finding.pattern)
        yield Analysis(taken, list(filter(self._describe, self._sightings.values())))

    def patch_for(self, finding: Finding) -> Patch | None:
        sighting = Sighting(finding.pattern, "", 0, details=finding.details)
        self._describe(sighting)
        return sighting.patch

    def _clues(self, queued: Queued) -> Iterable[Clue]:
        signal = queued.signal
        if signal.kind not in ("failure", "refusal"):
            return list(self.requests.notice(queued)) or self._corrections.notice(queued)
        is_cure = signal.refusal and signal.refusal[0] in ("step", "option")
        if is_cure and self._clues(
            queued._replace(signal=replace(signal, kind="failure", refusal=None))
        ):
            return ()  # One fault is one finding, so the cure of a missing thing is no second one.
        return [*self._refused.notice(queued), *self._absent.notice(queued)]

    def _sighting(self, pattern: str) -> Sighting:
        if pattern not in self._sightings:
            stored = self._known.get(pattern)
            self._sightings[pattern] = Sighting(
                pattern, "", 0, details=stored.details if stored else {}
            )
        return self._sightings[pattern]

    def _take(self, clue: Clue, queued: Queued) -> None:
        sighting = self._sighting(clue.pattern)
        quote = clip(one_line(clue.quote), _QUOTE_LENGTH)
        sighting.add(queued.session, queued.session_began_at, queued.at, quote)
        assert sighting.details is not None
        for key, value in {"sources": queued.signal.source or "claude", **clue.details}.items():
            values = sighting.details.setdefault(key, [])
            if value not in values and len(values) < _DETAILS_KEPT:
                values.append(value)

    def _drop_excess(self) -> None:
        """Drop the new one-offs that would be stored only to be forgotten."""
        sightings = self._sightings.values()
        once = [s for s in sightings if len(s.occurrences) == 1 and s.pattern not in self._known]
        once.sort(key=lambda sighting: max(o.last for o in sighting.occurrences.values()))
        for sighting in once[: -self._max_watched]:
            del self._sightings[sighting.pattern]

    def _describe(self, sighting: Sighting) -> bool:
        """Fill in a sighting's title and patch, and say whether it is to be stored."""
        stored = self._known.get(sighting.pattern)
        ongoing = stored if stored and stored.is_undecided else None
        quotes = [occurrence.quote for occurrence in sighting.occurrences.values()]
        history = History(
            pattern=sighting.pattern,
            details=sighting.details or {},
            sessions=len({*sighting.occurrences, *(stored.sessions if stored else ())}),
            quotes=[*map(str, ongoing.items("evidence") if ongoing else ()), *quotes],
            stored=stored,
        )
        detectors: list[Detector] = [self._refused, self._absent, self.requests, self._corrections]
        detector = next((d for d in detectors if sighting.pattern.startswith(d.prefix)), None)
        if description := detector and detector.describe(history):
            sighting.title, sighting.weight, sighting.patch, sighting.is_over = description
            sighting.is_doubtful = detector is self.requests and not are_alike(history.quotes)
        elif ongoing and ongoing.patch and not ongoing.has_draft and self._is_made(ongoing.patch):
            sighting.is_over = f"{ongoing.patch.file} has the rule now"  # A model drafted it.
        return bool(description or sighting.is_over)

    def _is_made(self, patch: Patch) -> bool:
        new, text = patch.new_text.strip(), self.instructions.texts.get(patch.file, "")
        return new not in patch.old_text and new in text
