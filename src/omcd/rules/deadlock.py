"""Team tasks that can never run. An ordinary chain of waits is silent."""

import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from omcd.model.events import Event
from omcd.model.facts import Liveness, Task, Team
from omcd.model.verdicts import Verdict
from omcd.rules import graph
from omcd.rules.case import Case
from omcd.wording import count, listing, shell, span

# Past this many listed tasks, a team's further root causes list their direct waiters only.
_MAX_LISTED_TASKS = 100_000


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


def is_judged(case: Case, team: Team) -> bool:
    return _has_live_leader(case, team) or bool(
        team.changed_at and not case.is_over(team.changed_at, case.settings.debris_age)
    )


def _has_live_leader(case: Case, team: Team) -> bool:
    return team.leader is not None and case.liveness(team.leader) is Liveness.ALIVE


def judge_teams(case: Case) -> Iterator[Verdict]:
    for team in case.project.teams:
        if is_judged(case, team):
            yield from judge_team(case, team)
        elif case.liveness(team.leader) is Liveness.UNKNOWN:
            case.undecided.add(team.path)


def judge_team(case: Case, team: Team) -> Iterator[Verdict]:
    tasks, waits = {task.id: task for task in team.tasks}, waits_of(team)
    for cycle in graph.cycles(waits):
        yield _judge_cycle(case, team, tasks, waits, in_order(cycle))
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
        command = shell("omcd", "why", f"{team.name}/{behind[0] if behind else task_id}")
        yield _verdict(team, Event.TASK_STALLED, reason, [task_id], message, fields, command)


def _root_cause(
    case: Case, team: Team, task: Task | None, is_awaited: bool
) -> tuple[str, str] | None:
    if task is None:
        # The task that seems to be missing may be the one that could not be read.
        return None if team.incomplete else ("missing_dependency", "does not exist")
    if task.status == "failed" and is_awaited:
        return "failed_dependency", "failed"
    lease = task.leased_until if task.status == "in_progress" else None
    if lease and case.is_over(lease, timedelta()):
        return "lease_expired", f"has a lease that ran out {span(case.now - lease)} ago"
    return None


def _judge_cycle(
    case: Case, team: Team, tasks: Mapping[str, Task], waits: graph.Graph, cycle: list[str]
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
        return _verdict(team, Event.TASK_STALLED, "cycle", cycle, message, fields, command)
    fields["intervention"] = {"type": "deadlock", "suggested_action": "warn", "auto_execute": False}
    message = f"{listing(owners)} wait on each other through tasks {listing(cycle)}"
    return _verdict(team, Event.DEADLOCK_DETECTED, "cycle", cycle, message, fields, command)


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


def cure(team: Team, chain: Sequence[str], cause: Verdict) -> str | None:
    """The command that would free a chain from its root cause."""
    if cause.reason == "cycle":
        return cause.command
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
    event: Event,
    reason: str,
    subjects: list[str],
    message: str,
    fields: dict[str, Any],
    command: str,
) -> Verdict:
    return Verdict(
        event=event,
        reason=reason,
        subject=f"{team.path}#{','.join(subjects)}",
        message=f"team {team.name}: {message}",
        path=team.path,
        fields={"session_id": team.leader, "team": team.name} | fields,
        level="error" if event is Event.DEADLOCK_DETECTED else "warning",
        command=command,
        needs_user=True,
        rests_on_silence=reason == "lease_expired",
    )
