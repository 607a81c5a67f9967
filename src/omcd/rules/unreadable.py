"""Files and folders that cannot be read."""

from collections.abc import Iterator

from omcd.model.events import StateUnreadable
from omcd.model.facts import Obstacle
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict, Urgency, Verdict
from omcd.rules.case import BaseCase
from omcd.rules.rule import Conclusion, Rule


def is_settled(case: BaseCase, obstacle: Obstacle) -> bool:
    """Whether a file has been unreadable for long enough. Upstream overwrites in place."""
    written, delay = obstacle.modified_at, case.settings.unreadable_delay
    if not obstacle.may_be_mid_write or written is None or written - case.now > delay:
        return True
    return case.is_over(written, delay)


def _judge(case: BaseCase) -> Iterator[Conclusion]:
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


RULE = Rule("unreadable", (StateUnreadable,), _judge)
