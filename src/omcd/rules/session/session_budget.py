"""Sessions that pass a multiple of their budget. One that did so over a day ago is the past."""

from collections.abc import Iterator

from omcd.base.wording import dollars
from omcd.model.events import BudgetExceeded
from omcd.model.subjects import Subject
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import SessionCase


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    spend, budget = case.facts.spend, case.settings.session_budget
    if case.is_unknown or (case.is_live and spend is None):
        passed = (each for each in case.memory.reported if each.startswith(case.subject("budget")))
        yield from (cannot_tell(Subject(subject)) for subject in passed)
    if not (budget and spend and case.is_live):
        return
    whole = spend.whole
    multiples = int(whole.usd // budget)
    limit, reached = multiples * budget, spend.earlier.usd
    if reached >= limit:
        return
    passed_at = next(
        (at for at, cost in spend.charges if (reached := reached + cost.usd) >= limit), case.now
    )
    if not case.is_over(passed_at, case.settings.budget_window):
        yield case.verdict(
            f"budget {multiples}",
            BudgetExceeded.SESSION,
            f"has passed {dollars(limit)}: it has cost {dollars(whole.usd, whole.is_estimated)}",
            {"budget_usd": limit, "cost_usd": round(whole.usd, 2), "estimated": whole.is_estimated},
            command=case.brake_command,
        )


RULE = Rule("session_budget", (BudgetExceeded,), _judge)
