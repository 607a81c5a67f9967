"""Reads a model's answer as sightings. Nothing in it is believed that the digests do not show."""

import re
from collections.abc import Mapping, Sequence

from omcd.errors import Failure
from omcd.host.values import as_id, as_list, as_record, as_text
from omcd.model.facts import Record
from omcd.redact import redact
from omcd.reflect.analysers.batches import digest_line
from omcd.reflect.findings.finding import Finding, Sighting, as_patch
from omcd.reflect.ingest.ledger import Queued
from omcd.wording import clip, one_line

_WEIGHT = 0.85  # That of a request which the rules find.
_SHORTEST_QUOTE = 8
_QUOTE_LENGTH = 300
_TITLE_LENGTH = 160
_PATTERN_LENGTH = 80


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
    answer: Record, batch: Sequence[Queued], known: Mapping[str, Finding]
) -> list[Sighting]:
    if not isinstance(answer.get("findings"), list):
        raise Failure("the model's answer has no list of findings")
    sightings: dict[str, Sighting] = {}
    for item in map(as_record, answer["findings"]):
        pattern = as_text(item.get("pattern")) or ""
        if pattern not in known:
            pattern = "-".join(re.findall(r"[^\W_]+", redact(pattern).casefold()))[:_PATTERN_LENGTH]
        title = clip(one_line(redact(as_text(item.get("title")) or pattern)), _TITLE_LENGTH)
        sighting = sightings.setdefault(pattern, Sighting(pattern, title, _WEIGHT))
        for evidence in map(as_record, as_list(item.get("evidence"))):
            quote = one_line(as_text(evidence.get("quote")) or "").removesuffix("…")
            if source := _source_of(quote, as_id(evidence.get("session")), batch):
                sighting.add(
                    source.session, source.session_began_at, source.at, clip(quote, _QUOTE_LENGTH)
                )
        if not (pattern in known and known[pattern].has_draft):
            sighting.patch = sighting.patch or as_patch(item.get("patch"))
    found = [each for each in sightings.values() if each.pattern and each.occurrences]
    for item in map(as_record, as_list(answer.get("disputes"))):
        pattern, why = as_text(item.get("pattern")) or "", as_text(item.get("why"))
        if why and pattern in known and pattern not in sightings:
            found.append(
                Sighting(pattern, "", 0, dispute=clip(one_line(redact(why)), _QUOTE_LENGTH))
            )
    return found
