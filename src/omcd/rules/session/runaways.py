"""Sessions that repeat themselves, multiply their agents, or spend too fast or too much."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import dollars, listing, shell, short, span
from omcd.model.events import BudgetExceeded, Reason, SessionRunaway
from omcd.model.facts import Record, latest
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.context import Conclusion, Rule, cannot_tell
from omcd.rules.session_context import SessionContext, who_has
from omcd.transcripts.thread import COMPACTIONS_KEPT, Thread


def _runaways(ctx: SessionContext) -> Iterator[Conclusion]:
    for reason, find in (
        (SessionRunaway.REPEATING, _repeating),
        (SessionRunaway.COMPACTING, _compacting),
        (SessionRunaway.FAN_OUT, _fan_out),
        (SessionRunaway.SPEND_RATE, _spend_rate),
    ):
        is_unread = reason is SessionRunaway.SPEND_RATE and ctx.facts.spend is None
        if ctx.is_unknown or (ctx.is_live and is_unread):
            yield cannot_tell(ctx.subject(reason))
        elif ctx.is_live and (verdict := find(ctx)):
            yield verdict


def _repeating_thread(ctx: SessionContext) -> Thread | None:
    session, threshold = ctx.session, ctx.settings.repeat_threshold
    if ctx.process and not ctx.process.may_be_busy:
        return None
    # Between two rounds of a Stop hook's loop, the main thread seems to have finished.
    is_waiting = any(agent.is_unfinished for agent in session.agents)
    is_at_rest = is_waiting or session.was_stopped or (session.main and session.main.halt)
    threads = (
        thread
        for thread in session.threads
        if thread.repetition.replies >= threshold
        and not _is_patient_poll(ctx, thread)
        and (thread.is_unfinished or (thread is session.main and not is_at_rest))
    )
    return next(threads, None)


def _is_patient_poll(ctx: SessionContext, thread: Thread) -> bool:
    repetition, settings = thread.repetition, ctx.settings
    is_slow = max(repetition.seconds, default=0) > settings.wait_call_threshold.total_seconds()
    waits = is_slow or repetition.has_slept
    return waits and thread.at - (repetition.since or thread.at) <= settings.poll_threshold


def _repeating(ctx: SessionContext) -> Verdict | None:
    if (thread := _repeating_thread(ctx)) is None:
        return None
    replies, call = thread.repetition.replies, thread.repetition.call
    story = f"{who_has(thread)} made {replies} replies in a row with nothing new"
    story += f", in {call.tool}" if call else ""
    fields = {"agent_id": thread.agent_id, "tool": call and call.tool, "replies": replies}
    verdict = _verdict(ctx, SessionRunaway.REPEATING, story, fields)
    verdict = replace(verdict, detail=thread.quote(call))
    return _with_cause(ctx, verdict, thread, thread.repetition.since)


def _compacting(ctx: SessionContext) -> Verdict | None:
    """A thread that fills its context again and again, and forgets what it has read each time."""
    threads = ctx.session.threads
    by_shell = (thread.results.last_edit.at for thread in threads)
    changed_at = latest(*by_shell, *(thread.edits.changed_at for thread in threads))
    is_at_rest = ctx.process and not ctx.process.may_be_busy
    for thread in () if is_at_rest or _repeating_thread(ctx) else threads:
        times = thread.run.compactions
        is_fruitless = len(times) == COMPACTIONS_KEPT and not (changed_at and changed_at > times[0])
        if is_fruitless and (thread.is_unfinished or (thread is ctx.session.main and ctx.process)):
            how_often = f"{len(times)} times in {span(times[-1] - times[0])}"
            story = f"{who_has(thread)} been compacted {how_often}, with no edit or commit"
            verdict = _verdict(ctx, SessionRunaway.COMPACTING, story, {"agent_id": thread.agent_id})
            return _with_cause(ctx, verdict, thread, times[0])
    return None


def _with_cause(
    ctx: SessionContext, verdict: Verdict, thread: Thread, began: datetime | None
) -> Verdict:
    """Name what starts a loop's next round, and suggest the command that ends that."""
    sent_back_at, stop = thread.run.sent_back_at, shell("omcd", "stop", short(ctx.session.id))
    is_sent_back = sent_back_at is not None and sent_back_at >= (began or sent_back_at)
    if is_sent_back and ctx.modes:
        cause = listing([mode.name for mode in ctx.modes])
        advice, command = "stop it, which switches that off", stop
    elif thread.goal == "set":
        cause = "its goal"
        advice, command = f"type /goal clear {ctx.where}", ctx.pane_command
    elif is_sent_back:
        cause = "a Stop hook"
        advice = "stop its turn, and look at the hook"
        command = ctx.pane_command if ctx.account.why_not_steered else stop
    else:
        return verdict
    message = f"{verdict.message}, kept going by {cause}"
    return replace(verdict, message=message, advice=advice, command=command)


def _is_too_much(
    ctx: SessionContext, amounts: Sequence[tuple[datetime, float]], limit: float
) -> bool:
    """Whether the amounts within the window pass the limit."""
    reached = 0.0
    for at, amount in reversed(amounts):
        if at <= ctx.now and (reached := reached + amount) > limit:
            return not ctx.is_over(at, ctx.settings.runaway_window)
    return False


def _fan_out(ctx: SessionContext) -> Verdict | None:
    starts = sorted(filter(None, (agent.began_at for agent in ctx.session.agents)))
    window = ctx.settings.runaway_window
    if not _is_too_much(ctx, [(at, 1) for at in starts], ctx.settings.fan_out_threshold):
        return None
    number = sum(ctx.now - window <= at <= ctx.now for at in starts)
    story = f"has started {number:,} agents in {span(window)}"
    return _verdict(ctx, SessionRunaway.FAN_OUT, story, {"agents": number})


def _spend_rate(ctx: SessionContext) -> Verdict | None:
    spend, window = ctx.facts.spend, ctx.settings.runaway_window
    amounts = [(at, cost.usd) for at, cost in spend.charges] if spend else []
    if not (spend and _is_too_much(ctx, amounts, ctx.settings.spend_rate_threshold)):
        return None
    cost = spend.within(window, ctx.now)
    story = f"has spent {dollars(cost.usd, cost.is_estimated)} in {span(window)}"
    return _verdict(ctx, SessionRunaway.SPEND_RATE, story, {"cost_usd": round(cost.usd, 2)})


def _verdict(ctx: SessionContext, reason: Reason, story: str, fields: Record) -> Verdict:
    return ctx.verdict(reason, reason, story, fields, level="error", **_way_to_brake(ctx))


def _way_to_brake(ctx: SessionContext) -> dict[str, str]:
    """The advice and the command that would stop a session's spending, and can be taken back."""
    process, account = ctx.process, ctx.account
    if process and not process.failed_pause and not account.why_read_only:
        verb = "stop" if process.pause else "pause"
        if verb == "pause" or not account.why_only_paused:
            command = shell("omcd", verb, short(ctx.session.id))
            return {"advice": f"{verb} it if that is not meant", "command": command}
    return {"advice": f"press Esc {ctx.where} if that is not meant", "command": ctx.pane_command}


def _session_budget(ctx: SessionContext) -> Iterator[Conclusion]:
    """Sessions that pass a multiple of their budget. Only the last day's crossings count."""
    spend, budget = ctx.facts.spend, ctx.settings.session_budget
    if ctx.is_unknown or (ctx.is_live and spend is None):
        passed = (each for each in ctx.memory.reported if each.startswith(ctx.subject("budget")))
        yield from (cannot_tell(Subject(subject)) for subject in passed)
    if not (budget and spend and ctx.is_live):
        return
    whole = spend.whole
    multiples = int(whole.usd // budget)
    limit, reached = multiples * budget, spend.earlier.usd
    if reached >= limit:
        return
    passed_at = next(
        (at for at, cost in spend.charges if (reached := reached + cost.usd) >= limit), ctx.now
    )
    if not ctx.is_over(passed_at, ctx.settings.budget_window):
        yield ctx.verdict(
            f"budget {multiples}",
            BudgetExceeded.SESSION,
            f"has passed {dollars(limit)}: it has cost {dollars(whole.usd, whole.is_estimated)}",
            {"budget_usd": limit, "cost_usd": round(whole.usd, 2), "estimated": whole.is_estimated},
            **_way_to_brake(ctx),
        )


RULES = [
    Rule("runaways", (SessionRunaway,), _runaways),
    Rule("session_budget", (BudgetExceeded,), _session_budget),
]
