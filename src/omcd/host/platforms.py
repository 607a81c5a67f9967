"""All that differs between Linux and macOS. The macOS side is tested on Linux too."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil

from omcd.model.facts import START_SLACK

START_SLACK_SECONDS = START_SLACK.total_seconds()
_ZONE_STEP_SECONDS = 900
_PS_SECONDS = 5
_FLOCK = re.compile(rb"^\d+: FLOCK +\w+ +\w+ +(\d+) (\w+):(\w+):(\d+) ", re.MULTILINE)
_PS_TIME = "%a %b %d %H:%M:%S %Y"


class ProcessState(NamedTuple):
    is_zombie: bool
    start: str  # Spelled as OMC 5 spells it in a mode lock.
    began: float  # In epoch seconds.
    parent: int = 0


class Platform(Protocol):
    # Whether a watch covers the whole tree beneath its folder, even if that is not asked for.
    watches_whole_trees: bool

    def look_at(self, pid: int) -> ProcessState:
        """A process's state. If it is absent, FileNotFoundError or ProcessLookupError."""

    def start_differs(self, start: str, state: ProcessState) -> bool:
        """Whether a start time that another program recorded is provably not this process's."""

    def boot(self) -> str:
        """What tells a start time of this boot from the same one of another."""

    def outputs(self, pid: int) -> list[str]:
        """The paths of a process's stdout and stderr. Raises OSError if it cannot tell."""

    def lock_holders(self, files: Mapping[str, os.stat_result], program: str) -> dict[str, int]:
        """Which pid holds each lock of a program, without taking any. Raises OSError."""


class Linux:
    """OMC and Claude Code name a process's start in clock ticks, which psutil does not give."""

    watches_whole_trees = False

    def look_at(self, pid: int) -> ProcessState:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            # The second field, the program's name, may hold anything.
            fields = file.read(4096).rpartition(b")")[2].decode().split()
        if not fields:
            raise ProcessLookupError
        began = psutil.boot_time() + int(fields[19]) / os.sysconf("SC_CLK_TCK")
        return ProcessState(fields[0] in ("Z", "X"), fields[19], began, int(fields[1]))

    def start_differs(self, start: str, state: ProcessState) -> bool:
        return start.isdecimal() and start != state.start

    def boot(self) -> str:
        return _boot_id()

    def outputs(self, pid: int) -> list[str]:
        # psutil's open_files() leaves out a file that has been deleted.
        links = (os.readlink(f"/proc/{pid}/fd/{descriptor}") for descriptor in (1, 2))
        return [link.removesuffix(" (deleted)") for link in links]

    def lock_holders(self, files: Mapping[str, os.stat_result], program: str) -> dict[str, int]:  # noqa: ARG002
        by_inode, holders = {status.st_ino: path for path, status in files.items()}, {}
        for pid, major, minor, inode in _FLOCK.findall(Path("/proc/locks").read_bytes()):
            if path := by_inode.get(int(inode)):
                # On btrfs and overlayfs, stat names another device than this list does.
                is_same = os.makedev(int(major, 16), int(minor, 16)) == files[path].st_dev
                if is_same or os.path.realpath(path) in _open_files(int(pid)):
                    holders[path] = int(pid)
        return holders


def _open_files(pid: int) -> list[str]:
    with suppress(OSError), inspecting(pid) as process:
        return [file.path for file in process.open_files()]
    return []


@cache
def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    return ""


class MacOS:
    watches_whole_trees = True

    def look_at(self, pid: int) -> ProcessState:
        try:
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(pid)
            began, parent = _start_by_ps(pid, process.create_time()), process.ppid()
        except psutil.ZombieProcess:
            return ProcessState(is_zombie=True, start="", began=0)
        except psutil.NoSuchProcess:
            raise ProcessLookupError from None
        except (psutil.Error, RuntimeError, subprocess.SubprocessError, ValueError) as error:
            raise OSError(str(error)) from None
        return ProcessState(is_zombie=False, start=str(began * 1000), began=began, parent=parent)

    def start_differs(self, start: str, state: ProcessState) -> bool:
        """Compare a start in epoch milliseconds, or as `ps -o lstart` gives it."""
        try:
            claimed = int(start) / 1000 if start.isdecimal() else _parse_ps_time(start)
        except (ValueError, OverflowError):
            return False
        # `ps` names no zone, so a difference that some zone would explain proves nothing.
        remainder = (claimed - state.began) % _ZONE_STEP_SECONDS
        return START_SLACK_SECONDS < remainder < _ZONE_STEP_SECONDS - START_SLACK_SECONDS

    def boot(self) -> str:
        return ""  # Its start times are dates.

    def outputs(self, pid: int) -> list[str]:
        with inspecting(pid) as process:
            return [file.path for file in process.open_files() if file.fd in (1, 2)]

    def lock_holders(self, files: Mapping[str, os.stat_result], program: str) -> dict[str, int]:
        """No list of locks is public here, so whoever has the file open counts."""
        paths = {os.path.realpath(path): path for path in files}
        named = (p.pid for p in psutil.process_iter(["name"]) if program in (p.info["name"] or ""))
        return {paths[each]: pid for pid in named for each in _open_files(pid) if each in paths}


@contextmanager
def inspecting(pid: int) -> Iterator[psutil.Process]:
    """Yield psutil's view of a process. Whatever psutil raises becomes an OSError."""
    try:
        yield psutil.Process(pid)
    except (psutil.Error, RuntimeError) as error:
        raise OSError(str(error)) from None


@lru_cache(maxsize=1024)
def _start_by_ps(pid: int, _which_process: float) -> int:
    """A start time from `ps`. Those of psutil shift whenever NTP moves the boot time."""
    command = ["/bin/ps", "-o", "lstart=", "-p", str(pid)]
    variables = {"LC_ALL": "C", "TZ": "UTC"}
    printed = subprocess.check_output(command, env=variables, text=True, timeout=_PS_SECONDS)
    return int(_parse_ps_time(printed))


def _parse_ps_time(text: str) -> float:
    return datetime.strptime(text.strip(), _PS_TIME).replace(tzinfo=UTC).timestamp()


PLATFORM: Platform = Linux() if sys.platform == "linux" else MacOS()
