"""The life cycle of a finding when its pattern is seen again. Pure."""

from collections.abc import Callable, Mapping
from datetime import datetime
from enum import StrEnum

from omcd.reflect.findings.finding import (
    FINDING_FORMAT,
    Finding,
    Occurrence,
    Patch,
    Sighting,
    Status,
)
from omcd.wording import iso

_QUOTES_KEPT = 5


class Outcome(StrEnum):
    WATCHED = "watched"
    NEW = "new"
    FOLDED = "folded"
    REGRESSED = "regressed"


def merge(
    newest: Finding | None,
    sighting: Sighting,
    *,
    new_id: str,
    now: datetime,
    min_sessions: int,
    passes_check: Callable[[Patch], bool],
) -> tuple[Finding, Outcome] | None:
    """Return the finding to store, if the sighting changes anything."""
    occurrences: Mapping[str, Occurrence] = sighting.occurrences
    if newest and newest.status is Status.REJECTED:
        return None
    if newest and newest.status is Status.APPLIED:
        # A session that began before the patch never saw it.
        applied_at = newest.time("applied_at")
        occurrences = {
            session: occurrence
            for session, occurrence in occurrences.items()
            if applied_at and occurrence.session_began_at > applied_at
        }
        if not occurrences:
            return None
        before = _blank(new_id, sighting).changed(status=Status.OPEN.value, regression_of=newest.id)
        # The patch that did not help is not offered again.
        before = before.changed(offered=[newest.patch.digest] if newest.patch else None)
        before, outcome = before.noting(now, "regressed"), Outcome.REGRESSED
    else:
        before = newest or _blank(new_id, sighting)
        outcome = Outcome.FOLDED if before.status is Status.OPEN else Outcome.WATCHED
    finding = _offer(_fold(before, occurrences), sighting.patch, now, passes_check)
    if sighting.weight > finding.weight:
        finding = finding.changed(weight=sighting.weight, title=sighting.title)
    if finding.status is Status.WATCH and len(finding.sessions) >= min_sessions:
        finding, outcome = (
            finding.changed(status=Status.OPEN.value).noting(now, "opened"),
            Outcome.NEW,
        )
    return None if finding == newest else (finding, outcome)


def _blank(finding_id: str, sighting: Sighting) -> Finding:
    return Finding(
        {
            "format": FINDING_FORMAT,
            "id": finding_id,
            "status": Status.WATCH.value,
            "pattern": sighting.pattern,
            "title": sighting.title,
            "weight": sighting.weight,
            "history": [],
        }
    )


def _fold(finding: Finding, occurrences: Mapping[str, Occurrence]) -> Finding:
    in_order = sorted(occurrences.items(), key=lambda item: item[1].first)
    evidence = list(finding.items("evidence"))
    for _, occurrence in in_order:
        if len(evidence) < _QUOTES_KEPT and occurrence.quote not in evidence:
            evidence.append(occurrence.quote)
    firsts = [finding.time("first_seen"), *(o.first for o in occurrences.values())]
    lasts = [finding.time("last_seen"), *(o.last for o in occurrences.values())]
    return finding.changed(
        sessions=list(dict.fromkeys([*finding.sessions, *(session for session, _ in in_order)])),
        evidence=evidence,
        first_seen=iso(min(filter(None, firsts))),
        last_seen=iso(max(filter(None, lasts))),
    )


def _offer(
    finding: Finding, patch: Patch | None, now: datetime, passes_check: Callable[[Patch], bool]
) -> Finding:
    """Only a patch that is new, and that fits, may take the place of a person's draft."""
    offered = finding.items("offered")
    if patch is None or patch.digest in offered or not passes_check(patch):
        return finding
    finding = finding.changed(offered=[*offered, patch.digest])
    return finding if patch == finding.patch else finding.with_patch(patch, now, is_draft=False)
