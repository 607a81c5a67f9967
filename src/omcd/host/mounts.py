"""Whether a path can be touched without blocking omcd's one worker.

A file call may never return on a network mount whose server is down. On macOS the same holds
beneath a guarded folder, such as Documents, until somebody answers the privacy dialog. omcd asks
such a place first, from outside the worker, and calls it silent if no answer comes in a second.
"""

import errno
import glob
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from omcd.host import platforms
from omcd.host.reading import folder_key
from omcd.host.threads import ThreadCall

_ANSWER_SECONDS = 1
_TRUSTED_SECONDS = 2
_MAX_LINKS = 40
_SERVED_TYPES = (
    *("9p", "afp", "afs", "autofs", "ceph", "cifs", "davfs", "fuse", "glusterfs", "lustre"),
    *("macfuse", "nfs", "osxfuse", "smb", "sshfs", "virtiofs", "webdav"),
)

# Returns whether omcd may use a place, or None while the place has not answered.
_Answer = Callable[[], bool | None]


def _ask_mount(mount: str, path: str) -> _Answer:
    """Ask a mount from a child process. A thread stuck in the kernel would keep omcd alive.

    Any answer will do, even an error.
    """
    # `df` always reaches the server, whereas `ls` may be answered from a cache.
    child = subprocess.Popen(
        ["/bin/sh", "-c", 'df -P -- "$1"; ls -d -- "$2"', "sh", mount, path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
    )
    with suppress(subprocess.TimeoutExpired):
        child.wait(_ANSWER_SECONDS)
    return lambda: None if child.poll() is None else True


def _ask_guarded_folder(folder: str, path: str) -> _Answer:
    """Ask a guarded folder from a thread, because it is omcd's own access that is in question."""

    def touch() -> None:
        os.scandir(folder).close()
        os.stat(path)

    def is_allowed() -> bool | None:
        if not call.ended.is_set():
            return None  # The dialog is open.
        # macOS refuses with EPERM. Other errors, such as a file's mode, are left to the caller.
        return getattr(call.error, "errno", None) != errno.EPERM

    call = ThreadCall(touch).start()
    call.ended.wait(_ANSWER_SECONDS)
    return is_allowed


@dataclass
class _Places:
    """Which places may block, and which have answered lately. The whole process shares one."""

    known_at: float | None = None
    served: frozenset[str] = frozenset()  # The mounts that depend on a server.
    answering: set[str] = field(default_factory=set)
    # At most one question is open for a place, however long it stays silent.
    questions: dict[str, _Answer] = field(default_factory=dict)

    def refresh(self) -> None:
        now = time.monotonic()
        if self.known_at is None or not 0 <= now - self.known_at < _TRUSTED_SECONDS:
            self.known_at, self.answering = now, set()
            with suppress(OSError):
                kinds = ((m.mountpoint, m.fstype) for m in psutil.disk_partitions(all=True))
                self.served = frozenset(at for at, kind in kinds if kind.startswith(_SERVED_TYPES))

    def answers(self, place: str, path: str) -> bool:
        if place in self.answering:
            return True
        if place not in self.questions:
            ask = _ask_mount if place in self.served else _ask_guarded_folder
            self.questions[place] = ask(place, path)
        answer = self.questions[place]()
        if answer is not None:
            del self.questions[place]
        if answer:
            self.answering.add(place)
        return bool(answer)


_places = _Places()


def silent_mount(path: str) -> str | None:
    """The silent mount or guarded folder on the way to an absolute path, through any links.

    A guarded folder to which access was refused counts too, since all in it would seem deleted.
    """
    _places.refresh()
    guarded = platforms.PLATFORM.guarded_folders()
    if not (_places.served or guarded):
        return None
    reached, ahead, links = "/", path.split("/")[::-1], 0
    while ahead and links < _MAX_LINKS:
        place = os.path.normpath(os.path.join(reached, ahead.pop()))
        may_block = place in _places.served or place.casefold() in guarded
        if may_block and not _places.answers(place, "/".join([place, *ahead[::-1]])):
            return place
        try:
            target = os.readlink(place)
        except OSError:
            reached = place
        else:
            reached, links = "/" if os.path.isabs(target) else reached, links + 1
            ahead += target.split("/")[::-1]
    return None


def why_silent(place: str) -> str:
    """What is wrong with a place that `silent_mount` returned, in words that follow its path."""
    if place.casefold() in platforms.PLATFORM.guarded_folders():
        return (
            "is closed to omcd by macOS; answer its privacy dialog, or allow access under"
            " System Settings > Privacy & Security > Files and Folders"
        )
    return "is a mount that does not answer"


def is_deleted(path: str) -> bool:
    """Whether a path is known to be gone. One on a silent mount may still be there."""
    return not silent_mount(path) and not os.path.exists(path)


def missing_folders(paths: Iterable[str]) -> list[str]:
    """The paths that are known not to be folders. Globs and silent mounts are passed over."""
    plain = (path for path in paths if glob.escape(path) == path and not silent_mount(path))
    return [path for path in plain if not os.path.isdir(path)]


def same_folder(folder: str) -> object:
    """A key that two names of one folder share. A silent mount is not touched."""
    return folder if silent_mount(folder) else folder_key(folder)


def distinct(folders: Iterable[str]) -> list[str]:
    """The first name given for each folder, as when two accounts link to the same transcripts."""
    found: dict[object, str] = {}
    for folder in folders:
        found.setdefault(same_folder(folder), folder)
    return list(found.values())
