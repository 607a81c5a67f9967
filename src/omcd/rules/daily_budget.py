"""The machine's budget for one local day."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from omcd.config.settings import Settings
from omcd.model.events import BudgetExceeded
from omcd.model.spend import Cost
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import MachineCase
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.wording import dollars


def todays_subject(now: datetime) -> Subject:
    return Subject.trouble("daily_budget", str(now.astimezone().date()))


def is_exceeded(cost: Cost | None, settings: Settings) -> bool:
    return cost is not None and 0 < settings.daily_budget < cost.usd


def _judge(case: MachineCase) -> Iterator[Conclusion]:
    cost, budget, subject = (
        case.machine.spent_today,
        case.settings.daily_budget,
        todays_subject(case.now),
    )
    if budget and cost is None:
        yield cannot_tell(subject)
    elif cost and is_exceeded(cost, case.settings):
        local = case.now.astimezone()  # Asking about midnight gets it looked at again then.
        case.is_over(local.replace(hour=0, minute=0, second=0, microsecond=0), timedelta(days=1))
        spent = dollars(cost.usd, cost.is_estimated)
        yield Verdict(
            reason=BudgetExceeded.DAILY,
            subject=subject,
            message=f"this machine has spent {spent} today, over its budget of {dollars(budget)}",
            path="",
            fields={
                "budget_usd": budget,
                "cost_usd": round(cost.usd, 2),
                "estimated": cost.is_estimated,
            },
            command="omcd report --since today",
        )


RULE = Rule("daily_budget", (BudgetExceeded,), _judge)
