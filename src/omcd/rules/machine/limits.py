"""Too much on one machine: spend, quota, or sessions that multiply."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from omcd.base.wording import clock_time, dollars, iso, span
from omcd.model.events import BudgetExceeded, QuotaExhausted, QuotaLow, SessionRunaway
from omcd.model.facts import Quota
from omcd.model.subjects import Subject
from omcd.model.verdicts import Skipped, Verdict
from omcd.rules.context import Conclusion, MachineContext, Rule, cannot_tell

# The quota events have two reasons. A window of any other length takes the one on its side of this.
_LONG_WINDOW = timedelta(days=1)


def describe(quota: Quota, now: datetime) -> str:
    pace = ""
    if quota.is_paid:
        pace = ", and until then the work goes on for money"
    elif (at := quota.runs_out_at) and at > now:
        pace = f", and at this pace it runs out at {clock_time(at, now)}"
    reset = clock_time(quota.resets_at, now)
    return f"{quota.used_percent:.0f}% of {quota.title} is used; it is reset at {reset}{pace}"


def _quotas(ctx: MachineContext) -> Iterator[Conclusion]:
    """Accounts that have used most of one of their plan's windows."""
    for quota in ctx.machine.quotas:
        is_low = quota.used_percent >= ctx.settings.quota_low_percent
        if is_low and not ctx.is_over(quota.resets_at, timedelta()):
            subject = Subject.trouble(quota.account, iso(quota.resets_at))
            if quota.is_paid:
                yield Skipped(subject, "it is more than low", is_undecided=True)
            event = QuotaExhausted if quota.is_paid else QuotaLow
            yield Verdict(
                reason=event.FIVE_HOUR if quota.length < _LONG_WINDOW else event.SEVEN_DAY,
                subject=subject,
                message=describe(quota, ctx.now),
                fields={"used_percent": quota.used_percent, "resets_at": iso(quota.resets_at)},
                account=quota.account,
                program=quota.program,
                advice="leave less running",
                command="omcd report",
            )


def _daily_budget(ctx: MachineContext) -> Iterator[Conclusion]:
    """The machine's budget for one local day."""
    cost = ctx.machine.spent_today
    budget = ctx.settings.daily_budget
    subject = Subject.daily_budget(ctx.now)
    if budget and cost is None:
        yield cannot_tell(subject)
    elif cost and 0 < budget < cost.usd:
        # Asking about midnight makes the daemon wake then, and clear this incident.
        ctx.is_over(ctx.machine.day_ends_at or ctx.now, timedelta())
        spent = dollars(cost.usd, cost.is_estimated)
        yield Verdict(
            reason=BudgetExceeded.DAILY,
            advice="pause what can wait",
            subject=subject,
            message=f"this machine has spent {spent} today, over its budget of {dollars(budget)}",
            fields={
                "budget_usd": budget,
                "cost_usd": round(cost.usd, 2),
                "estimated": cost.is_estimated,
            },
            command="omcd report --since today",
        )


def _spawning(ctx: MachineContext) -> Iterator[Verdict]:
    """Headless sessions in great numbers, as when a hook starts one that runs the hook."""
    window = ctx.settings.runaway_window
    begun = [
        run
        for run in ctx.machine.recent.values()
        if run.is_headless and run.began_at and ctx.now - window <= run.began_at <= ctx.now
    ]
    # A batch of different jobs that do real work is somebody's script.
    jobs = Counter(run.job for run in begun)
    runs = [run for run in begun if jobs[run.job] > 1 or not (run.last_run or run.is_unfinished)]
    if len(runs) > ctx.settings.spawning_threshold:
        starts = sorted(run.began_at for run in runs if run.began_at)
        oldest = starts[-ctx.settings.spawning_threshold - 1]
        ctx.is_over(oldest, window)  # Wakes the daemon when too few starts are left.
        folder = Counter(run.first_folder for run in runs).most_common(1)[0][0]
        most = f", most often in {folder}" if folder else ""
        yield Verdict(
            reason=SessionRunaway.SPAWNING,
            subject=Subject.trouble("machine", "spawning"),
            message=f"{len(runs):,} headless sessions began in {span(window)}{most}",
            fields={"started": len(runs)},
            level="error",
            advice="look for a hook or a script that starts them, as with `claude -p`",
            command=f"omcd report --since {int(window.total_seconds())}s",
            headline="sees sessions multiply",
        )


RULES = [
    Rule("quotas", (QuotaExhausted, QuotaLow), _quotas),
    Rule("daily_budget", (BudgetExceeded,), _daily_budget),
    Rule("spawning", (SessionRunaway,), _spawning),
]
