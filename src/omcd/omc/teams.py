"""Teams and their tasks."""

import os
import re
import stat

from omcd.host.reading import modified_at
from omcd.model.facts import Task, Team
from omcd.omc.names import is_safe_name
from omcd.omc.records import as_leader, as_task
from omcd.omc.scanner import Scanner
from omcd.sessions.claude.home import team_tasks_folder

# Deep enough for workers/<name>/heartbeat.json.
_TEAM_DEPTH = 2
_TASK_FILE = re.compile(r"(?:task-)?([^.]+)\.json")


def read_teams(scanner: Scanner, folder: str, status: os.stat_result) -> list[Team]:
    """Read the teams under `state/team`."""
    return [
        _read_team(scanner, name, path, child, f"{path}/tasks")
        for name, path, child in scanner.children(folder, status)
        if is_safe_name(name) and not stat.S_ISREG(child.st_mode)
    ]


def read_named_team(scanner: Scanner, name: str) -> Team | None:
    """Read a team whose tasks lie in Claude Code's folder."""
    folder = team_tasks_folder(name)
    status = scanner.status(folder)
    return _read_team(scanner, name, folder, status, folder) if status else None


def _read_team(
    scanner: Scanner, name: str, folder: str, status: os.stat_result, tasks_folder: str
) -> Team:
    obstacles_before = len(scanner.obstacles)
    tasks: dict[str, Task] = {}
    leader = newest = None
    for path, child in scanner.walk(folder, status, _TEAM_DEPTH):
        if newest is None or child.st_mtime > newest.st_mtime:
            newest = child
        parent, _, file_name = path.rpartition("/")
        if parent == tasks_folder and (task_file := _TASK_FILE.fullmatch(file_name)):
            if task := scanner.load(path, child, as_task):
                task = task if task.id else task._replace(id=task_file[1])
                # Where both names exist, upstream prefers task-<id>.json, which sorts last.
                tasks[task.id] = task
        elif path == f"{folder}/config.json":
            leader = scanner.load(path, child, as_leader)
        elif path == tasks_folder:
            scanner.children(path, child)
        else:
            scanner.check_for_secrets(path, child)
    return Team(
        name=name,
        path=folder,
        tasks=tuple(tasks.values()),
        leader=leader,
        changed_at=modified_at(newest) if newest else None,
        incomplete=len(scanner.obstacles) > obstacles_before,
    )
