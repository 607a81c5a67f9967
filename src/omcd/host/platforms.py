"""What differs between Linux and macOS: process states, lock holders and guarded folders.

`MacOS` has not been run on a Mac. It also works on Linux, where the tests plant macOS's faults.
"""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil

from omcd.host.descriptors import open_paths
from omcd.host.reading import Unreadable
from omcd.model.events import StateUnreadable
from omcd.model.facts import START_SLACK

START_SLACK_SECONDS = START_SLACK.total_seconds()
_ZONE_STEP_SECONDS = 900
_PS_SECONDS = 5
_FLOCK = re.compile(rb"^\d+: FLOCK +\w+ +\w+ +(\d+) (\w+):(\w+):(\d+) ", re.MULTILINE)
_PS_TIME = "%a %b %d %H:%M:%S %Y"
_GUARDED_FOLDERS = ("Desktop", "Documents", "Downloads")
# On macOS, psutil 7.2 also raises these two built-in errors for a process that it cannot examine.
PSUTIL_ERRORS = (psutil.Error, RuntimeError, SystemError)


class ProcessState(NamedTuple):
    is_zombie: bool
    start: str  # The start time, in the form in which OMC 5 writes it into a mode's lock.
    began: float  # The start time in epoch seconds.
    parent: int = 0


class Platform(Protocol):
    # Whether a watch covers the whole tree beneath its folder, even if that is not asked for.
    watches_whole_trees: bool

    @property
    def boot(self) -> str:
        """An id of this boot, for where start times count from the boot and so can recur."""

    def look_at(self, pid: int) -> ProcessState:
        """A process's state. Raises FileNotFoundError or ProcessLookupError if it is gone."""

    def start_differs(self, start: str, state: ProcessState) -> bool:
        """Whether a start time that another program recorded is provably not this process's."""

    def guarded_folders(self) -> frozenset[str]:
        """The folders whose first use waits for a privacy dialog, as case-folded real paths."""

    def lock_holders(self, files: Mapping[str, os.stat_result], program: str) -> dict[str, int]:
        """Which pid holds each of a program's lock files. No lock is taken to find out.

        A file that is left out has no holder. If that is unknown, raises OSError or Unreadable.
        """


class Linux:
    """Reads /proc itself: OMC and Claude Code record starts in clock ticks, which psutil lacks."""

    watches_whole_trees = False

    def look_at(self, pid: int) -> ProcessState:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            # The second field is the program's name in brackets, and may contain spaces or `)`.
            fields = file.read(4096).rpartition(b")")[2].decode().split()
        if not fields:
            raise ProcessLookupError
        began = psutil.boot_time() + int(fields[19]) / os.sysconf("SC_CLK_TCK")
        return ProcessState(fields[0] in ("Z", "X"), fields[19], began, int(fields[1]))

    def start_differs(self, start: str, state: ProcessState) -> bool:
        return start.isdecimal() and start != state.start

    @cached_property
    def boot(self) -> str:
        with suppress(OSError):
            return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
        return ""

    def guarded_folders(self) -> frozenset[str]:
        return frozenset()

    def lock_holders(self, files: Mapping[str, os.stat_result], program: str) -> dict[str, int]:  # noqa: ARG002
        by_inode, holders = {status.st_ino: path for path, status in files.items()}, {}
        for pid, major, minor, inode in _FLOCK.findall(Path("/proc/locks").read_bytes()):
            if path := by_inode.get(int(inode)):
                # On btrfs and overlayfs, `stat` and /proc/locks give different devices.
                is_same = os.makedev(int(major, 16), int(minor, 16)) == files[path].st_dev
                if is_same or _has_open(int(pid), path):
                    holders[path] = int(pid)
        return holders


def _has_open(pid: int, path: str) -> bool:
    with suppress(OSError):
        return os.path.realpath(path) in open_paths(pid)
    return False


class MacOS:
    watches_whole_trees = True
    boot = ""  # Start times are dates here, so none recurs after a reboot.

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
        except (*PSUTIL_ERRORS, subprocess.SubprocessError, ValueError) as error:
            raise OSError(str(error)) from None
        return ProcessState(is_zombie=False, start=str(began * 1000), began=began, parent=parent)

    def start_differs(self, start: str, state: ProcessState) -> bool:
        """Compare a start in epoch milliseconds, or as `ps -o lstart` gives it."""
        try:
            claimed = int(start) / 1000 if start.isdecimal() else _parse_ps_time(start)
        except (ValueError, OverflowError):
            return False
        # `ps` prints no time zone, so a difference of whole quarter hours proves nothing.
        remainder = (claimed - state.began) % _ZONE_STEP_SECONDS
        return START_SLACK_SECONDS < remainder < _ZONE_STEP_SECONDS - START_SLACK_SECONDS

    def guarded_folders(self) -> frozenset[str]:
        return _guarded_folders_in(os.path.expanduser("~"))

    def lock_holders(self, files: Mapping[str, os.stat_result], program: str) -> dict[str, int]:
        """macOS publishes no list of locks, so the program's process with the file open counts."""
        paths = {os.path.realpath(path): path for path in files}
        holders: dict[str, int] = {}
        refusing = None
        for pid in psutil.pids():
            try:
                opened = open_paths(pid) if _runs_program(pid, program) else []
            except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                continue
            except (*PSUTIL_ERRORS, OSError):
                refusing = pid
                continue
            holders |= {paths[each]: pid for each in opened if each in paths}
        unheld = sorted(files.keys() - holders.keys())
        if unheld and refusing is not None:
            detail = f"may be held by pid {refusing}, which cannot be examined"
            raise Unreadable(unheld[0], StateUnreadable.DENIED, detail)
        return holders


def _runs_program(pid: int, program: str) -> bool:
    """Whether a process is the user's, is alive, and has `program` in its name."""
    process = psutil.Process(pid)
    if process.uids().real != os.getuid() or process.status() == psutil.STATUS_ZOMBIE:
        return False
    return program in name_of(process)


def name_of(process: psutil.Process) -> str:
    """The name of a process's program."""
    try:
        return process.name()
    except SystemError:
        # psutil completes a long name from the command line, which can fail like this on macOS.
        return os.path.basename(process.exe())


@cache
def _guarded_folders_in(home: str) -> frozenset[str]:
    return frozenset(f"{os.path.realpath(home)}/{name}".casefold() for name in _GUARDED_FOLDERS)


@lru_cache(maxsize=1024)
def _start_by_ps(pid: int, _which_process: float) -> int:
    """A start time from `ps`, because psutil's shifts whenever NTP moves the boot time.

    `_which_process` is only a key for the cache, so that a reused pid is looked up again.
    """
    command = ["/bin/ps", "-o", "lstart=", "-p", str(pid)]
    variables = {"LC_ALL": "C", "TZ": "UTC"}
    printed = subprocess.check_output(command, env=variables, text=True, timeout=_PS_SECONDS)
    return int(_parse_ps_time(printed))


def _parse_ps_time(text: str) -> float:
    return datetime.strptime(text.strip(), _PS_TIME).replace(tzinfo=UTC).timestamp()


PLATFORM: Platform = Linux() if sys.platform == "linux" else MacOS()
