"""Evidence and state that cannot be read, in whichever scope."""

from collections.abc import Iterator

from omcd.base.wording import span
from omcd.model.events import EvidenceLost, StateUnreadable
from omcd.model.facts import Obstacle
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict, Urgency, Verdict
from omcd.rules.case import BaseCase, Conclusion, Rule


def is_settled(case: BaseCase, obstacle: Obstacle) -> bool:
    """Whether a file has been unreadable for long enough. Upstream overwrites in place."""
    written, delay = obstacle.modified_at, case.settings.unreadable_delay
    if not obstacle.may_be_mid_write or written is None or written - case.now > delay:
        return True
    return case.is_over(written, delay)


def _unreadable(case: BaseCase) -> Iterator[Conclusion]:
    """Files and folders that cannot be read."""
    for obstacle in case.obstacles:
        subject = Subject.file(obstacle.path)
        if not isinstance(obstacle.reason, StateUnreadable):
            continue
        if not is_settled(case, obstacle):
            yield NoVerdict(subject, "a hook may still be writing it", is_undecided=True)
            continue
        yield Verdict(
            reason=obstacle.reason,
            subject=subject,
            message=f"{case.relative(obstacle.path)} {obstacle.detail}; left as it is",
            path=obstacle.path,
            urgency=Urgency.LOGGED,
            # A folder that is denied today may not have changed for a year.
            since=None if obstacle.reason is StateUnreadable.DENIED else obstacle.modified_at,
        )


def _lost_evidence(case: BaseCase) -> Iterator[Verdict]:
    """Evidence of life that has gone missing. Its sessions are `unknown` meanwhile."""
    lasts = case.settings.lost_evidence_limit
    for path, reason, story, lost_at in case.obstacles:
        if isinstance(reason, EvidenceLost) and not case.is_over(lost_at or case.now, lasts):
            yield Verdict(
                reason=reason,
                subject=Subject.file(path),
                message=(
                    f"{path} {story}, so omcd cannot judge what depends on it;"
                    f" that is left alone until it is back, or for {span(lasts)}"
                ),
                path=path,
                command="omcd doctor",
            )


RULES = [
    Rule("unreadable", (StateUnreadable,), _unreadable),
    Rule("lost_evidence", (EvidenceLost,), _lost_evidence),
]
