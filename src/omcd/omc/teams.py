"""Reads teams and their tasks, from OMC's state folder and from Claude Code's `tasks/`."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from omcd.base.wording import short
from omcd.host.processes import probe
from omcd.host.reading import modified_at
from omcd.host.values import as_time, is_safe_name
from omcd.model.facts import Account, Dialect, StartFailure, Task, Team, Worker
from omcd.omc.records import TeamConfig, as_heartbeat, as_start_error, as_task, as_team_config
from omcd.omc.scanner import Scanner

# Deep enough for workers/<name>/heartbeat.json.
_TEAM_DEPTH = 2
_TASK_FILE = re.compile(r"(?:task-)?([^.]+)\.json")
_START_FAILURE = "startup-failure.json"

T = TypeVar("T")


def read_teams(scanner: Scanner, folder: str, status: os.stat_result) -> list[Team]:
    """Read the teams under `state/team`."""
    return [
        _read_team(scanner, name, path, child, f"{path}/tasks")
        for name, path, child in scanner.children(folder, status)
        if is_safe_name(name) and not stat.S_ISREG(child.st_mode)
    ]


def read_named_team(scanner: Scanner, accounts: Iterable[Account], *names: str) -> Team | None:
    """Read a team from an account's `tasks/<name>`. If several exist, take the newest folder."""
    folders = (f"{account.tasks}/{name}" for account in accounts for name in names)
    found = [(folder, status) for folder in folders if (status := scanner.status(folder))]
    if not found:
        return None
    folder, status = max(found, key=lambda each: each[1].st_mtime)
    return _read_team(scanner, os.path.basename(folder), folder, status, folder)


def read_own_team(
    scanner: Scanner, accounts: Iterable[Account], name: str, session_id: str
) -> Team | None:
    """Read the team that Claude Code keeps for a session, or else the session's own task list."""
    team = read_named_team(scanner, accounts, name, session_id)
    if team is None:
        return None
    # Claude Code, unlike OMC, ignores a dependency on a task that no longer exists.
    known = {task.id for task in team.tasks}
    tasks = (
        t._replace(depends_on=tuple(d for d in t.depends_on if d in known)) for t in team.tasks
    )
    if team.name == session_id:
        team = team._replace(name=f"list-{short(session_id)}", is_one_session=True)
    return team._replace(tasks=tuple(tasks), leader=session_id, dialect=Dialect.CLAUDE_CODE)


def _read_team(
    scanner: Scanner, name: str, folder: str, status: os.stat_result, tasks_folder: str
) -> Team:
    errors_before = len(scanner.read_errors)
    files = dict(scanner.walk(folder, status, _TEAM_DEPTH))

    def load(file_name: str, interpret: Callable[[Any], T], *, needed: bool = False) -> T | None:
        path = f"{folder}/{file_name}"
        return scanner.load(path, files[path], interpret, needed=needed) if path in files else None

    tasks: dict[str, Task] = {}
    dialect, task_times = Dialect.BRIDGE, []
    for path, child in files.items():
        parent, _, file_name = path.rpartition("/")
        if parent == tasks_folder and (task_file := _TASK_FILE.fullmatch(file_name)):
            if task := scanner.load(path, child, as_task):
                task = task if task.id else task._replace(id=task_file[1])
                # If <id>.json and task-<id>.json both exist, the latter sorts last and wins, as in
                # OMC.
                tasks[task.id] = task
                task_times.append(child.st_mtime)
            if file_name.startswith("task-") and tasks_folder != folder:
                dialect = Dialect.OMC_5
        elif path == tasks_folder:
            scanner.children(path, child)
        elif path != f"{folder}/config.json":
            scanner.check_for_secrets(path, child)
    config = load("config.json", as_team_config, needed=True) or TeamConfig()
    marker = files.get(f"{folder}/{_START_FAILURE}")
    first_task = as_time(min(task_times)) if task_times and tasks_folder != folder else None
    workers = (
        Worker(worker, probe(pid), load(f"workers/{worker}/heartbeat.json", as_heartbeat))
        for worker, pid in config.worker_pids
    )
    return Team(
        name=name,
        path=folder,
        tasks=tuple(tasks.values()),
        leader=config.leader,
        changed_at=modified_at(max(files.values(), key=lambda f: f.st_mtime)) if files else None,
        incomplete=len(scanner.read_errors) > errors_before,
        dialect=dialect,
        created_at=config.created_at or first_task,
        start_failure=StartFailure(modified_at(marker), load(_START_FAILURE, as_start_error))
        if marker
        else None,
        workers=tuple(workers),
        next_task_id=config.next_task_id,
    )
