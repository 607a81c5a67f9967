"""Findings, and the candidates that are merged into them."""

import hashlib
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

from omcd.base.redact import redact_all, redact_eagerly
from omcd.base.wording import count, iso
from omcd.host.values import as_id, as_int, as_list, as_record, as_text, as_time
from omcd.model.facts import Record

FINDING_FORMAT = 1
LESSONS = "## Lessons\n\n"  # Starts the new text of a patch that adds a rule.
# What the rules need in order to describe a pattern again, such as the paths that were asked for.
Details = dict[str, list[str]]
Author = Literal["you", "rules", "model"]
_DAY = timedelta(days=1)


class Status(StrEnum):
    WATCH = "watch"
    OPEN = "open"
    APPLIED = "applied"
    REJECTED = "rejected"
    CLOSED = "closed"  # The fault is gone, or another finding covers it.


class Patch(NamedTuple):
    file: str
    old_text: str
    new_text: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:16]

    @property
    def may_add_secret(self) -> bool:
        """Whether the new text holds a possible credential, or the mark that replaced one."""
        old, new = (redact_eagerly(text).count("[redacted") for text in self[1:])
        return new > old


def as_patch(value: object) -> Patch | None:
    record = as_record(value)
    file, old, new = record.get("file"), record.get("old_text") or "", record.get("new_text")
    if isinstance(file, str) and isinstance(old, str) and isinstance(new, str):
        return Patch(file, old, new)
    return None


class Teaching(NamedTuple):
    """What a model's answer said of a finding: the ids of its evidence, a rule and a file."""

    ids: Sequence[str] = ()
    rule: str | None = None
    file: str | None = None


class Occurrence(NamedTuple):
    session_began_at: datetime
    first: datetime
    last: datetime
    quote: str


@dataclass
class Candidate:
    """A pattern as one analysis saw it. `weight` says how surely it points at a fix, up to 1."""

    pattern: str
    title: str = ""
    weight: float = 0
    occurrences: dict[str, Occurrence] = field(default_factory=dict)
    patch: Patch | None = None
    # Set by the rules, never by a model. Their title and patch then cover all sessions so far.
    details: Details | None = None
    resolution: str | None = None  # If set, the fault is gone, and this says why.
    needs_extra_session: bool = False  # Set for a request whose quotes share no word.
    teaching: Teaching | None = None
    # Set for a model's answer, which replaces all the evidence but that of these stored sessions.
    kept_sessions: Collection[str] | None = None
    dispute: str | None = None  # Why a model takes the finding for wrong.

    def add(self, session: str, began_at: datetime, at: datetime, quote: str) -> None:
        known = self.occurrences.get(session, Occurrence(began_at, at, at, quote))
        self.occurrences[session] = known._replace(
            first=min(known.first, at), last=max(known.last, at)
        )


@dataclass(frozen=True)
class Finding:
    """A view of a stored record, which keeps whatever fields omcd does not know."""

    record: Mapping[str, Any]

    @classmethod
    def parse(cls, record: Record) -> Self:
        """Raise ValueError unless omcd can change this record without losing any of it."""
        if not as_id(record.get("id")) or not as_text(record.get("pattern")):
            raise ValueError("it has no id, or no pattern")
        if record.get("status") not in list(Status):
            raise ValueError(f"its status is none of {', '.join(Status)}")
        for key in ("sessions", "evidence", "history", "offered"):
            if not isinstance(record.get(key), list | None):
                raise ValueError(f"its {key} is not a list")
        if record.get("patch") is not None and as_patch(record["patch"]) is None:
            raise ValueError("its patch lacks file or new_text")
        return cls(record)

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def status(self) -> Status:
        return Status(self.record["status"])

    @property
    def pattern(self) -> str:
        return str(self.record["pattern"])

    @property
    def title(self) -> str:
        return as_text(self.record.get("title")) or self.pattern

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(map(str, self.items("sessions"))))

    @property
    def patch(self) -> Patch | None:
        return as_patch(self.record.get("patch"))

    @property
    def has_draft(self) -> bool:
        return self.patch is not None and self.record.get("patch_drafted_at") is not None

    @property
    def skips(self) -> int:
        return max(0, as_int(as_record(self.record.get("skipped")).get("count")) or 0)

    @property
    def regression_of(self) -> str | None:
        return as_id(self.record.get("regression_of"))

    @property
    def details(self) -> Details:
        stored = as_record(self.record.get("details"))
        return {key: list(map(str, as_list(values))) for key, values in stored.items()}

    @property
    def teaching(self) -> Teaching:
        stored = as_record(self.record.get("teaching"))
        ids = list(map(str, as_list(stored.get("ids"))))
        return Teaching(ids, as_text(stored.get("rule")), as_text(stored.get("file")))

    @property
    def is_undecided(self) -> bool:
        return self.status in (Status.WATCH, Status.OPEN)

    @property
    def is_untouched(self) -> bool:
        """Whether nobody has decided the finding, skipped it or drafted a patch for it."""
        return self.is_undecided and not (self.has_draft or self.skips)

    @property
    def has_rules_patch(self) -> bool:
        return not self.has_draft and self.record.get("patch_by") == "rules"

    @property
    def is_answered(self) -> bool:
        """Whether a model has given the title and the patch, so that the rules leave them alone."""
        return bool(self.teaching.ids) and not self.has_rules_patch

    @property
    def opened_at(self) -> datetime | None:
        history = map(as_record, self.items("history"))
        times = (as_time(h.get("at")) for h in history if h.get("event") in ("opened", "regressed"))
        return max(filter(None, times), default=self.time("last_seen"))

    @property
    def weight(self) -> float:
        weight = self.record.get("weight")
        return min(max(weight, 0), 1) if isinstance(weight, int | float) else 0.5

    def items(self, key: str) -> list[Any]:
        return as_list(self.record.get(key))

    def time(self, key: str) -> datetime | None:
        return as_time(self.record.get(key))

    def changed(self, **fields: object) -> "Finding":
        """A copy with these fields set, or dropped where they are None."""
        record = {**self.record, **fields}
        return Finding({k: v for k, v in record.items() if v is not None or k not in fields})

    def noting(self, now: datetime, event: str, **details: object) -> "Finding":
        step = {"at": iso(now), "event": event, **details}
        return self.changed(history=[*self.items("history"), step])

    def closed(self, now: datetime, why: str) -> "Finding":
        closed = self.changed(status=Status.CLOSED.value, closed_at=iso(now))
        return closed.noting(now, "closed", note=why)

    def as_twin_of(self, kept: "Finding", now: datetime) -> "Finding":
        """Give up the pattern to another finding of the same fault, and close if untouched."""
        why = f"it is the same fault as {kept.id}"
        twin = self.closed(now, why) if self.is_untouched else self
        return twin.changed(pattern=f"twin:{self.pattern}")

    def with_patch(self, patch: Patch | None, now: datetime, by: Author) -> "Finding":
        """Set the patch, or take it away. The one that it replaces moves to the history."""
        finding = self
        if self.patch:
            kept = {k: self.record[k] for k in ("patch", "patch_drafted_at") if k in self.record}
            finding = self.noting(now, "patch_replaced", **kept)
        drafted_at = iso(now) if by == "you" else None
        fields = patch and patch._asdict()
        return finding.changed(patch=fields, patch_drafted_at=drafted_at, patch_by=patch and by)


def without_secrets(finding: Finding) -> Finding:
    """Redact what a finding quotes, and drop a patch that may hold a secret.

    An earlier release redacted less, and its findings are still in users' stores. A patch that a
    person wrote is kept, and so is a model's unless the model may have copied a secret.
    """
    quoting = filter(finding.record.get, ("title", "evidence", "details"))
    clean = finding.changed(**{k: redact_all(finding.record[k], redact_eagerly) for k in quoting})
    clean = clean.changed(pattern=_redacted_pattern(finding, clean))
    if history := finding.items("history"):
        clean = clean.changed(history=list(map(_redacted_step, history)))
    is_suspect = finding.patch and finding.patch.may_add_secret and not finding.has_draft
    if is_suspect and finding.record.get("patch_by") != "model":
        return clean.changed(patch=None, patch_by=None)
    if is_suspect and clean.items("evidence") != finding.items("evidence"):
        return clean.changed(patch=None, patch_by=None, teaching={"ids": finding.teaching.ids})
    return clean


def _redacted_pattern(finding: Finding, clean: Finding) -> str:
    """The pattern that the rules give the same fault now that its quotes are redacted."""
    kind, _, words = finding.pattern.partition(":")
    if kind != "correction":
        return redact_eagerly(finding.pattern) if kind == "refused" else finding.pattern
    before, after = (str(each.items("evidence")).casefold() for each in (finding, clean))
    kept = ["\0" if word in before and word not in after else word for word in words.split("+")]
    return "correction:" + re.sub(r"\0(\+\0)*", "redacted+value", "+".join(kept))


def _redacted_step(step: object) -> object:
    """An entry of the history, which keeps each patch that was replaced."""
    is_replaced_patch = isinstance(step, dict) and "patch" in step
    is_by_person = "patch_drafted_at" in as_record(step)
    return redact_all(step, redact_eagerly) if is_replaced_patch and not is_by_person else step


def usefulness(finding: Finding) -> float:
    """A score to rank by. Frequency only breaks ties, since frequent faults are often trivial."""
    return (
        4 * finding.weight
        + 3 * (finding.patch is not None)
        + 2 * (finding.regression_of is not None)
        + min(math.log10(max(len(finding.sessions), 1)), 2) / 4
        - min(finding.skips, 4) / 2
        - 2 * ("disputed" in finding.record)
    )


def best_first(findings: Iterable[Finding]) -> list[Finding]:
    order = (Status.OPEN, Status.WATCH, Status.APPLIED, Status.CLOSED, Status.REJECTED)
    return sorted(findings, key=lambda f: (order.index(f.status), -usefulness(f), f.pattern))


class Rate(NamedTuple):
    sessions: int
    days: int

    @property
    def per_week(self) -> float:
        return round(7 * self.sessions / self.days, 1)

    def __str__(self) -> str:
        return f"{self.per_week:g} ({count(self.sessions, 'session')} in {count(self.days, 'day')})"


class Effect(NamedTuple):
    before: Rate
    after: Rate

    def __str__(self) -> str:
        return f"sessions a week: {self.before} before, {self.after} after"

    def fields(self) -> dict[str, object]:
        rates = self._asdict().items()
        return {when: {**rate._asdict(), "per_week": rate.per_week} for when, rate in rates}


def effect_of(finding: Finding, others: Iterable[Finding], now: datetime) -> Effect | None:
    """How often the fault showed before the patch, and since then in the finding's regressions."""
    first, applied = finding.time("first_seen"), finding.time("applied_at")
    if finding.status is not Status.APPLIED or not (first and applied):
        return None
    regression_of = {other.regression_of: other for other in others if other.regression_of}
    sessions, latest = set(), finding
    while later := regression_of.pop(latest.id, None):
        sessions.update(later.sessions)
        latest = later
    return Effect(
        Rate(len(finding.sessions), max(round((applied - first) / _DAY), 1)),
        Rate(len(sessions), max(round((now - applied) / _DAY), 1)),
    )
