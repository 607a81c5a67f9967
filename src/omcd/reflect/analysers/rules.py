"""The default analyser. It needs no model, no network and no key."""

from collections.abc import Iterable, Mapping, Sequence

from omcd.config.settings import ReflectSettings
from omcd.reflect.analysers.corrections import Corrections
from omcd.reflect.analysers.detection import History, Match
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.missing_things import MissingThings
from omcd.reflect.analysers.refused_commands import RefusedCommands
from omcd.reflect.analysers.requests import Requests, are_alike
from omcd.reflect.analysers.tree import Tree
from omcd.reflect.findings.finding import LESSONS, Candidate, Finding, Patch, Status
from omcd.reflect.ingest.ledger import Queued
from omcd.reflect.quoting import quote_of, with_tilde

_DETAILS_KEPT = 30


class RulesAnalyser:
    def __init__(
        self, instructions: Instructions, settings: ReflectSettings, known: Mapping[str, Finding]
    ) -> None:
        self._known = known
        self._max_watched = settings.max_watched
        self.tree = Tree(instructions.repository)
        self._instructions = instructions
        self.requests = Requests(instructions, settings.requests, known.values())
        self._corrections = Corrections(instructions, known, settings.correction_similarity)
        self._missing = MissingThings(instructions, self.tree, known)
        self._refused = RefusedCommands(instructions, self.tree)
        self._candidates: dict[str, Candidate] = {}

    def analyse(self, waiting: Iterable[Queued]) -> list[Candidate]:
        for queued in waiting:
            for match in filter(None, self._matches(queued)):
                self._take(match, queued)
        self._drop_excess()
        # Describe each open finding afresh, since someone may have fixed it by hand.
        for finding in self._known.values():
            if finding.status is Status.OPEN:
                self._candidate(finding.pattern)
        return list(filter(self._describe, self._candidates.values()))

    def patch_for(self, finding: Finding) -> Patch | None:
        candidate = Candidate(finding.pattern, details=finding.details)
        self._describe(candidate)
        return candidate.patch

    def _matches(self, queued: Queued) -> Sequence[Match | None]:
        excerpt = queued.excerpt
        if excerpt.refusal:
            is_fix = excerpt.refusal[0] in ("step", "option")
            if is_fix and self._missing.match_in(queued):
                return ()  # The failure is a finding already, so its fix must not be a second one.
            return [self._refused.match_in(queued)]
        if excerpt.kind == "failure":
            return [self._missing.match_in(queued)]
        return list(self.requests.matches_in(queued)) or [self._corrections.match_in(excerpt)]

    def _candidate(self, pattern: str) -> Candidate:
        if pattern not in self._candidates:
            stored = self._known.get(pattern)
            details = stored.details if stored else {}
            self._candidates[pattern] = Candidate(pattern, details=details)
        return self._candidates[pattern]

    def _take(self, match: Match, queued: Queued) -> None:
        candidate = self._candidate(match.pattern)
        quote = quote_of(match.quote, match.call, queued.excerpt.cwd)
        candidate.add(queued.session, queued.session_began_at, queued.at, quote)
        assert candidate.details is not None
        for key, value in {"sources": queued.excerpt.source or "claude", **match.details}.items():
            values = candidate.details.setdefault(key, [])
            if value not in values and len(values) < _DETAILS_KEPT:
                values.append(value)

    def _drop_excess(self) -> None:
        """Drop the oldest new patterns of one session, which `max_watched` would not keep."""
        candidates = self._candidates.values()
        once = [s for s in candidates if len(s.occurrences) == 1 and s.pattern not in self._known]
        once.sort(key=lambda candidate: max(o.last for o in candidate.occurrences.values()))
        for candidate in once[: -self._max_watched]:
            del self._candidates[candidate.pattern]

    def _describe(self, candidate: Candidate) -> bool:
        """Fill in a candidate's title and patch, and say whether it is to be stored."""
        stored = self._known.get(candidate.pattern)
        ongoing = stored if stored and stored.is_undecided else None
        quotes = [occurrence.quote for occurrence in candidate.occurrences.values()]
        history = History(
            pattern=candidate.pattern,
            details=candidate.details or {},
            sessions=len({*candidate.occurrences, *(stored.sessions if stored else ())}),
            quotes=[*map(str, ongoing.items("evidence") if ongoing else ()), *quotes],
            stored=stored,
        )
        detectors = self._refused, self._missing, self.requests, self._corrections
        detector = next((d for d in detectors if candidate.pattern.startswith(d.prefix)), None)
        if description := detector and detector.describe(history):
            candidate.title, candidate.weight, candidate.patch, candidate.resolution = description
            candidate.title = with_tilde(candidate.title)
            if candidate.patch and candidate.patch.may_add_secret:
                candidate.patch = None
            is_request = detector is self.requests
            candidate.needs_extra_session = is_request and not are_alike(history.quotes)
        if ongoing and (file := self._file_with_models_rule(ongoing)):
            candidate.resolution = f"{file} has the rule now"
        return bool(description or candidate.resolution)

    def _file_with_models_rule(self, finding: Finding) -> str | None:
        """The file that a model's patch is for, if someone has put its rule there already."""
        patch = finding.patch
        if patch is None or finding.has_draft or finding.has_rules_patch:
            return None
        lines = patch.new_text.removeprefix(LESSONS).splitlines()
        added = [line for line in lines if line.strip() not in patch.old_text]
        text = self._instructions.own_texts.get(patch.file, "")
        return patch.file if added and all(line.strip(" -*+") in text for line in added) else None
