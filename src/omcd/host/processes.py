"""Looks at the user's processes: whether one still runs, and what it has left behind.

A probe that fails gives `Probe.FAILED`, never `Probe.GONE`, so that live work is not taken for
dead. No process's environment is read, and no command line is kept.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import psutil

from omcd.host import platforms
from omcd.host.descriptors import output_paths
from omcd.host.platforms import PSUTIL_ERRORS, START_SLACK_SECONDS, ProcessState, name_of
from omcd.model.facts import Probe, Process, TmuxServer

_TERMINAL = re.compile(r"/dev/(pts/|ttys?)\d+")
_MAX_PID = 2**31 - 1


def _look_at(pid: int) -> ProcessState | Probe:
    """The state of a running process, or the `Probe` that says why there is no state."""
    if not 0 < pid <= _MAX_PID:
        return Probe.GONE
    try:
        state = platforms.PLATFORM.look_at(pid)
    except (FileNotFoundError, ProcessLookupError):
        # If /proc is mounted with hidepid, other users' live processes are missing from it.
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
    """A text that tells a process from every other that has had or will have its pid."""
    return f"{platforms.PLATFORM.boot}:{state.start}"


def probe(pid: int, start: str | None = None) -> Probe:
    """Look for `pid`. A zombie is gone, and so is a process that provably has another `start`."""
    if isinstance(state := _look_at(pid), Probe):
        return state
    is_reused = start is not None and platforms.PLATFORM.start_differs(start, state)
    return Probe.GONE if is_reused else Probe.RUNNING


def probe_registered(
    pid: int, start: str | None, registered_at: datetime | None
) -> tuple[Probe, str | None]:
    """Look for a process that Claude Code's registry names, and give its identity if it runs.

    Claude Code has changed the unit of `start` between versions. So a pid counts as reused only
    if `start` differs and the process also began after the registry's entry was made.
    """
    if isinstance(state := _look_at(pid), Probe):
        return state, None
    is_later = registered_at and state.began > registered_at.timestamp() + START_SLACK_SECONDS
    if is_later and start is not None and platforms.PLATFORM.start_differs(start, state):
        return Probe.GONE, None
    return Probe.RUNNING, _identity(state)


def probe_remembered(pid: int, identity: str | None) -> Probe:
    """Look for a process whose identity omcd noted in an earlier sweep."""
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
    """omcd's machine id and pid namespace. A pid from any other names another process here."""
    machine = namespace = ""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_text(encoding="ascii", errors="replace").strip()
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return machine, namespace


def is_foreign(pid_domain: str | None) -> bool:
    """Whether `<platform>[:<machine id>:<namespace>]` names another machine or a container."""
    if not pid_domain:
        return False
    platform, *parts = pid_domain.split(":", 2)
    return platform != sys.platform or any(
        theirs and theirs != ours for theirs, ours in zip(parts, own_domain(), strict=False)
    )


class ProcessDetails(NamedTuple):
    pid: int
    parent: int
    began_at: datetime
    program: str
    is_orphan: bool  # Its first parent has gone: the present one is init, or in another session.
    family: frozenset[int]  # The pids of the process, its ancestors and its descendants.
    memory_bytes: int
    ports: tuple[int, ...]


def summarise_all() -> Iterator[tuple[int, int, list[str]]]:
    """The pid, group and outputs of each of the user's processes. Others' refuse to show any."""
    for pid in psutil.pids():
        with suppress(OSError):
            yield pid, os.getpgid(pid), output_paths(pid)


def running_programs(is_wanted: Callable[[str, str], bool]) -> Iterator[Process]:
    """The user's processes whose name and path `is_wanted` accepts. Their session id is empty."""
    for pid in psutil.pids():
        with suppress(*PSUTIL_ERRORS, OSError):
            process = psutil.Process(pid)
            if process.uids().real == os.getuid() and is_wanted(name_of(process), process.exe()):
                began_at = datetime.fromtimestamp(platforms.PLATFORM.look_at(pid).began, UTC)
                yield Process(pid, "", Probe.RUNNING, process.cwd(), began_at)


def with_descendants(pids: Iterable[int]) -> list[ProcessDetails]:
    """Describe these processes and their descendants, except any that cannot be examined."""
    found: dict[int, psutil.Process] = {}
    for pid in pids:
        with suppress(*PSUTIL_ERRORS):
            if pid not in found:
                process = psutil.Process(pid)
                found |= {each.pid: each for each in (process, *process.children(recursive=True))}
    details = []
    for pid, process in sorted(found.items()):
        with suppress(*PSUTIL_ERRORS, OSError):
            state, parent = platforms.PLATFORM.look_at(pid), process.ppid()
            kin = (process, *process.parents(), *process.children(recursive=True))
            listening = (c for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
            described = ProcessDetails(
                pid=pid,
                parent=parent,
                began_at=datetime.fromtimestamp(state.began, UTC),
                program=name_of(process),
                is_orphan=parent <= 1 or os.getsid(parent) != os.getsid(pid),
                family=frozenset(each.pid for each in kin),
                memory_bytes=process.memory_info().rss,
                ports=tuple(sorted({c.laddr.port for c in listening if c.laddr})),
            )
            details += [] if state.is_zombie else [described]
    return details


def option_of(pid: int, option: str) -> str | None:
    """The value that follows an option among a process's arguments."""
    with suppress(*PSUTIL_ERRORS, OSError, ValueError, IndexError):
        arguments = psutil.Process(pid).cmdline()
        return arguments[arguments.index(option) + 1]
    return None


@lru_cache(maxsize=256)
def _tmux_server(pid: int, _which_process: str | None) -> TmuxServer | None:
    with suppress(*PSUTIL_ERRORS, OSError):
        for server in psutil.Process(pid).parents():
            if name_of(server).startswith("tmux"):
                paths = (str(c.laddr) for c in server.net_connections("unix") if c.laddr)
                identity = _identity(platforms.PLATFORM.look_at(server.pid))
                return TmuxServer(server.pid, identity, next(paths, None))
    return None


def with_tty(process: Process) -> Process:
    """Add the terminal of a process that is in no tmux pane, so that a person can find it."""
    if process.pane or process.probe is not Probe.RUNNING:
        return process
    return process._replace(tty=_tty_of(process.pid, process.identity))


@lru_cache(maxsize=256)
def _tty_of(pid: int, _identity: str | None) -> str | None:
    # psutil's own `terminal()` lists the devices once, and so misses every terminal opened later.
    with suppress(OSError):
        return next((path for path in output_paths(pid) if _TERMINAL.fullmatch(path)), None)
    return None


def with_tmux_server(process: Process) -> Process:
    """Add the tmux server that a process runs under.

    The `tmux` command that omcd suggests needs that server's socket. Without it, a command that is
    pasted inside another tmux server would go to that one.
    """
    if not process.pane or process.probe is not Probe.RUNNING:
        return process
    return process._replace(tmux=_tmux_server(process.pid, process.identity))
