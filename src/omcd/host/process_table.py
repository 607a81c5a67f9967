"""The user's processes. No environment is ever read, and no command line is kept.

A sketch of all of them is cheap. psutil is imported only to look closer at a few.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from omcd.host import platforms
from omcd.model.facts import Probe, Process


class Sketch(NamedTuple):
    pid: int
    group: int
    outputs: list[str]


class CloseUp(NamedTuple):
    pid: int
    parent: int
    began_at: datetime
    program: str
    is_orphan: bool  # Its parent is not of its terminal session, so has only adopted it.
    family: frozenset[int]  # It, its ancestors and its descendants.
    memory_bytes: int
    ports: tuple[int, ...]


def sketch_all() -> Iterator[Sketch]:
    """Sketch each of the user's processes. Those of other users refuse the look."""
    for pid in platforms.PLATFORM.pids():
        with suppress(OSError):
            yield Sketch(pid, os.getpgid(pid), platforms.PLATFORM.outputs(pid))


def running_programs(is_wanted: Callable[[str, str], bool]) -> Iterator[Process]:
    """The user's processes whose program has a wanted name and path. They name no session."""
    platform = platforms.PLATFORM
    for pid in platform.pids():
        with suppress(OSError):
            if is_wanted(*platform.program(pid)):
                began_at = datetime.fromtimestamp(platform.look_at(pid).began, UTC)
                yield Process(pid, "", Probe.RUNNING, platform.folder(pid), began_at)


def with_descendants(pids: Iterable[int]) -> list[CloseUp]:
    import psutil

    found: dict[int, psutil.Process] = {}
    for pid in pids:
        with suppress(psutil.Error, RuntimeError):
            if pid not in found:
                process = psutil.Process(pid)
                found |= {each.pid: each for each in (process, *process.children(recursive=True))}
    details = []
    for pid, process in sorted(found.items()):
        with suppress(psutil.Error, OSError, RuntimeError):
            state, parent = platforms.PLATFORM.look_at(pid), process.ppid()
            kin = (process, *process.parents(), *process.children(recursive=True))
            listening = (c for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
            described = CloseUp(
                pid=pid,
                parent=parent,
                began_at=datetime.fromtimestamp(state.began, UTC),
                program=process.name(),
                is_orphan=parent <= 1 or os.getsid(parent) != os.getsid(pid),
                family=frozenset(each.pid for each in kin),
                memory_bytes=process.memory_info().rss,
                ports=tuple(sorted({c.laddr.port for c in listening if c.laddr})),
            )
            details += [] if state.is_zombie else [described]
    return details


@lru_cache(maxsize=256)
def tmux_socket(pid: int, _which_process: str | None) -> str | None:
    """The socket of the tmux server above a process. Inside another, plain `tmux` goes astray."""
    import psutil

    with suppress(psutil.Error, OSError, RuntimeError):
        for server in psutil.Process(pid).parents():
            if server.name().startswith("tmux"):
                paths = (str(c.laddr) for c in server.net_connections("unix") if c.laddr)
                return next(paths, None)
    return None


def with_tmux_socket(process: Process) -> Process:
    if not process.pane or process.probe is not Probe.RUNNING:
        return process
    return process._replace(tmux_socket=tmux_socket(process.pid, process.identity))
