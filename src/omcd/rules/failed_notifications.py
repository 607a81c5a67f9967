"""Endpoints that do not take their messages. The notifier logs this itself."""

from collections.abc import Iterator

from omcd.base.wording import count, span
from omcd.model.events import NotifyFailed
from omcd.model.subjects import Subject
from omcd.model.verdicts import Urgency, Verdict
from omcd.rules.case import MachineCase
from omcd.rules.rule import Rule


def _judge(case: MachineCase) -> Iterator[Verdict]:
    for position, since, reason, waiting in case.machine.failing_endpoints:
        backlog = f", and has {count(waiting, 'message')} still to take" if waiting else ""
        yield Verdict(
            reason=reason,
            subject=Subject.trouble("notify_urls", str(position)),
            message=(
                f"entry {position} of notify_urls has failed for {span(case.now - since)}{backlog}"
            ),
            path="",
            command="omcd notify test",
            urgency=Urgency.SHOWN,
        )


RULE = Rule("failed_notifications", (NotifyFailed,), _judge)
