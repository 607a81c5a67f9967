"""A model's answer, and the checks that it passes on its way to the findings.

An answer gives only ids and wording. Sessions and quotes come from the ledger, so none is invented.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from omcd.base.errors import Refusal
from omcd.base.redact import redact, redact_eagerly
from omcd.base.wording import clip, count, listing, one_line
from omcd.config.settings import ReflectSettings
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.findings.finding import Candidate, Finding, Patch, Status, Teaching
from omcd.reflect.findings.patches import check_patch, passes_check, refuse_invisible, target_name
from omcd.reflect.findings.store import Findings, newest_by_pattern
from omcd.reflect.ingest.ledger import Item, Ledger
from omcd.reflect.ingest.pieces import SAID, id_of
from omcd.reflect.repository import Repository

_WEIGHT = 0.85  # The same as for a request that the rules find.
_QUOTE_LENGTH = 300
_TITLE_LENGTH = 160
_PATTERN_LENGTH = 80
_SIMILAR_ID = 0.75
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


class _AnswerPart(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Lesson(_AnswerPart):
    title: _Text
    ids: list[_Text] = Field(min_length=1)
    rule: _Text | None = None
    file: _Text | None = None
    finding: _Text | None = None  # The id of a stored finding that it adds to.


class Dispute(_AnswerPart):
    finding: _Text
    why: _Text


class Answer(_AnswerPart):
    findings: list[Lesson]
    disputes: list[Dispute] = []


def parse_answer(given: object) -> Answer:
    try:
        return Answer.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its top"
        raise Refusal(f"the answer is malformed at {place}: {fault['msg']}") from None


def _words(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", redact(text).casefold()))


def _pattern_of(lesson: Lesson) -> str:
    return f"lesson:{_words(lesson.title)[:_PATTERN_LENGTH]}"


def _overlap(ids: Collection[str], finding: Finding) -> float:
    """The share of evidence in common. For a finding of the rules, ids come from its quotes."""
    own = set(finding.teaching.ids) or {id_of(SAID, str(q)) for q in finding.items("evidence")}
    return len(own.intersection(ids)) / max(min(len(own), len(ids)), 1)


class Lessons:
    """Turns lessons into candidates, given the findings that are stored."""

    def __init__(
        self, repository: Repository, settings: ReflectSettings, ledger: Ledger, findings: Findings
    ) -> None:
        self._repository = repository
        self._settings = settings
        self._ledger = ledger
        self._pattern_by_id = {finding.id: finding.pattern for finding in findings}
        self._newest = newest_by_pattern(findings)
        self._instructions = Instructions(repository, settings.instruction_files)

    def check(self, answer: Answer) -> tuple[list[Candidate], list[str]]:
        """The candidates of an answer's sound parts, and what is wrong with each of the others."""
        candidates, faults = [], []
        named = set(map(_pattern_of, answer.findings))
        others = [finding for pattern, finding in self._newest.items() if pattern not in named]
        parts: list[Lesson | Dispute] = [*answer.findings, *answer.disputes]
        for part in parts:
            try:
                for text in part.model_dump(exclude={"ids"}, exclude_none=True).values():
                    refuse_invisible(one_line(text))
                if isinstance(part, Lesson):
                    candidates.append(self._candidate_for(part, others))
                else:
                    candidates.append(self._disputed(part))
            except Refusal as refusal:
                name = part.title if isinstance(part, Lesson) else "a dispute"
                faults.append(f'"{clip(one_line(redact(name)), _PATTERN_LENGTH)}": {refusal}')
        return candidates, faults

    def seen_again(self) -> Iterator[Candidate]:
        """Add to each stored lesson the sessions that repeat its exact sentences, with no model."""
        for finding in self._newest.values():
            if finding.status is not Status.REJECTED and (teaching := finding.teaching).ids:
                items = self._ledger.find_items(teaching.ids, self._settings.min_messages)
                candidate = _candidate(finding.pattern, finding.title, items)
                candidate.teaching = teaching
                # A patch is drafted afresh once its file has changed under it.
                patch = finding.patch if finding.is_undecided else None
                fits = patch and passes_check(self._repository, patch, self._settings)
                if not (fits or finding.has_draft):
                    candidate.patch = self._patch(teaching, items)
                yield candidate

    def _named(self, finding_id: str) -> Finding:
        if finding_id not in self._pattern_by_id:
            raise Refusal(f"no finding has the id {finding_id}; see omcd reflect list --all")
        return self._newest[self._pattern_by_id[finding_id]]

    def _disputed(self, dispute: Dispute) -> Candidate:
        why = clip(one_line(redact(dispute.why)), _QUOTE_LENGTH)
        return Candidate(self._named(dispute.finding).pattern, "", 0, dispute=why)

    def _same_as(self, lesson: Lesson, others: Sequence[Finding]) -> Finding | None:
        """The stored finding that a lesson repeats, judged by its id, title, rule or evidence."""
        if lesson.finding:
            return self._named(lesson.finding)
        if titled := self._newest.get(_pattern_of(lesson)):
            return titled
        ids, rule = set(lesson.ids), _words(lesson.rule or "")
        ruled = next((f for f in others if rule and _words(f.teaching.rule or "") == rule), None)
        nearest = max(others, key=lambda finding: _overlap(ids, finding), default=None)
        return ruled or (nearest if nearest and 2 * _overlap(ids, nearest) > 1 else None)

    def _candidate_for(self, lesson: Lesson, others: Sequence[Finding]) -> Candidate:
        settings, stored = self._settings, self._same_as(lesson, others)
        items = self._ledger.find_items(lesson.ids, settings.min_messages)
        if unknown := sorted(set(lesson.ids) - {item.piece.id for item in items}):
            # A model may miscopy a letter of an id, so suggest the nearest.
            near = get_close_matches(unknown[0], self._ledger.material_ids(), 1, _SIMILAR_ID)
            hint = f"{near[0]} is nearest" if near else "see omcd reflect said, and failed"
            raise Refusal(f"unknown id {listing(unknown)}; {hint}")
        title = clip(one_line(redact_eagerly(lesson.title)), _TITLE_LENGTH)
        candidate = _candidate(stored.pattern if stored else _pattern_of(lesson), title, items)
        sessions = len({*candidate.occurrences, *(stored.sessions if stored else ())})
        if sessions < settings.min_sessions:
            raise Refusal(
                f"too few sessions: its ids show {count(sessions, 'session')}, and a finding needs"
                f" {settings.min_sessions}"
            )
        before = stored.teaching if stored else Teaching()
        rule = lesson.rule and one_line(lesson.rule).removeprefix("- ")
        file = lesson.file and target_name(self._repository, lesson.file, settings)
        ids = sorted({*before.ids, *lesson.ids})
        candidate.teaching = Teaching(ids, rule, file) if rule else before._replace(ids=ids)
        if patch := self._patch(Teaching([], rule, file), items):
            check_patch(self._repository, patch, settings)
            candidate.patch = None if stored and stored.has_draft else patch
        return candidate

    def _patch(self, teaching: Teaching, items: Sequence[Item]) -> Patch | None:
        if teaching.rule is None or not items:
            return None
        sources = sorted({each.source for item in items for each in item.sightings})
        file = teaching.file or self._instructions.file_for(sources)
        if teaching.rule in self._instructions.own_texts.get(file, ""):
            return None
        return self._instructions.adding_to(file, teaching.rule)


def _candidate(pattern: str, title: str, items: Iterable[Item]) -> Candidate:
    candidate = Candidate(pattern, title, _WEIGHT)
    for item in items:
        quote = clip(one_line(item.piece.quote), _QUOTE_LENGTH)
        for each in item.sightings:
            candidate.add(each.session, each.session_began_at, each.at, quote)
    return candidate
