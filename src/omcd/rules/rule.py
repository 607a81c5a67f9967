"""What a rule is, and the reasons for finding nothing that several rules share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from omcd.base.wording import span
from omcd.model.events import Reason
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict, Verdict
from omcd.rules.case import BaseCase

C_contra = TypeVar("C_contra", bound=BaseCase, contravariant=True)
Conclusion = Verdict | NoVerdict


@dataclass(frozen=True)
class Rule(Generic[C_contra]):
    """A rule. `judge` goes through the subjects of one scope, and concludes something of each."""

    name: str
    events: tuple[type[Reason], ...]
    judge: Callable[[C_contra], Iterable[Conclusion]]
    # Whether an undo spares a subject from this rule until the subject shows new activity.
    heeds_undo: bool = False
    # A rule that acts on what others have found runs after those with a lower number.
    follows: int = 0


def cannot_tell(subject: Subject) -> NoVerdict:
    return NoVerdict(subject, "its evidence cannot be read, so it is left alone", is_undecided=True)


def spared_by_stranger(subject: Subject) -> NoVerdict:
    return NoVerdict(subject, "a Claude Code of no known account works here, and may be using it")


def not_yet(subject: Subject, silence: timedelta, threshold: timedelta) -> NoVerdict:
    return NoVerdict(subject, f"silent for {span(silence)}, and stale only after {span(threshold)}")


def intervention(is_made: bool) -> dict[str, object]:
    """Describe a timeout in upstream's words. omcd only edits a record, and kills nothing."""
    return {"type": "timeout", "suggested_action": "kill", "auto_execute": is_made}
