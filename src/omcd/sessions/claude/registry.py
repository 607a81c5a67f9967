"""Claude Code's registry of processes: the only join between a session and a pid."""

import re
from typing import NamedTuple

from omcd.host.caching import FileCache
from omcd.host.processes import is_foreign, may_have_written, probe
from omcd.host.reading import Unreadable, list_names, read_object, status_of
from omcd.host.values import as_id, as_int, as_text, as_time
from omcd.model.events import StateUnreadable
from omcd.model.facts import Obstacle, Probe, Process
from omcd.sessions.claude.home import as_folder, registry_folder

# Key files share the folder, and must never be opened.
_ENTRY_NAME = re.compile(r"([0-9]{1,10})\.json")


class Registry(NamedTuple):
    processes: tuple[Process, ...]
    obstacles: tuple[Obstacle, ...]  # Each may hide a live session.
    names: frozenset[str] = frozenset()


class _Registered(NamedTuple):
    process: Process
    start: str | None
    domain: str | None


def read_registry(cache: FileCache, size_limit: int) -> Registry:
    folder = registry_folder()
    try:
        names = list_names(folder)
    except Unreadable as problem:
        return Registry((), (problem.obstacle(),))
    processes, obstacles = [], []
    for name in filter(None, map(_ENTRY_NAME.fullmatch, names)):
        path, pid, status = f"{folder}/{name[0]}", int(name[1]), None
        try:
            if status := status_of(path):
                processes.append(_probe(cache.load(path, status, _read_entry, pid, size_limit)))
        except FileNotFoundError:
            continue
        except Unreadable as problem:
            # A damaged file whose process is gone hides nothing. A denied one may be a container's.
            if (
                problem.reason is StateUnreadable.DENIED
                or not status
                or may_have_written(pid, status)
            ):
                obstacles.append(problem.obstacle(status))
    return Registry(tuple(processes), tuple(obstacles), frozenset(names))


def _read_entry(path: str, pid: int, size_limit: int) -> _Registered:
    record = read_object(path, size_limit, follow=True)
    session_id = as_text(record.get("sessionId"))
    if session_id is None:
        raise Unreadable(path, StateUnreadable.WRONG_SHAPE, "names no session")
    process = Process(
        pid=as_int(record.get("pid")) or pid,
        session_id=session_id,
        probe=Probe.FAILED,
        cwd=as_folder(record.get("cwd")),
        started_at=as_time(record.get("startedAt")),
        status=as_text(record.get("status")),
        waiting_for=as_text(record.get("waitingFor")),
    )
    return _Registered(process, as_id(record.get("procStart")), as_text(record.get("pidDomain")))


def _probe(entry: _Registered) -> Process:
    found = Probe.FOREIGN if is_foreign(entry.domain) else probe(entry.process.pid, entry.start)
    return entry.process._replace(probe=found)
