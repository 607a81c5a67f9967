"""Runs every rule over a project, then applies holds, undos and the debris age."""

from dataclasses import replace
from datetime import datetime, timedelta

from omcd.config.settings import Settings
from omcd.model.facts import Memory, Project
from omcd.model.verdicts import Decision, Verdict
from omcd.rules.agents import judge_agents
from omcd.rules.case import Case
from omcd.rules.deadlock import judge_teams
from omcd.rules.loops import baseline_of, judge_loops
from omcd.rules.modes import judge_conflicts, judge_modes
from omcd.rules.reports import judge_files
from omcd.rules.tidying import judge_leftovers, judge_locks


def decide(project: Project, memory: Memory, settings: Settings, now: datetime) -> Decision:
    case = Case(project, settings, now, memory)
    found = [*judge_locks(case), *judge_agents(case), *judge_modes(case)]
    spared = [verdict for verdict in found if _is_spared(case, verdict)]
    if spared:
        found = [verdict for verdict in found if not _is_spared(case, verdict)]
    leaving = {verdict.path for verdict in found if verdict.change}
    found += [
        *judge_loops(case, leaving),
        *judge_conflicts(case, leaving),
        *judge_teams(case),
        *judge_files(case),
        *judge_leftovers(case),
    ]
    is_holding = memory.hold_until is not None and not case.is_over(memory.hold_until, timedelta())
    held = [verdict for verdict in found if is_holding and verdict.rests_on_silence]
    standing = [verdict for verdict in found if not (is_holding and verdict.rests_on_silence)]
    verdicts = tuple(_mark_debris(case, verdict) for verdict in standing)
    return Decision(
        verdicts=verdicts,
        held=tuple(held),
        spared=tuple(spared),
        undecided=frozenset(case.undecided.union(verdict.subject for verdict in held)),
        baselines={mode.path: base for mode in project.modes if (base := baseline_of(case, mode))},
        next_crossing=case.next_crossing,
    )


def _is_spared(case: Case, verdict: Verdict) -> bool:
    """What was undone is left alone until it shows new activity, or for the debris age."""
    reprieve = case.memory.reprieves.get(verdict.subject)
    return (
        reprieve is not None
        and not (verdict.since and verdict.since > reprieve.activity)
        and not case.is_over(reprieve.at, case.settings.debris_age)
    )


def _mark_debris(case: Case, verdict: Verdict) -> Verdict:
    if verdict.since and case.now - verdict.since > case.settings.debris_age:
        return replace(verdict, level="info", debris=True)
    return verdict
