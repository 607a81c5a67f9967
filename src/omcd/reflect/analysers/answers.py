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
from omcd.reflect.analysers.requests import are_alike
from omcd.reflect.findings.finding import LESSONS, Candidate, Finding, Status, Teaching
from omcd.reflect.findings.patches import check_patch, new_rule, refuse_invisible, target_name
from omcd.reflect.findings.store import Findings, newest_by_pattern
from omcd.reflect.ingest.ledger import Item, Ledger
from omcd.reflect.ingest.pieces import SAID, id_of
from omcd.reflect.quoting import quote_of, with_tilde

_WEIGHT = 0.85  # The same as for a request that the rules find.
_PREFIX = "lesson:"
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
    finding: _Text | None = None  # The id of a stored finding that it replaces.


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
    return f"{_PREFIX}{_words(lesson.title)[:_PATTERN_LENGTH]}"


def _overlap(ids: Collection[str], finding: Finding) -> float:
    """The share of evidence in common. For a finding of the rules, ids come from its quotes."""
    own = set(finding.teaching.ids) or {id_of(SAID, str(q)) for q in finding.items("evidence")}
    return len(own.intersection(ids)) / max(min(len(own), len(ids)), 1)


def _asks_for_another_thing(lesson: Lesson, finding: Finding) -> bool:
    """One sentence may show two lessons, and the later must not take the place of the earlier."""
    if not (lesson.rule and finding.patch) or finding.status is Status.REJECTED:
        return False
    stored = f"{finding.title} {finding.patch.new_text.removeprefix(LESSONS)}"
    return not are_alike([f"{lesson.title} {lesson.rule}", stored])


class Lessons:
    """Turns lessons into candidates, given the findings that are stored."""

    def __init__(
        self,
        instructions: Instructions,
        settings: ReflectSettings,
        ledger: Ledger,
        findings: Findings,
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._pattern_by_id = {finding.id: finding.pattern for finding in findings}
        self._newest = newest_by_pattern(findings)
        self._instructions = instructions

    def check(self, answer: Answer, shown: Iterable[Item]) -> tuple[list[Candidate], list[str]]:
        """The candidates of an answer's sound parts, and what is wrong with each of the others.

        `shown` is the material that the model had. Its answer replaces no other evidence.
        """
        candidates: list[Candidate] = []
        faults, shown_ids = [], {item.piece.id for item in shown}
        named = {self._pattern_by_id.get(e.finding or "", _pattern_of(e)) for e in answer.findings}
        parts: list[Lesson | Dispute] = [*answer.findings, *answer.disputes]
        for part in parts:
            try:
                for text in part.model_dump(exclude={"ids"}, exclude_none=True).values():
                    refuse_invisible(one_line(text))
                if isinstance(part, Dispute):
                    candidates.append(self._disputed(part))
                    continue
                taken = {candidate.pattern for candidate in candidates}
                candidate = self._candidate_for(part, self._same_as(part, named | taken), shown_ids)
                if candidate.pattern in taken:
                    raise Refusal("this finding comes twice; give it once, with all its ids")
                candidates.append(candidate)
            except Refusal as refusal:
                name = part.title if isinstance(part, Lesson) else "a dispute"
                faults.append(f'"{clip(one_line(redact(name)), _PATTERN_LENGTH)}": {refusal}')
        return candidates, faults

    def seen_again(self) -> Iterator[Candidate]:
        """Add to each stored lesson the sessions that repeat its exact sentences, with no model."""
        for finding in self._newest.values():
            if finding.status is not Status.REJECTED and (teaching := finding.teaching).ids:
                items = self._ledger.find_items(teaching.ids)
                yield self._candidate(finding.pattern, finding.title, teaching, items)

    def _named(self, finding_id: str) -> Finding:
        if finding_id not in self._pattern_by_id:
            raise Refusal(f"no finding has the id {finding_id}; see omcd reflect list --all")
        return self._newest[self._pattern_by_id[finding_id]]

    def _disputed(self, dispute: Dispute) -> Candidate:
        why = quote_of(redact_eagerly(dispute.why))
        return Candidate(self._named(dispute.finding).pattern, dispute=why)

    def _same_as(self, lesson: Lesson, taken: Collection[str]) -> Finding | None:
        """The stored finding that a lesson repeats, judged by its id, title, rule or evidence."""
        if lesson.finding:
            return self._named(lesson.finding)
        if titled := self._newest.get(_pattern_of(lesson)):
            return titled
        others = [finding for pattern, finding in self._newest.items() if pattern not in taken]
        ids, rule = set(lesson.ids), _words(lesson.rule or "")
        ruled = next((f for f in others if rule and _words(f.teaching.rule or "") == rule), None)
        near = [
            f for f in others if 2 * _overlap(ids, f) > 1 and not _asks_for_another_thing(lesson, f)
        ]
        return ruled or max(near, key=lambda finding: _overlap(ids, finding), default=None)

    def _candidate_for(self, lesson: Lesson, stored: Finding | None, shown: set[str]) -> Candidate:
        settings = self._settings
        if "[redacted " in (lesson.rule or ""):
            raise Refusal("its rule copies a [redacted] mark; say where the value is kept instead")
        items = self._ledger.find_items(lesson.ids)
        if unknown := sorted(set(lesson.ids) - {item.piece.id for item in items}):
            # A model may miscopy a letter of an id, so suggest the nearest.
            near = get_close_matches(unknown[0], shown, 1, _SIMILAR_ID)
            hint = f"{near[0]} is nearest" if near else "see omcd reflect said, and failed"
            raise Refusal(f"unknown id {listing(unknown)}; {hint}")
        teaching = Teaching(
            ids=sorted({*lesson.ids, *(set(stored.teaching.ids) - shown if stored else ())}),
            rule=lesson.rule and with_tilde(one_line(lesson.rule).removeprefix("- ")),
            file=lesson.file and target_name(self._instructions.repository, lesson.file, settings),
        )
        title = clip(one_line(with_tilde(redact_eagerly(lesson.title))), _TITLE_LENGTH)
        pattern = stored.pattern if stored else _pattern_of(lesson)
        candidate = self._candidate(pattern, title, teaching, items)
        candidate.kept_sessions = self._out_of_view(stored, lesson, shown) if stored else ()
        sessions = len({*candidate.occurrences, *candidate.kept_sessions})
        if sessions < settings.min_sessions:
            raise Refusal(
                f"too few sessions: its ids show {count(sessions, 'session')}, and a finding needs"
                f" {settings.min_sessions}"
            )
        if candidate.patch:
            check_patch(self._instructions.repository, candidate.patch, settings)
        return candidate

    def _out_of_view(self, stored: Finding, lesson: Lesson, shown: set[str]) -> set[str]:
        """The sessions of a finding whose evidence the model may not have had before it."""
        if not stored.is_undecided:
            return set(stored.sessions)  # No answer changes a finding that has been decided.
        if stored.pattern.startswith(_PREFIX):
            items = self._ledger.find_items(stored.teaching.ids)
        else:
            # The rules keep no ids, so any line of a session may be their evidence.
            kinds = {each[0] for each in lesson.ids}
            items = [item for kind in kinds for item in self._ledger.items(kind)]
        seen = {s.session for item in items if item.piece.id in shown for s in item.sightings}
        unseen = {s.session for item in items if item.piece.id not in shown for s in item.sightings}
        return set(stored.sessions) - (seen - unseen)

    def _candidate(
        self, pattern: str, title: str, teaching: Teaching, items: Sequence[Item]
    ) -> Candidate:
        candidate = Candidate(pattern, title, _WEIGHT, teaching=teaching)
        for item in items:
            quote = quote_of(item.piece.text, item.piece.command or item.piece.tool)
            for each in item.sightings:
                candidate.add(each.session, each.session_began_at, each.at, quote)
        if teaching.rule and items:
            sources = sorted({each.source for item in items for each in item.sightings})
            file = teaching.file or self._instructions.file_for(sources)
            if teaching.rule not in self._instructions.own_texts.get(file, ""):
                candidate.patch = new_rule(file, teaching.rule)
        return candidate
