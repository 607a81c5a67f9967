"""Runs the rules of one scope, applies undos, the wake hold and age, and drops repeats."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, assert_never

from omcd.config.settings import Settings
from omcd.model import events
from omcd.model.memory import Memory
from omcd.model.subjects import Subject
from omcd.model.verdicts import Decision, RuleFailure, Skipped, Urgency, Verdict
from omcd.rules import deadlocks, machine, session, tell_on, unreadable
from omcd.rules.context import Context, MachineContext, ProjectContext, Rule
from omcd.rules.facts import Facts, Machine, Project, SessionFacts
from omcd.rules.project import bad_files, conflicts, loops, old_files, stale_agents, stale_modes
from omcd.rules.session_context import SessionContext

C = TypeVar("C", bound=Context)


def _found_in(package: ModuleType, *shared: Rule[Any]) -> list[Rule[Any]]:
    names = (f"{package.__name__}.{each.name}" for each in iter_modules(package.__path__))
    rules = (*shared, *(rule for name in names for rule in import_module(name).RULES))
    return sorted(rules, key=lambda rule: (rule.follows, rule.events[0].event().rank))


# In order: a rule sees in `ctx.leaving` what those before it are about to change.
PROJECT_RULES: list[Rule[ProjectContext]] = [
    *bad_files.RULES,
    *stale_agents.RULES,
    *stale_modes.RULES,
    *loops.RULES,
    *conflicts.RULES,
    *deadlocks.RULES,
    *unreadable.RULES,
    *old_files.RULES,
    *tell_on.RULES,
]
SESSION_RULES = _found_in(session, deadlocks.OWN_TEAM, *unreadable.RULES, *tell_on.RULES)
MACHINE_RULES = _found_in(machine, *unreadable.RULES)
# These events exclude each other. If several fit a session, only the first is kept.
_STATES = (
    events.SessionCrashed,
    events.SessionHalted,
    events.SessionWaiting,
    events.SessionStuck,
    events.SessionUnfinished,
    events.SessionFinished,
)


class ScopeResult(NamedTuple):
    """What the rules have made of one scope."""

    ctx: Context
    decision: Decision


def decide_together(
    looks: Iterable[tuple[Facts, Memory]], settings: Settings, now: datetime
) -> Iterator[ScopeResult]:
    """Decide for projects and then for their sessions, so that no trouble is reported twice."""
    taken_over: set[Subject] = set()
    for facts, memory in looks:
        result = decide(facts, memory, settings, now, frozenset(taken_over))
        for verdict in result.decision.verdicts:
            if verdict.stands_for and verdict.urgency.needs_person:
                taken_over.add(verdict.stands_for)
        yield result


def decide(
    facts: Facts,
    memory: Memory,
    settings: Settings,
    now: datetime,
    taken_over: frozenset[Subject] = frozenset(),
) -> ScopeResult:
    """Run one scope's rules. `taken_over` is the trouble of sessions that their projects report."""
    match facts:
        case Project():
            return _run(PROJECT_RULES, ProjectContext(facts, settings, now, memory))
        case SessionFacts():
            ctx = SessionContext(facts, settings, now, memory)
            ctx.taken_over = taken_over
            return _run(SESSION_RULES, ctx)
        case Machine():
            return _run(MACHINE_RULES, MachineContext(facts, settings, now, memory))
        case _:
            assert_never(facts)


def _run(rules: Iterable[Rule[C]], ctx: C) -> ScopeResult:
    found, skipped, failures = ctx.found, [], []
    for rule in rules:
        try:
            conclusions = list(rule.judge(ctx))
        except Exception as error:  # noqa: BLE001 - One bad rule never silences the others.
            names = tuple(reasons.event().name for reasons in rule.events)
            failures.append(RuleFailure(rule.name, names, error))
            continue
        for conclusion in conclusions:
            if isinstance(conclusion, Skipped):
                skipped.append(conclusion)
            elif rule.heeds_undo and (spared := _spared(ctx, conclusion)):
                skipped.append(spared)
            else:
                if rule.follows:  # Its verdict replaces an earlier rule's on the same trouble.
                    key = conclusion.subject, conclusion.event
                    found[:] = [each for each in found if (each.subject, each.event) != key]
                found.append(_with_session(ctx, conclusion))
                ctx.leaving.update([conclusion.subject] if conclusion.change else [])
    return ScopeResult(ctx, _decision(ctx, skipped, failures))


def _decision(ctx: Context, skipped: list[Skipped], failures: list[RuleFailure]) -> Decision:
    """Hold back verdicts after a wake, and drop those that repeat another verdict."""
    hold = ctx.memory.hold_until
    is_holding = hold is not None and not ctx.is_over(hold, timedelta())
    standing = [_aged(ctx, v) for v in ctx.found if not (is_holding and v.rests_on_silence)]
    states = [v for reasons in _STATES for v in standing if isinstance(v.reason, reasons)]
    dropped = ctx.taken_over.union(verdict.subject for verdict in states[1:])
    # Keep the session's incident open, so that the project's rule sends no second notification.
    given_way = (
        Skipped(verdict.subject, "another rule reports this", is_undecided=True)
        for verdict in standing
        if verdict.subject in dropped
    )
    return Decision(
        verdicts=tuple(verdict for verdict in standing if verdict.subject not in dropped),
        held=tuple(verdict for verdict in ctx.found if is_holding and verdict.rests_on_silence),
        skipped=(*skipped, *given_way),
        failures=tuple(failures),
        baselines=ctx.baselines,
        next_deadline=ctx.next_deadline,
    )


def _with_session(ctx: Context, verdict: Verdict) -> Verdict:
    owner = ctx.session_named(verdict.sessions[0]) if verdict.sessions else None
    if owner is None:
        return verdict
    account = owner.account.folder if owner.account else verdict.account
    attended_at = owner.main.attended_at if owner.main else None
    return replace(verdict, account=account, attended_at=attended_at)


def _spared(ctx: Context, verdict: Verdict) -> Skipped | None:
    """Skip a subject whose action was undone, until it shows new activity or its grace ends."""
    if verdict.since is None or ctx.undo_grace_end(verdict.subject) is None:
        return None
    if verdict.since > ctx.memory.undo_graces[verdict.subject].activity:
        return None
    why = "an action on it was undone, so it is left alone unless it shows new activity"
    return Skipped(verdict.subject, why)


def _aged(ctx: Context, verdict: Verdict) -> Verdict:
    if verdict.since and ctx.now - verdict.since > ctx.settings.debris_age:
        return replace(verdict, level="info", urgency=Urgency.OLD)
    return verdict
