"""Whether a process runs. A probe that fails never says that it is gone.

On Linux /proc answers nearly everything, so psutil is imported only where it is needed.
"""

import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from omcd.model.facts import Probe

_IS_LINUX = sys.platform == "linux"
_MAX_PID = 2**31 - 1
_START_SLACK_SECONDS = 2
_ZONE_STEP_SECONDS = 900


def _stat_fields(pid: int) -> list[str]:
    """The fields of /proc/<pid>/stat from the third on. The second may hold anything."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(4096).rpartition(b")")[2].decode().split()


def _ask_psutil(pid: int) -> tuple[bool, float]:
    """Whether a process is a zombie, and when it started. Raises OSError."""
    import psutil

    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE, process.create_time()
    except psutil.ZombieProcess:
        return True, 0
    except psutil.NoSuchProcess:
        raise ProcessLookupError from None
    except psutil.Error as error:
        raise OSError(str(error)) from None


def start_identity(pid: int) -> str:
    """A process's start time, spelled as OMC 5 spells it in a mode lock."""
    if _IS_LINUX:
        return _stat_fields(pid)[19]
    return str(int(_ask_psutil(pid)[1]) * 1000)


def probe(pid: int, start: str | None = None) -> Probe:
    """Look for `pid`. A zombie is gone, and so is a process that provably has another `start`."""
    if not 0 < pid <= _MAX_PID:
        return Probe.GONE
    try:
        is_gone = _is_gone_by_proc(pid, start) if _IS_LINUX else _is_gone_by_psutil(pid, start)
    except (FileNotFoundError, ProcessLookupError):
        # With hidepid, /proc denies the existence of other users' processes.
        return Probe.FAILED if _exists(pid) else Probe.GONE
    except (OSError, IndexError):
        return Probe.FAILED
    return Probe.GONE if is_gone else Probe.RUNNING


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def _is_gone_by_proc(pid: int, start: str | None) -> bool:
    fields = _stat_fields(pid)
    is_reused = start is not None and start.isdecimal() and start != fields[19]
    return fields[0] in ("Z", "X") or is_reused


def _is_gone_by_psutil(pid: int, start: str | None) -> bool:
    is_zombie, created = _ask_psutil(pid)
    return is_zombie or start_differs(start, created)


def start_differs(start: str | None, created: float) -> bool:
    """Compare a start time from macOS, in epoch milliseconds or as `ps -o lstart` gives it."""
    if start is None:
        return False
    try:
        if start.isdecimal():
            claimed = int(start) / 1000
        else:
            parsed = datetime.strptime(start.strip(), "%a %b %d %H:%M:%S %Y").replace(tzinfo=UTC)
            claimed = parsed.timestamp()
    except (ValueError, OverflowError):
        return False
    # `ps` names no zone, so a difference that some zone would explain proves nothing.
    remainder = (claimed - created) % _ZONE_STEP_SECONDS
    return _START_SLACK_SECONDS < remainder < _ZONE_STEP_SECONDS - _START_SLACK_SECONDS


def may_have_written(pid: int, status: os.stat_result) -> bool:
    """Whether `pid` may still be the process that wrote a file, and not a later one."""
    if probe(pid) is Probe.GONE:
        return False
    try:
        return _ask_psutil(pid)[1] <= status.st_ctime + _START_SLACK_SECONDS
    except OSError:
        return True


@cache
def _own_domain() -> tuple[str, str]:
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
        theirs and theirs != ours for theirs, ours in zip(parts, _own_domain(), strict=False)
    )
