"""Claude Code's registry of processes: the only join between a session and a pid."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from omcd.host.caching import FileCache
from omcd.host.mounts import silent_mount
from omcd.host.processes import (
    is_foreign,
    may_have_written,
    probe_registered,
    probe_remembered,
)
from omcd.host.reading import Unreadable, list_names, read_object, signature, status_of
from omcd.host.values import as_id, as_int, as_text, as_time
from omcd.model.events import StateUnreadable
from omcd.model.facts import Obstacle, Pause, Probe, Process
from omcd.sessions.claude.home import as_folder, registry_folder

# Key files share the folder, and must never be opened.
_ENTRY_NAME = re.compile(r"([0-9]{1,10})\.json")


class Registry(NamedTuple):
    processes: tuple[Process, ...]
    obstacles: tuple[Obstacle, ...]  # Each may hide a live session.
    names: frozenset[str] = frozenset()
    misread: int = 0  # The files that could not be understood, whether or not they hide anything.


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
    processes, obstacles, misread = [], [], 0
    for name in filter(None, map(_ENTRY_NAME.fullmatch, names)):
        path, pid, status = f"{folder}/{name[0]}", int(name[1]), None
        try:
            if status := status_of(path):
                processes.append(_probe(cache.load(path, status, _read_entry, pid, size_limit)))
        except FileNotFoundError:
            continue
        except Unreadable as problem:
            misread += 1
            # A damaged file whose process is gone hides nothing. A denied one may be a container's.
            if (
                problem.reason is StateUnreadable.DENIED
                or not status
                or may_have_written(pid, status)
            ):
                obstacles.append(problem.obstacle(status))
    return Registry(tuple(processes), tuple(obstacles), frozenset(names), misread)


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
        name=as_text(record.get("name")),
        status_since=as_time(record.get("statusUpdatedAt")),
        pane=as_text(record.get("tmux")),
    )
    return _Registered(process, as_id(record.get("procStart")), as_text(record.get("pidDomain")))


def _probe(entry: _Registered) -> Process:
    process = entry.process
    if is_foreign(entry.domain):
        return process._replace(probe=Probe.FOREIGN)
    found, identity = probe_registered(process.pid, entry.start, process.started_at)
    return process._replace(probe=found, identity=identity)


def with_remembered(registry: Registry, remembered: Iterable[Process]) -> Registry:
    """Add what omcd saw for itself, which holds whatever has become of the registry."""
    processes = list(registry.processes)
    places = {process.pid: place for place, process in enumerate(processes)}
    for known in remembered:
        is_gone = known.probe is Probe.GONE
        found = Probe.GONE if is_gone else probe_remembered(known.pid, known.identity)
        known = known._replace(  # noqa: PLW2901
            probe=found, last_seen=known.last_seen if found is Probe.GONE else None
        )
        place = places.get(known.pid)
        entry = None if place is None else processes[place]
        if place is None or entry is None:
            processes.append(known)
        elif entry.identity == known.identity:
            starts = filter(None, (entry.started_at, known.started_at))
            processes[place] = entry._replace(started_at=min(starts, default=None))
        elif entry.probe is Probe.GONE and entry.session_id == known.session_id:
            processes[place] = entry._replace(
                probe=found, identity=known.identity, last_seen=known.last_seen
            )
        else:
            processes.append(known)
    return registry._replace(processes=tuple(processes))


def with_pauses(registry: Registry, pauses: Mapping[int, Pause]) -> Registry:
    def marked(process: Process) -> Process:
        pause = pauses.get(process.pid)
        is_own = pause and pause.identity == process.identity and process.probe is Probe.RUNNING
        return process._replace(pause=pause) if is_own else process

    return registry._replace(processes=tuple(map(marked, registry.processes)))


def registry_marks() -> list[object]:
    """What differs whenever an entry has come, gone or changed."""
    folder = registry_folder()
    with suppress(Unreadable):
        names = filter(_ENTRY_NAME.fullmatch, () if silent_mount(folder) else list_names(folder))
        return [(status := status_of(f"{folder}/{name}")) and signature(status) for name in names]
    return []
