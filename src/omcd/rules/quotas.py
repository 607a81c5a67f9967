"""Accounts that have used most of one of their plan's windows."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from omcd.base.wording import clock_time, iso
from omcd.model.events import QuotaLow
from omcd.model.facts import Quota
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import MachineCase
from omcd.rules.rule import Rule

_NAMES = {"five_hour": "five-hour", "seven_day": "weekly"}


def describe(quota: Quota, now: datetime) -> str:
    pace = (
        f", and at this pace it runs out at {clock_time(at, now)}"
        if (at := quota.runs_out_at) and at > now
        else ""
    )
    reset = clock_time(quota.resets_at, now)
    return (
        f"{quota.used_percent:.0f}% of the {_NAMES[quota.window]} quota is used; it is reset at "
        f"{reset}{pace}"
    )


def _judge(case: MachineCase) -> Iterator[Verdict]:
    for quota in case.machine.quotas:
        is_low = quota.used_percent >= case.settings.quota_low_percent
        if is_low and not case.is_over(quota.resets_at, timedelta()):
            yield Verdict(
                reason=QuotaLow(quota.window),
                subject=Subject.trouble(quota.account, iso(quota.resets_at)),
                message=describe(quota, case.now),
                path="",
                fields={"used_percent": quota.used_percent, "resets_at": iso(quota.resets_at)},
                account=quota.account,
                command="omcd report",
            )


RULE = Rule("quotas", (QuotaLow,), _judge)
