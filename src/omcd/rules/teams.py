"""Team tasks that can never run. An ordinary chain of waits is silent."""

import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from omcd.model.events import DeadlockDetected, Reason, TaskStalled
from omcd.model.facts import Liveness, Task, Team
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict, Verdict
from omcd.rules import graph
from omcd.rules.case import ProjectCase
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.wording import count, listing, shell, span, why_command

# Past this many listed tasks, a team's further root causes list their direct waiters only.
_MAX_LISTED_TASKS = 100_000


class Stall(NamedTuple):
    causes: list[str]  # The tasks at fault: one, or those of a cycle.
    behind: list[str]
    verdict: Verdict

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
        if task.status in ("pending", "blocked")
    }


def _is_in_use(case: ProjectCase, team: Team) -> bool:
    return _has_live_leader(case, team) or bool(
        team.changed_at and not case.is_over(team.changed_at, case.settings.debris_age)
    )


def _has_live_leader(case: ProjectCase, team: Team) -> bool:
    return team.leader is not None and case.liveness(team.leader) is Liveness.ALIVE


def _judge_all(case: ProjectCase) -> Iterator[Conclusion]:
    for team in case.project.teams:
        subject = Subject.file(team.path)
        if _is_in_use(case, team):
            yield from (stall.verdict for stall in stalls_of(case, team))
        elif case.liveness(team.leader) is Liveness.UNKNOWN:
            yield cannot_tell(subject)
        else:
            yield NoVerdict(subject, "the team has been quiet for over the debris age")


def stalls_of(case: ProjectCase, team: Team) -> Iterator[Stall]:
    tasks, waits = {task.id: task for task in team.tasks}, waits_of(team)
    for cycle in graph.cycles(waits):
        yield Stall(in_order(cycle), [], _judge_cycle(case, team, tasks, waits, in_order(cycle)))
    waiters, listed = graph.reverse(waits), 0
    for task_id in in_order(waiters.keys() | tasks.keys()):
        cause = _root_cause(case, team, tasks.get(task_id), is_awaited=task_id in waiters)
        if cause is None:
            continue
        reason, story = cause
        direct = waiters.get(task_id, [])
        behind = (
            graph.reachable(waiters, task_id, set())[1:] if listed < _MAX_LISTED_TASKS else direct
        )
        listed += len(behind)
        behind = in_order(behind)
        blocks = f", which blocks {count(len(behind), 'task')}: {listing(behind)}" if behind else ""
        message = f"task {task_id} {story}{blocks}"
        fields = {"task_id": task_id, "tasks": behind, "agents": _owners(tasks, behind)}
        command = why_command(f"{team.name}/{behind[0] if behind else task_id}")
        yield Stall([task_id], behind, _verdict(team, reason, [task_id], message, fields, command))


def _root_cause(
    case: ProjectCase, team: Team, task: Task | None, is_awaited: bool
) -> tuple[TaskStalled, str] | None:
    if task is None:
        # The task that seems to be missing may be the one that could not be read.
        return None if team.incomplete else (TaskStalled.MISSING_DEPENDENCY, "does not exist")
    if task.status == "failed" and is_awaited:
        return TaskStalled.FAILED_DEPENDENCY, "failed"
    lease = task.leased_until if task.status == "in_progress" else None
    if lease and case.is_over(lease, timedelta()):
        return TaskStalled.LEASE_EXPIRED, f"has a lease that ran out {span(case.now - lease)} ago"
    return None


def _judge_cycle(
    case: ProjectCase, team: Team, tasks: Mapping[str, Task], waits: graph.Graph, cycle: list[str]
) -> Verdict:
    owners = _owners(tasks, cycle)
    command = " && ".join(
        _update_command(team, tasks[task_id], dropped)
        for task_id, dropped in graph.cuts(waits, cycle).items()
    )
    fields: dict[str, Any] = {"tasks": cycle, "agents": owners}
    if len(owners) < case.settings.deadlock_check_threshold:
        story = f"tasks {listing(cycle)} wait on each other"
        message = story if len(cycle) > 1 else f"task {cycle[0]} waits on itself"
        return _verdict(team, TaskStalled.CYCLE, cycle, message, fields, command)
    fields["intervention"] = {"type": "deadlock", "suggested_action": "warn", "auto_execute": False}
    message = f"{listing(owners)} wait on each other through tasks {listing(cycle)}"
    return _verdict(team, DeadlockDetected.CYCLE, cycle, message, fields, command)


def chain_from(team: Team, task_id: str, root_causes: Container[str]) -> list[str]:
    """The shortest chain of waits from a task to a root cause, or else the longest there is."""
    waits, queue = waits_of(team), [task_id]
    waiter_of: dict[str, str | None] = {task_id: None}
    for current in queue:
        if current in root_causes:
            break
        for awaited in waits.get(current, ()):
            if awaited not in waiter_of:
                waiter_of[awaited] = current
                queue.append(awaited)
    chain = [current]
    while waiter := waiter_of[chain[-1]]:
        chain.append(waiter)
    return chain[::-1]


def cure(team: Team, chain: Sequence[str], stall: Stall) -> str | None:
    """The command that would free a chain from its root cause."""
    if stall.is_cycle:
        return stall.verdict.command
    waiter = next((task for task in team.tasks if [task.id] == chain[-2:-1]), None)
    return _update_command(team, waiter, {chain[-1]}) if waiter else None


def _owners(tasks: Mapping[str, Task], task_ids: Iterable[str]) -> list[str]:
    return in_order({owner for task_id in task_ids if (owner := tasks[task_id].owner)})


def _update_command(team: Team, task: Task, dropped: set[str]) -> str:
    kept = [other for other in task.depends_on if other not in dropped]
    request = {"team_name": team.name, "task_id": task.id, "blocked_by": kept}
    compact = json.dumps(request, separators=(",", ":"))
    return shell("omc", "team", "api", "update-task", "--input", compact, "--json")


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
        message=f"team {team.name}: {message}",
        path=team.path,
        fields={"session_id": team.leader, "team": team.name} | fields,
        level="error" if reason is DeadlockDetected.CYCLE else "warning",
        command=command,
        sessions=(team.leader,) if team.leader else (),
        rests_on_silence=reason is TaskStalled.LEASE_EXPIRED,
    )


RULE = Rule("teams", (DeadlockDetected, TaskStalled), _judge_all)
