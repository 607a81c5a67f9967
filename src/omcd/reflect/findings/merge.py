"""How a finding changes when its pattern is seen again. Nothing here reads or writes a file."""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from enum import StrEnum

from omcd.base.wording import iso
from omcd.host.values import as_record, as_text, as_time
from omcd.model.facts import Record
from omcd.reflect.findings.finding import FINDING_FORMAT, Candidate, Finding, Occurrence, Status

_QUOTES_KEPT = 5
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_Quote = tuple[object, Record]  # A quote, and the session and time that it is from.


class MergeOutcome(StrEnum):
    WATCHED = "watched"
    NEW = "new"
    FOLDED = "folded"
    REGRESSED = "regressed"
    CLOSED = "closed"
    REVISED = "revised"  # Only its wording or its patch has changed.


def merge(
    newest: Finding | None, candidate: Candidate, new_id: str, now: datetime, min_sessions: int
) -> tuple[Finding, MergeOutcome] | None:
    """Return the finding to store, if the candidate changes anything."""
    occurrences: Mapping[str, Occurrence] = candidate.occurrences
    if newest and newest.status is Status.REJECTED:
        return None
    if newest and candidate.dispute:
        return _disputed(newest, candidate.dispute)
    if newest and newest.status in (Status.APPLIED, Status.CLOSED):
        occurrences = _since_the_fix(newest, occurrences)
        if not occurrences or candidate.resolution:
            return None
        before = _regression(newest, _blank(new_id, candidate), now)
        outcome = MergeOutcome.REGRESSED
    else:
        before = newest or _blank(new_id, candidate)
        outcome = MergeOutcome.FOLDED if before.status is Status.OPEN else MergeOutcome.WATCHED
    finding = _fold(before, occurrences, candidate.kept_sessions) if occurrences else before
    if candidate.resolution and finding.status is Status.OPEN:
        return finding.closed(now, candidate.resolution), MergeOutcome.CLOSED
    has_new_evidence = finding != before
    outcome = outcome if has_new_evidence else MergeOutcome.REVISED
    if candidate.kept_sessions is not None:
        finding = _as_answered(finding, candidate, now)
    elif candidate.teaching or not finding.is_answered:
        finding = _with_new_patch(finding, candidate, now, has_new_evidence)
    finding = _with_wording(finding, candidate)
    if _is_to_be_opened(finding, candidate, min_sessions):
        return finding.changed(status=Status.OPEN.value).noting(now, "opened"), MergeOutcome.NEW
    return None if finding == newest else (finding, outcome)


def _disputed(finding: Finding, why: str) -> tuple[Finding, MergeOutcome] | None:
    if finding.status is not Status.OPEN:
        return None
    return finding.changed(disputed=why), MergeOutcome.REVISED


def _is_to_be_opened(finding: Finding, candidate: Candidate, min_sessions: int) -> bool:
    has_recurred = len(finding.sessions) >= min_sessions + candidate.needs_extra_session
    return finding.status is Status.WATCH and has_recurred and not candidate.resolution


def _since_the_fix(fixed: Finding, occurrences: Mapping[str, Occurrence]) -> dict[str, Occurrence]:
    """The occurrences in sessions that began after the fix. Earlier ones never saw the patch."""
    at = fixed.time("applied_at") or fixed.time("closed_at")
    return {key: each for key, each in occurrences.items() if at and each.session_began_at > at}


def _regression(fixed: Finding, blank: Finding, now: datetime) -> Finding:
    # The patch that did not help is not offered again.
    offered = [fixed.patch.digest] if fixed.patch and fixed.status is Status.APPLIED else None
    reopened = blank.changed(status=Status.OPEN.value, regression_of=fixed.id, offered=offered)
    return reopened.noting(now, "regressed")


def _as_answered(finding: Finding, answer: Candidate, now: datetime) -> Finding:
    """Take a model's title, and its patch or the lack of one. A person's draft stays."""
    weight = max(finding.weight, answer.weight)
    finding = finding.changed(title=answer.title, weight=weight, disputed=None)
    if finding.has_draft or (finding.patch == answer.patch and not finding.has_rules_patch):
        return finding
    return finding.with_patch(answer.patch, now, "model")


def _with_wording(finding: Finding, candidate: Candidate) -> Finding:
    if candidate.details is not None and not finding.is_answered:
        finding = finding.changed(weight=candidate.weight, title=candidate.title)
    if candidate.teaching:
        finding = finding.changed(teaching=candidate.teaching._asdict())
    return finding.changed(details=candidate.details) if candidate.details else finding


def _blank(finding_id: str, candidate: Candidate) -> Finding:
    return Finding(
        {
            "format": FINDING_FORMAT,
            "id": finding_id,
            "status": Status.WATCH.value,
            "pattern": candidate.pattern,
            "title": candidate.title,
            "weight": candidate.weight,
            "history": [],
        }
    )


def _fold(
    finding: Finding, occurrences: Mapping[str, Occurrence], kept: Collection[str] | None
) -> Finding:
    """Add these occurrences. Of the stored sessions only `kept` stay, or all if that is None."""
    stored = [each for each in finding.sessions if kept is None or each in kept]
    origins = as_record(finding.record.get("evidence_from"))
    quotes = [(q, as_record(origins.get(str(n)))) for n, q in enumerate(finding.items("evidence"))]
    # The first release stored no session with a quote.
    staying = {*stored, None} if stored else set()
    quotes = [(q, at) for q, at in quotes if kept is None or as_text(at.get("session")) in staying]
    quoted = [origin.get("session") for _, origin in quotes]
    in_order = sorted(occurrences, key=lambda session: occurrences[session].first)
    for session in in_order:
        if session not in quoted:
            each = occurrences[session]
            quotes.append((each.quote, {"session": session, "at": iso(each.first)}))
    quotes = _newest_distinct(quotes)
    times = [time for each in occurrences.values() for time in (each.first, each.last)]
    times += filter(None, map(finding.time, ("first_seen", "last_seen") if stored else ()))
    return finding.changed(
        sessions=list(dict.fromkeys([*stored, *in_order])),
        evidence=[quote for quote, _ in quotes],
        evidence_from={str(n): origin for n, (_, origin) in enumerate(quotes) if origin} or None,
        first_seen=iso(min(times)),
        last_seen=iso(max(times)),
    )


def _newest_distinct(quotes: Iterable[_Quote]) -> list[_Quote]:
    distinct: dict[str, _Quote] = {}
    for each in sorted(quotes, key=lambda q: as_time(q[1].get("at")) or _LONG_AGO, reverse=True):
        distinct.setdefault(re.sub(r"\W+", "", str(each[0]).casefold()), each)
    return list(distinct.values())[:_QUOTES_KEPT]


def _with_new_patch(
    finding: Finding, candidate: Candidate, now: datetime, has_new_evidence: bool
) -> Finding:
    """Take the candidate's patch. Only a new fix, on new evidence, replaces a person's draft."""
    offered, by_rules = finding.items("offered"), candidate.details is not None
    patch = candidate.patch
    # A patch by the rules is always redrafted or withdrawn, to follow the instruction files.
    if not (by_rules and finding.has_rules_patch):
        only_adds = patch is not None and patch.new_text.startswith(patch.old_text)
        is_new_fix = has_new_evidence and not only_adds
        is_second_best = (finding.patch if by_rules else finding.has_draft) and not is_new_fix
        if patch is None or patch.digest in offered or is_second_best:
            return finding
    if patch and patch.digest not in offered:
        finding = finding.changed(offered=[*offered, patch.digest])
    if patch == finding.patch:
        return finding
    return finding.with_patch(patch, now, "rules" if by_rules else "model")


def findings_to_forget(
    findings: Iterable[Finding], seen_before: datetime, at_most: int
) -> list[Finding]:
    """The watched findings to forget: old ones of one session, and the rarest beyond `at_most`."""

    def rank(finding: Finding) -> tuple[int, datetime]:
        return len(finding.sessions), finding.time("last_seen") or seen_before

    watched = [f for f in findings if f.status is Status.WATCH and f.is_untouched]
    watched.sort(key=rank, reverse=True)
    old_one_offs = [f for f in watched[:at_most] if rank(f)[0] <= 1 and rank(f)[1] < seen_before]
    return old_one_offs + watched[at_most:]
