"""Whether a process runs. A probe that fails never says that it is gone."""

import os
import sys
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from omcd.host import platforms
from omcd.host.platforms import START_SLACK_SECONDS, ProcessState
from omcd.model.facts import Probe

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
