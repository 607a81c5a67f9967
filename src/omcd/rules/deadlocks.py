"""The deadlock detector: reports team tasks that can never run, and the task at fault."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from omcd.base.wording import count, listing, span, why_command
from omcd.model.events import DeadlockDetected, Reason, TaskStalled
from omcd.model.facts import Liveness, Probe, Task, Team
from omcd.model.subjects import Subject
from omcd.model.verdicts import Skipped, Verdict
from omcd.rules import graph
from omcd.rules.context import Conclusion, Context, ProjectContext, Rule, cannot_tell
from omcd.rules.panes import pane_command
from omcd.rules.session_context import SessionContext
from omcd.rules.team_fixes import TeamFix, copy_subject, drop_waits

# Caps the work on a huge team: once its verdicts list this many blocked tasks in all, each further
# verdict lists only the tasks that wait directly for its cause.
_MAX_LISTED_TASKS = 100_000
_NOT_STARTED = ("pending", "blocked")
_RESTING_ON_SILENCE = (TaskStalled.LEASE_EXPIRED, TaskStalled.NEVER_STARTED, TaskStalled.OWNER_GONE)
_INTERVENTION = {"type": "deadlock", "suggested_action": "warn", "auto_execute": False}


class Stall(NamedTuple):
    causes: list[str]  # The tasks at fault: one, or those of a cycle.
    verdict: Verdict
    # None if one task is at fault. That fix quotes the task's text, so only `omcd why` builds it.
    fix: TeamFix | None = None

    @property
    def is_cycle(self) -> bool:
        return self.verdict.reason in (DeadlockDetected.CYCLE, TaskStalled.CYCLE)


def in_order(task_ids: Iterable[str]) -> list[str]:
    """Sort ids so that 10 follows 9."""
    return sorted(task_ids, key=lambda task_id: (len(task_id), task_id))


def waits_of(team: Team) -> dict[str, list[str]]:
    """For each task that has not begun, the dependencies that are not completed."""
    completed = {task.id for task in team.tasks if task.status == "completed"}
    return {
        task.id: [other for other in task.depends_on if other not in completed]
        for task in team.tasks
        if task.status in _NOT_STARTED
    }


def stalls_of(ctx: Context, team: Team, has_live_leader: bool) -> list[Stall]:
    has_begun = any(task.status not in _NOT_STARTED for task in team.tasks)
    if failure := team.start_failure:
        # If tasks have changed since the failure, a later start has worked.
        has_changed = team.changed_at and team.changed_at - failure.at > ctx.settings.grace
        if not (has_begun and has_changed):
            story = "it failed to start"
            advice = "fix the cause, and tell its leader to start the team again"
            return [_of_whole_team(team, TaskStalled.START_FAILED, story, advice, failure.error)]
    stalls = list(_stalled_tasks(ctx, team, has_live_leader))
    is_unstarted = bool(team.tasks) and not has_begun and not team.incomplete
    created, threshold = team.created_at, ctx.settings.team_start_threshold
    should_have_begun = has_live_leader and is_unstarted and not stalls
    if should_have_begun and created and ctx.is_over(created, threshold):
        story = f"no task has begun in {span(ctx.now - created)}"
        advice = "tell its leader to look at the workers, and to start them again"
        return [_of_whole_team(team, TaskStalled.NEVER_STARTED, story, advice, None)]
    return stalls


def _of_whole_team(
    team: Team, reason: TaskStalled, story: str, advice: str, detail: str | None
) -> Stall:
    waiting = in_order(waits_of(team))
    verdict = _verdict(team, reason, [], story, {"tasks": waiting}, why_command(team.name))
    return Stall(waiting, replace(verdict, advice=advice, detail=detail), TeamFix(advice))


def _stalled_tasks(ctx: Context, team: Team, has_live_leader: bool) -> Iterator[Stall]:
    tasks, waits = {task.id: task for task in team.tasks}, waits_of(team)
    for cycle in graph.cycles(waits):
        yield _judge_cycle(ctx, team, tasks, waits, in_order(cycle))
    waiters, listed = graph.reverse(waits), 0
    rerun = _rerun_tasks(team) - waiters.keys()
    abandoned = _abandoned_tasks(ctx, team, has_live_leader, rerun)
    for task_id in in_order((waiters.keys() | tasks.keys()) - rerun):
        task = tasks.get(task_id)
        cause = abandoned.get(task_id) or _root_cause(ctx, team, task, task_id in waiters)
        if cause is None:
            continue
        reason, story = cause
        behind = waiters.get(task_id, [])
        if listed < _MAX_LISTED_TASKS:
            behind = list(graph.reachable(waiters, task_id))[1:]
        listed += len(behind)
        behind = in_order(behind)
        blocks = f", which blocks {count(len(behind), 'task')}: {listing(behind)}" if behind else ""
        message = f"task {task_id} {story}{blocks}"
        fields = {"task_id": task_id, "tasks": behind, "agents": _owners(tasks, behind)}
        command = why_command(f"{team.name}/{behind[0] if behind else task_id}")
        verdict = _verdict(team, reason, [task_id], message, fields, command)
        detail = ": ".join(filter(None, (task.subject, task.error))) if task else None
        advice = "run that task again" if task else "drop the waits for that task"
        yield Stall([task_id], replace(verdict, advice=advice, detail=detail or None))


def _rerun_tasks(team: Team) -> set[str]:
    """The ids of tasks that have a copy, which `team_fixes.fix_for` adds to replace them."""
    originals = {copy_subject(task): task.id for task in team.tasks}
    return {originals[task.subject] for task in team.tasks if task.subject in originals}


def _abandoned_tasks(
    ctx: Context, team: Team, has_live_leader: bool, rerun: set[str]
) -> dict[str, tuple[TaskStalled, str]]:
    """Each dead worker's current task, or else its next one, with the reason to report for it."""
    statuses = ("in_progress", *(_NOT_STARTED if has_live_leader else ()))
    found = {}
    for name, probe, heartbeat in team.workers:
        own = [
            t for t in team.tasks if t.owner == name and t.status in statuses and t.id not in rerun
        ]
        last = heartbeat or team.created_at
        has_left_work = own and probe is Probe.GONE
        if has_left_work and last and ctx.is_over(last, ctx.settings.heartbeat_threshold):
            task = min(own, key=lambda task: statuses.index(task.status))
            found[task.id] = TaskStalled.OWNER_GONE, f"belongs to {name}, whose process is gone"
    return found


def _root_cause(
    ctx: Context, team: Team, task: Task | None, is_awaited: bool
) -> tuple[TaskStalled, str] | None:
    if task is None:
        # The task that seems to be missing may be the one that could not be read.
        return None if team.incomplete else (TaskStalled.MISSING_DEPENDENCY, "does not exist")
    if task.status == "failed" and is_awaited:
        return TaskStalled.FAILED_DEPENDENCY, "failed"
    lease = task.leased_until if task.status == "in_progress" else None
    if lease and ctx.is_over(lease, timedelta()):
        return TaskStalled.LEASE_EXPIRED, f"has a lease that ran out {span(ctx.now - lease)} ago"
    return None


def _judge_cycle(
    ctx: Context, team: Team, tasks: Mapping[str, Task], waits: graph.Graph, cycle: list[str]
) -> Stall:
    owners = _owners(tasks, cycle)
    fix = drop_waits(team, graph.cuts(waits, cycle))
    fields: dict[str, Any] = {"tasks": cycle, "agents": owners}
    reason: Reason = TaskStalled.CYCLE
    if len(owners) >= ctx.settings.deadlock_check_threshold:
        reason = DeadlockDetected.CYCLE
        fields["intervention"] = _INTERVENTION
        message = f"{listing(owners)} wait on each other through tasks {listing(cycle)}"
    elif len(cycle) > 1:
        message = f"tasks {listing(cycle)} wait on each other"
    else:
        message = f"task {cycle[0]} waits on itself"
    command = fix.command or why_command(f"{team.name}/{cycle[0]}")
    verdict = _verdict(team, reason, cycle, message, fields, command)
    return Stall(cycle, replace(verdict, advice=fix.advice), fix)


def chain_from(team: Team, task_id: str, root_causes: Container[str]) -> list[str]:
    """The shortest chain of waits from a task to a root cause. With no cause, the longest chain."""
    waiter_of = graph.reachable(waits_of(team), task_id)
    farthest = next(reversed(waiter_of))
    chain = [next((each for each in waiter_of if each in root_causes), farthest)]
    while waiter := waiter_of[chain[-1]]:
        chain.append(waiter)
    return chain[::-1]


def _owners(tasks: Mapping[str, Task], task_ids: Iterable[str]) -> list[str]:
    return in_order({owner for task_id in task_ids if (owner := tasks[task_id].owner)})


def _verdict(
    team: Team,
    reason: Reason,
    subjects: list[str],
    message: str,
    fields: dict[str, Any],
    command: str,
) -> Verdict:
    return Verdict(
        reason=reason,
        subject=Subject.record(team.path, *subjects),
        message=f"{'its task list' if team.is_one_session else f'team {team.name}'}: {message}",
        path=team.path,
        fields={"session_id": team.leader, "team": team.name} | fields,
        level="error" if reason is DeadlockDetected.CYCLE else "warning",
        command=command,
        sessions=(team.leader,) if team.leader else (),
        rests_on_silence=reason in _RESTING_ON_SILENCE,
    )


def _is_in_use(ctx: ProjectContext, team: Team) -> bool:
    return has_live_leader(ctx, team) or bool(
        team.changed_at and not ctx.is_over(team.changed_at, ctx.settings.debris_age)
    )


def has_live_leader(ctx: ProjectContext, team: Team) -> bool:
    return team.leader is not None and ctx.liveness(team.leader) is Liveness.ALIVE


def _teams(ctx: ProjectContext) -> Iterator[Conclusion]:
    for team in ctx.project.teams:
        subject = Subject.file(team.path)
        if team.leader and any(process.pause for process in ctx.running(team.leader)):
            yield Skipped(subject, "its leader is paused", is_undecided=True)
        elif _is_in_use(ctx, team):
            yield from (stall.verdict for stall in stalls_of(ctx, team, has_live_leader(ctx, team)))
        elif ctx.liveness(team.leader) is Liveness.UNKNOWN:
            yield cannot_tell(subject)
        else:
            yield Skipped(subject, "the team has been quiet for longer than debris_age")


def _own_team(ctx: SessionContext) -> Iterator[Conclusion]:
    """Judge the team that Claude Code itself, not OMC, keeps for a session, while that lives."""
    team = ctx.facts.team
    if team and ctx.is_unknown:
        yield cannot_tell(Subject.file(team.path))
    elif team and ctx.process:
        for stall in stalls_of(ctx, team, has_live_leader=True):
            command = pane_command(ctx.process, ctx.account) or stall.verdict.command
            yield replace(stall.verdict, command=command)


RULES = [Rule("teams", (DeadlockDetected, TaskStalled), _teams)]
OWN_TEAM = Rule("own_team", (DeadlockDetected, TaskStalled), _own_team)
