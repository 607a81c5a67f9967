"""Whether a path can be touched. A call on a mount that does not answer may never return."""

import glob
import os
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from omcd.host.reading import folder_key

_ANSWER_SECONDS = 1
_TRUSTED_SECONDS = 2
_MAX_LINKS = 40
_SERVED_TYPES = (
    *("9p", "afp", "afs", "autofs", "ceph", "cifs", "davfs", "fuse", "glusterfs", "lustre"),
    *("macfuse", "nfs", "osxfuse", "smb", "sshfs", "virtiofs", "webdav"),
)


@dataclass
class _Mounts:
    """What is known of the mounts that depend on a server. It is shared by the whole process."""

    known_at: float | None = None
    served: frozenset[str] = frozenset()
    answering: set[str] = field(default_factory=set)
    # At most one question is open for a mount, however long it stays silent.
    questions: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def refresh(self) -> None:
        now = time.monotonic()
        if self.known_at is None or not 0 <= now - self.known_at < _TRUSTED_SECONDS:
            self.known_at, self.answering = now, set()
            with suppress(OSError):
                kinds = ((m.mountpoint, m.fstype) for m in psutil.disk_partitions(all=True))
                self.served = frozenset(at for at, kind in kinds if kind.startswith(_SERVED_TYPES))

    def answers(self, mount: str, path: str) -> bool:
        if mount in self.answering:
            return True
        if mount not in self.questions:
            self.questions[mount] = _ask(mount, path)
            with suppress(subprocess.TimeoutExpired):
                self.questions[mount].wait(_ANSWER_SECONDS)
        if self.questions[mount].poll() is None:
            return False
        del self.questions[mount]
        self.answering.add(mount)
        return True


_mounts = _Mounts()


def _ask(mount: str, path: str) -> subprocess.Popen[bytes]:
    """Ask a mount in a process. A thread that is stuck in the kernel would keep omcd alive."""
    # What `df` asks is never answered from a cache. An error is an answer too.
    script = 'df -P -- "$1"; ls -d -- "$2"'
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", mount, path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
    )


def silent_mount(path: str) -> str | None:
    """The mount that does not answer on the way to an absolute path, through any links."""
    _mounts.refresh()
    if not _mounts.served:
        return None
    reached, ahead, links = "/", path.split("/")[::-1], 0
    while ahead and links < _MAX_LINKS:
        place = os.path.normpath(os.path.join(reached, ahead.pop()))
        if place in _mounts.served and not _mounts.answers(place, "/".join([place, *ahead[::-1]])):
            return place
        try:
            target = os.readlink(place)
        except OSError:
            reached = place
        else:
            reached, links = "/" if os.path.isabs(target) else reached, links + 1
            ahead += target.split("/")[::-1]
    return None


def is_deleted(path: str) -> bool:
    return not silent_mount(path) and not os.path.exists(path)


def missing_folders(paths: Iterable[str]) -> list[str]:
    """The paths that are neither a folder nor a pattern. One on a silent mount may be a folder."""
    plain = (path for path in paths if glob.escape(path) == path and not silent_mount(path))
    return [path for path in plain if not os.path.isdir(path)]


def same_folder(folder: str) -> object:
    """A key that two names of one folder share. A silent mount is not touched."""
    return folder if silent_mount(folder) else folder_key(folder)


def distinct(folders: Iterable[str]) -> list[str]:
    """One name for each folder. Accounts may also share a part, such as their transcripts."""
    found: dict[object, str] = {}
    for folder in folders:
        found.setdefault(same_folder(folder), folder)
    return list(found.values())
