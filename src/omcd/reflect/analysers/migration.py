"""Gives each finding that an earlier release stored the pattern that the rules use today.

Its id, sessions, draft and decision stay, as does the count of times that a person skipped it.
A finding that is up to date is left alone, so a run that is cut short can do this again.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from omcd.reflect.analysers.corrections import PATTERN_PREFIX
from omcd.reflect.analysers.missing_things import ANYWHERE, PATH, find_missing
from omcd.reflect.analysers.refused_commands import PREFIX, pattern_of
from omcd.reflect.analysers.rules import RulesAnalyser
from omcd.reflect.findings.finding import Finding, Status
from omcd.reflect.findings.store import newest_by_pattern
from omcd.reflect.ingest.ledger import Excerpt
from omcd.reflect.ingest.refusals import find_refusal
from omcd.transcripts.shell import simple_commands

PATTERNS_FORMAT = 1  # Raise it when patterns change, and each store is migrated once more.
_PRECEDENCE = (Status.REJECTED, Status.OPEN, Status.APPLIED, Status.WATCH, Status.CLOSED)
# The first release took any word of the instructions for a mention, and weighed it as sure.
_UNSURE = 0.4


def migrated(findings: Iterable[Finding], rules: RulesAnalyser, now: datetime) -> Iterator[Finding]:
    """Yield the findings that change. If an id comes twice, the later version counts."""
    stored = list(findings)
    for place, old in enumerate(stored):
        # Before `patch_by` was stored, the rules drafted only for what was missing.
        if old.pattern.startswith("missing-") and old.patch and "patch_by" not in old.record:
            by = "you" if old.has_draft else "rules"
            stored[place] = old.changed(patch_by=by)
            yield stored[place]
    newest, rivals = newest_by_pattern(stored), defaultdict(list)
    for finding in newest.values():
        rivals[_pattern_today(finding, rules)].append(finding)
    for pattern, group in rivals.items():
        if [each.pattern for each in group] == [pattern]:
            continue
        heir, *twins = sorted(group, key=_precedence)
        for twin in twins:
            if twin.is_untouched and heir.is_undecided:
                heir = heir.changed(sessions=list(dict.fromkeys(heir.sessions + twin.sessions)))
            yield twin.as_twin_of(heir, now)
        yield _with_details(heir, rules, pattern)
        # Rename the earlier findings of these patterns too.
        names = {each.pattern: f"twin:{each.pattern}" for each in twins} | {heir.pattern: pattern}
        earlier = (f for f in stored if f.pattern in names and f is not newest[f.pattern])
        yield from (each.changed(pattern=names[each.pattern]) for each in earlier)


def _precedence(finding: Finding) -> tuple[object, ...]:
    status = _PRECEDENCE.index(finding.status)
    return status, not finding.has_draft, not finding.skips, -finding.weight


def _pattern_today(finding: Finding, rules: RulesAnalyser) -> str:
    pattern, quote = finding.pattern, str(next(iter(finding.items("evidence")), ""))
    if pattern.startswith(("missing-file:", "missing-folder:")):
        # Earlier releases knew a path by its last part alone, so a rejection covers every folder.
        faults = Counter(map(rules.tree.first_missing, _paths(finding, rules)))
        is_known = faults and finding.status is not Status.REJECTED
        by_name = ANYWHERE + pattern.split(":", 1)[1]
        return PATH + faults.most_common(1)[0][0] if is_known else by_name
    is_only_watched = finding.status is Status.WATCH and finding.is_untouched
    if pattern.startswith(PATTERN_PREFIX) and not is_only_watched:
        return next((match.pattern for match in rules.requests.asked_in(quote)), pattern)
    if pattern.startswith(PREFIX) and (subject := "".join(finding.details.get("subject", [])[:1])):
        # Earlier releases took `/usr/bin/find` and `command find` for other programs than `find`.
        command, _, line = quote.rpartition(" -> ")
        if simple_commands(subject) != [subject.split()] and (found := find_refusal(command, line)):
            return pattern_of(found.kind, found.subject, found.culprit)
    return pattern


def _paths(finding: Finding, rules: RulesAnalyser) -> Iterator[str]:
    yield from finding.details.get("paths", ())
    for quote in finding.items("evidence"):
        call, _, line = str(quote).rpartition(" -> ")
        if missing := find_missing(Excerpt("failure", line, *call.partition(" ")[::2])):
            folder = os.path.dirname(missing.name) if os.path.isabs(missing.name) else ""
            yield rules.tree.path_in_repository(missing.name, folder)


def _with_details(old: Finding, rules: RulesAnalyser, pattern: str) -> Finding:
    """Add today's details. Today's patch counts as offered, so that a person's draft stays."""
    finding = old.changed(pattern=pattern)
    if pattern.startswith(PATH) and (paths := list(dict.fromkeys(_paths(old, rules)))):
        weight = old.weight if old.details else min(old.weight, _UNSURE)
        finding = finding.changed(details=old.details | {"paths": paths}, weight=weight)
    elif pattern.startswith(PREFIX) and pattern != old.pattern:
        subject = pattern.partition(" ")[2].removesuffix(f" {old.details.get('culprit', [''])[0]}")
        finding = finding.changed(details=old.details | {"subject": [subject]})
    if old.has_draft and (patch := rules.patch_for(finding)):
        finding = finding.changed(offered=[*old.items("offered"), patch.digest])
    return finding
