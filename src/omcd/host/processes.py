"""The user's processes. A probe that fails never says that one is gone.

No environment is ever read, and no command line is kept.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import psutil

from omcd.host import platforms
from omcd.host.platforms import START_SLACK_SECONDS, ProcessState
from omcd.model.facts import Probe, Process, TmuxServer

_MAX_PID = 2**31 - 1


def _look_at(pid: int) -> ProcessState | Probe:
    """A running process's state, or why there is none."""
    if not 0 < pid <= _MAX_PID:
        return Probe.GONE
    try:
        state = platforms.PLATFORM.look_at(pid)
    except (FileNotFoundError, ProcessLookupError):
        # With hidepid, /proc denies the existence of other users' processes.
        return Probe.FAILED if _exists(pid) else Probe.GONE
    except (OSError, IndexError):
        return Probe.FAILED
    return Probe.GONE if state.is_zombie else state


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def start_of(pid: int) -> str:
    return platforms.PLATFORM.look_at(pid).start


def _identity(state: ProcessState) -> str:
    return f"{platforms.PLATFORM.boot()}:{state.start}"


def probe(pid: int, start: str | None = None) -> Probe:
    """Look for `pid`. A zombie is gone, and so is a process that provably has another `start`."""
    if isinstance(state := _look_at(pid), Probe):
        return state
    is_reused = start is not None and platforms.PLATFORM.start_differs(start, state)
    return Probe.GONE if is_reused else Probe.RUNNING


def probe_registered(
    pid: int, start: str | None, registered_at: datetime | None
) -> tuple[Probe, str | None]:
    """Look for a process of the registry, and give its identity if it runs.

    The unit of `start` has changed before, so a difference alone does not prove a reused pid.
    """
    if isinstance(state := _look_at(pid), Probe):
        return state, None
    is_later = registered_at and state.began > registered_at.timestamp() + START_SLACK_SECONDS
    if is_later and start is not None and platforms.PLATFORM.start_differs(start, state):
        return Probe.GONE, None
    return Probe.RUNNING, _identity(state)


def probe_remembered(pid: int, identity: str | None) -> Probe:
    if isinstance(state := _look_at(pid), Probe):
        return state
    return Probe.RUNNING if _identity(state) == identity else Probe.GONE


def may_have_written(pid: int, status: os.stat_result) -> bool:
    """Whether `pid` may still be the process that wrote a file, and not a later one."""
    if isinstance(state := _look_at(pid), Probe):
        return state is not Probe.GONE
    return state.began <= status.st_ctime + START_SLACK_SECONDS


@cache
def own_domain() -> tuple[str, str]:
    """The machine and the pid namespace, within which a pid means something."""
    machine = namespace = ""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_text(encoding="ascii", errors="replace").strip()
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return machine, namespace


def is_foreign(pid_domain: str | None) -> bool:
    """Whether pids of this domain, `<platform>[:<machine id>:<namespace>]`, mean nothing here."""
    if not pid_domain:
        return False
    platform, *parts = pid_domain.split(":", 2)
    return platform != sys.platform or any(
        theirs and theirs != ours for theirs, ours in zip(parts, own_domain(), strict=False)
    )


class ProcessSummary(NamedTuple):
    pid: int
    group: int
    outputs: list[str]


class ProcessDetails(NamedTuple):
    pid: int
    parent: int
    began_at: datetime
    program: str
    is_orphan: bool  # Its parent is not of its terminal session, so has only adopted it.
    family: frozenset[int]  # It, its ancestors and its descendants.
    memory_bytes: int
    ports: tuple[int, ...]


def summarise_all() -> Iterator[ProcessSummary]:
    """Summarise each of the user's processes. Those of other users refuse the look."""
    for pid in psutil.pids():
        with suppress(OSError):
            yield ProcessSummary(pid, os.getpgid(pid), platforms.PLATFORM.outputs(pid))


def running_programs(is_wanted: Callable[[str, str], bool]) -> Iterator[Process]:
    """The user's processes whose program has a wanted name and path. They name no session."""
    for pid in psutil.pids():
        with suppress(OSError), platforms.inspecting(pid) as process:
            if process.uids().real == os.getuid() and is_wanted(process.name(), process.exe()):
                began_at = datetime.fromtimestamp(platforms.PLATFORM.look_at(pid).began, UTC)
                yield Process(pid, "", Probe.RUNNING, process.cwd(), began_at)


def with_descendants(pids: Iterable[int]) -> list[ProcessDetails]:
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
            described = ProcessDetails(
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


def option_of(pid: int, option: str) -> str | None:
    """The value that follows an option among a process's arguments."""
    with suppress(psutil.Error, OSError, ValueError, IndexError):
        arguments = psutil.Process(pid).cmdline()
        return arguments[arguments.index(option) + 1]
    return None


@lru_cache(maxsize=256)
def _tmux_server(pid: int, _which_process: str | None) -> TmuxServer | None:
    with suppress(psutil.Error, OSError, RuntimeError):
        for server in psutil.Process(pid).parents():
            if server.name().startswith("tmux"):
                paths = (str(c.laddr) for c in server.net_connections("unix") if c.laddr)
                identity = _identity(platforms.PLATFORM.look_at(server.pid))
                return TmuxServer(server.pid, identity, next(paths, None))
    return None


def with_tmux_server(process: Process) -> Process:
    """Add the server above a process. Inside another, `tmux` goes astray without its socket."""
    if not process.pane or process.probe is not Probe.RUNNING:
        return process
    return process._replace(tmux=_tmux_server(process.pid, process.identity))
