"""The paths of the files that another process has open, found without touching those files.

psutil's `open_files()` calls `stat` on each of them. On macOS that can open a privacy dialog about
another app's data, and one file that is refused makes psutil give up on the whole process. It also
leaves out a file that has been deleted.
"""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterable
from functools import cache

HAS_PROC = sys.platform == "linux"
_NOT_A_FILE = (errno.EBADF, errno.ENOENT)  # The descriptor is closed, or is a pipe or a socket.
_DENIED = (errno.EACCES, errno.EPERM)

# From macOS's <sys/proc_info.h>.
_PROC_PIDLISTFDS = 1
_PROC_PIDFDVNODEPATHINFO = 2
_PROC_FDINFO = struct.Struct("iI")  # A descriptor and its type.
_VNODE_FDINFOWITHPATH = struct.Struct("176x1024s")  # The file's status, which is skipped, and path.


def output_paths(pid: int) -> list[str]:
    """The paths of a process's stdout and stderr. Raises PermissionError for another user's."""
    return _paths(pid, (1, 2), skipping=_NOT_A_FILE)


def open_paths(pid: int) -> list[str]:
    """The paths of a process's open files, without any that omcd may not see.

    Raises OSError if the process as a whole cannot be examined.
    """
    return _paths(pid, _descriptors(pid), skipping=_NOT_A_FILE + _DENIED)


def _paths(pid: int, descriptors: Iterable[int], skipping: tuple[int, ...]) -> list[str]:
    paths = []
    for descriptor in descriptors:
        try:
            paths.append(_path(pid, descriptor))
        except OSError as error:
            if error.errno not in skipping:
                raise
    return paths


def _descriptors(pid: int) -> list[int]:
    if HAS_PROC:
        return list(map(int, os.listdir(f"/proc/{pid}/fd")))
    list_descriptors, unused = _libproc().proc_pidinfo, ctypes.c_uint64(0)
    # Without a buffer, the call returns the size that one needs, with room for a few more files.
    size = _checked(list_descriptors(pid, _PROC_PIDLISTFDS, unused, None, 0))
    buffer = ctypes.create_string_buffer(size)
    size = _checked(list_descriptors(pid, _PROC_PIDLISTFDS, unused, buffer, size))
    return [descriptor for descriptor, _ in _PROC_FDINFO.iter_unpack(buffer.raw[:size])]


def _path(pid: int, descriptor: int) -> str:
    if HAS_PROC:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}").removesuffix(" (deleted)")
    size = _VNODE_FDINFOWITHPATH.size
    buffer = ctypes.create_string_buffer(size)
    _checked(_libproc().proc_pidfdinfo(pid, descriptor, _PROC_PIDFDVNODEPATHINFO, buffer, size))
    [path] = _VNODE_FDINFOWITHPATH.unpack(buffer.raw)
    return os.fsdecode(path.partition(b"\0")[0])


@cache
def _libproc() -> ctypes.CDLL:
    """The libraries that are already loaded. On macOS, libSystem has libproc's functions."""
    return ctypes.CDLL(None, use_errno=True)


def _checked(size: int) -> int:
    """Pass on the size that a libproc call returned. A call that fails returns 0."""
    if size <= 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return size
