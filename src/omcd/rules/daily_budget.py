"""The machine's budget for one local day."""

from collections.abc import Iterator
from datetime import timedelta

from omcd.base.wording import dollars
from omcd.model.events import BudgetExceeded
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import MachineCase
from omcd.rules.rule import Conclusion, Rule, cannot_tell


def _judge(case: MachineCase) -> Iterator[Conclusion]:
    cost, budget, subject = (
        case.machine.spent_today,
        case.settings.daily_budget,
        Subject.daily_budget(case.now),
    )
    if budget and cost is None:
        yield cannot_tell(subject)
    elif cost and 0 < budget < cost.usd:
        # Asking about midnight gets it looked at again then.
        case.is_over(case.machine.day_ends_at or case.now, timedelta())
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
