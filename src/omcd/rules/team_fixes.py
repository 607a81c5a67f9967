"""Advice for freeing a stalled team. Only OMC 5's tasks can also be fixed with a command."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from omcd.base.wording import listing, shell
from omcd.model.facts import Dialect, Task, Team


class TeamFix(NamedTuple):
    advice: str
    command: str | None = None


def drop_waits(team: Team, cuts: Mapping[str, set[str]]) -> TeamFix:
    """The fix that removes dependencies. `cuts` maps a task's id to the ids that it should drop."""
    waits = listing([f"{waiter}'s wait for {listing(sorted(cuts[waiter]))}" for waiter in cuts])
    if team.dialect is Dialect.CLAUDE_CODE:
        # Claude Code's TaskUpdate tool can add a dependency or delete a task, but not drop a wait.
        steps = (
            f"delete task {waiter} and create it again without its wait for {listing(sorted(gone))}"
            for waiter, gone in cuts.items()
        )
        who = "it" if team.is_one_session else "its leader"
        return TeamFix(f"tell {who} to {listing(list(steps))}")
    if team.dialect is Dialect.BRIDGE:
        return TeamFix(f"tell its leader to drop task {waits}")
    commands = (
        _set_waits(team, task, [other for other in task.depends_on if other not in cuts[task.id]])
        for task in team.tasks
        if task.id in cuts
    )
    return TeamFix(f"the command drops task {waits}", " && ".join(commands))


def copy_subject(task: Task) -> str:
    """The title of a task's copy. The deadlock rule recognises a copy by this title."""
    return f"{task.subject or 'Task'} (task {task.id} again)"


def fix_for(team: Team, cause: str) -> TeamFix:
    """The fix for one task that failed, was abandoned, or does not exist.

    OMC cannot reopen a task, so the fix adds a copy of it to run in its place.
    """
    waiters = [task for task in team.tasks if cause in task.depends_on]
    task = next((task for task in team.tasks if task.id == cause), None)
    if task is None:
        return drop_waits(team, {waiter.id: {cause} for waiter in waiters})
    if team.dialect is not Dialect.OMC_5 or team.next_task_id is None:
        return TeamFix(f"tell its leader to have another worker run task {task.id} again")
    copy = str(team.next_task_id)
    create = _api(
        team,
        "create-task",
        subject=copy_subject(task),
        description=task.description or copy_subject(task),
        blocked_by=list(task.depends_on),
    )
    redirections = (
        _set_waits(team, waiter, [copy if each == task.id else each for each in waiter.depends_on])
        for waiter in waiters
        if waiter.status != "completed"
    )
    advice = (
        f"the command adds task {copy} to run it again, and whatever waited for {task.id} waits for"
        " that instead; then tell the leader to have a worker claim it"
    )
    return TeamFix(advice, " && ".join((create, *redirections)))


def _set_waits(team: Team, task: Task, awaited: list[str]) -> str:
    return _api(team, "update-task", task_id=task.id, blocked_by=awaited)


def _api(team: Team, operation: str, **request: object) -> str:
    compact = json.dumps({"team_name": team.name, **request}, separators=(",", ":"))
    return shell("omc", "team", "api", operation, "--input", compact, "--json")
