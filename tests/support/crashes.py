"""SIGKILL at every step of a command, with no help from the code under test."""

import os
import shutil
import signal
import sys
import traceback
import warnings
from itertools import count

from tests.support.commands import omcd

# The calls by which anything reaches the disk or another process. `__exit__` commits in SQLite.
_STEPS = {"replace", "link", "unlink", "rmdir", "mkdir", "fsync", "fchmod", "fork_exec", "commit"}
_STEPS_OF = {("Connection", "__exit__"), ("FileIO", "write")}


def _die_at(step, between_statements):
    steps = count(1)

    def watch(frame, event, function):
        if event != "c_call":
            return
        owner, name = type(function.__self__).__name__, function.__name__
        is_step = (name in _STEPS and owner in ("module", "Connection")) or (
            owner,
            name,
        ) in _STEPS_OF
        if between_statements and (owner, name) == ("Connection", "execute"):
            # A read-only connection migrates a throwaway copy.
            callers = {each.f_code.co_name: each for each, _ in traceback.walk_stack(frame)}
            opener = callers.get("connect") if "migrate" in callers else None
            is_step = opener is not None and not opener.f_locals["read_only"]
        if is_step and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)


def _is_killed(step, arguments, between_statements):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid == 0:
        try:
            _die_at(step, between_statements)
            os._exit(omcd(*arguments).code)
        finally:
            os._exit(99)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def crashes(home, *arguments, between_statements=False):
    """Yield after the command was killed at its first step, then its second, and so on.

    The home folder is put back before each try. With `between_statements`, each statement of a
    migration is a step too.
    """
    pristine = home.with_name("pristine")
    shutil.copytree(home, pristine, symlinks=True)
    for step in count(1):
        if not _is_killed(step, arguments, between_statements):
            assert step > 5, "too few steps were seen for this to prove anything"
            return
        yield step
        for child in home.iterdir():
            shutil.rmtree(child) if child.is_dir() else child.unlink()
        shutil.copytree(pristine, home, symlinks=True, dirs_exist_ok=True)
