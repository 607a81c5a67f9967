"""The default analyser. It needs no model, no network and no key."""

import os
from collections import defaultdict
from collections.abc import Iterable

from omcd.config.settings import ReflectSettings
from omcd.reflect.analysers.corrections import Corrections, words_of
from omcd.reflect.analysers.drafting import Drafter
from omcd.reflect.analysers.missing import Missing, find_missing
from omcd.reflect.findings.finding import Sighting
from omcd.reflect.ingest.ledger import Queued, Signal
from omcd.reflect.repository import Repository
from omcd.wording import clip

_QUOTE_LENGTH = 300
_TITLE_LENGTH = 100
# How surely each kind points at a fix. A missing file is often only an agent's guess.
_WEIGHTS = {
    "correction": 0.8,
    "skill": 0.7,
    "agent": 0.7,
    "script": 0.7,
    "program": 0.6,
    "module": 0.6,
    "resource": 0.5,
    "folder": 0.4,
    "file": 0.4,
}
_WEIGHT_IF_INSTRUCTED = 1.0
_WEIGHT_IF_DOUBTFUL = 0.1
_SCRATCH_FOLDERS = ("/tmp/", "/var/folders/", "/private/", "/proc/")


def _one_line(text: str, length: int) -> str:
    return clip(" ".join(text.split()), length)


class RulesAnalyser:
    def __init__(
        self, repository: Repository, settings: ReflectSettings, known_patterns: Iterable[str]
    ) -> None:
        self._repository = repository
        self._drafter = Drafter(repository, settings.instruction_files)
        self._corrections = Corrections(known_patterns, settings.correction_similarity)
        self._sightings: dict[str, Sighting] = {}
        self._asked_for: dict[tuple[str, str], set[str]] = defaultdict(set)

    def take(self, queued: Queued) -> None:
        signal = queued.signal
        if signal.kind == "failure":
            missing = find_missing(signal)
            sighting = self._sighting_of(missing, signal) if missing else None
            quote = f"{signal.tool} {clip(signal.target, 150)} -> {missing.line}" if missing else ""
        elif words := words_of(signal):
            pattern, quote = self._corrections.pattern_of(words), signal.text
            title = f'You keep saying: "{_one_line(signal.text, _TITLE_LENGTH)}"'
            sighting = self._sightings.setdefault(
                pattern, Sighting(pattern, title, _WEIGHTS["correction"])
            )
        else:
            return
        if sighting:
            quote = _one_line(quote, _QUOTE_LENGTH)
            sighting.add(queued.session, queued.session_began_at, queued.at, quote)

    def _sighting_of(self, missing: Missing, signal: Signal) -> Sighting | None:
        kind, name, _ = missing
        asked_for = name
        if kind in ("file", "folder"):
            path = os.path.normpath(os.path.join(signal.cwd, name))
            asked_for, name = self._repository.relative(path), os.path.basename(path)
            is_outside = os.path.isabs(asked_for) and not path.startswith(f"{signal.cwd}/")
            if is_outside and path.startswith(_SCRATCH_FOLDERS):
                return None
            if os.path.isabs(asked_for) and not is_outside:
                asked_for = os.path.relpath(path, signal.cwd)  # The history has been moved.
        self._asked_for[kind, name].add(asked_for)
        pattern = f"missing-{kind}:{name}"
        return self._sightings.setdefault(pattern, Sighting(pattern, "", _WEIGHTS[kind]))

    def sightings(self) -> list[Sighting]:
        for (kind, name), asked_for in self._asked_for.items():
            self._explain(self._sightings[f"missing-{kind}:{name}"], kind, name, asked_for)
        return list(self._sightings.values())

    def _explain(self, sighting: Sighting, kind: str, name: str, asked_for: set[str]) -> None:
        if mention := self._drafter.mention_of(kind, name, asked_for):
            better = f"; {mention.right} does" if mention.right else ""
            sighting.title = (
                f"{mention.file} names the {kind} {mention.wrong}, which does not exist{better}"
            )
            sighting.weight = _WEIGHT_IF_INSTRUCTED
            sighting.patch = self._drafter.patch_for(mention)
            return
        shown = next(iter(asked_for)) if len(asked_for) == 1 else name
        sighting.title = (
            f"Agents ask for the {kind} {clip(shown, _TITLE_LENGTH)}, which was not there"
        )
        if kind in ("file", "folder") and all(map(self._drafter.exists, asked_for)):
            sighting.weight = _WEIGHT_IF_DOUBTFUL  # It has been made since.
