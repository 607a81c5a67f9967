"""Reads a model's answer as sightings. Nothing in it is believed that the digests do not show."""

import re
from collections.abc import Mapping, Sequence

from pydantic import BaseModel, ConfigDict, ValidationError

from omcd.base.errors import Failure
from omcd.base.redact import redact
from omcd.base.wording import clip, one_line
from omcd.model.facts import Record
from omcd.reflect.analysers.batches import digest_line
from omcd.reflect.findings.finding import Finding, Patch, Sighting
from omcd.reflect.ingest.ledger import Queued

_WEIGHT = 0.85  # That of a request which the rules find.
_SHORTEST_QUOTE = 8
_QUOTE_LENGTH = 300
_TITLE_LENGTH = 160
_PATTERN_LENGTH = 80


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)


class _Citation(_Part):
    session: str
    quote: str


class _ProposedPatch(_Part):
    file: str
    old_text: str = ""
    new_text: str


class _Lesson(_Part):
    pattern: str
    title: str
    evidence: list[_Citation]
    patch: _ProposedPatch | None = None


class _Dispute(_Part):
    pattern: str
    why: str


class Answer(_Part):
    findings: list[_Lesson]
    disputes: list[_Dispute] = []


SCHEMA = Answer.model_json_schema()


def _source_of(quote: str, session: str | None, batch: Sequence[Queued]) -> Queued | None:
    for queued in batch:
        if queued.session == session:
            texts = [one_line(queued.signal.text), one_line(queued.signal.target)]
            texts.append(one_line(digest_line(queued) or ""))
            is_long_enough = len(quote) >= _SHORTEST_QUOTE
            if quote and (quote in texts or (is_long_enough and any(quote in t for t in texts))):
                return queued
    return None


def read_answer(
    given: Record, batch: Sequence[Queued], known: Mapping[str, Finding]
) -> list[Sighting]:
    try:
        answer = Answer.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise Failure(f"the model's answer is malformed at {place}: {fault['msg']}") from None
    sightings: dict[str, Sighting] = {}
    for lesson in answer.findings:
        pattern = lesson.pattern
        if pattern not in known:
            pattern = "-".join(re.findall(r"[^\W_]+", redact(pattern).casefold()))[:_PATTERN_LENGTH]
        title = clip(one_line(redact(lesson.title or pattern)), _TITLE_LENGTH)
        sighting = sightings.setdefault(pattern, Sighting(pattern, title, _WEIGHT))
        for citation in lesson.evidence:
            quote = one_line(citation.quote).removesuffix("…")
            if source := _source_of(quote, citation.session, batch):
                sighting.add(
                    source.session, source.session_began_at, source.at, clip(quote, _QUOTE_LENGTH)
                )
        has_draft = pattern in known and known[pattern].has_draft
        if lesson.patch and not has_draft and not sighting.patch:
            sighting.patch = Patch(**lesson.patch.model_dump())
    found = [each for each in sightings.values() if each.pattern and each.occurrences]
    for dispute in answer.disputes:
        if dispute.why and dispute.pattern in known and dispute.pattern not in sightings:
            why = clip(one_line(redact(dispute.why)), _QUOTE_LENGTH)
            found.append(Sighting(dispute.pattern, "", 0, dispute=why))
    return found
