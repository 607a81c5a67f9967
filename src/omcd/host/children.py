"""Work that runs in a process of its own, so that sweeps go on and the daemon stays small."""

import pickle
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

# The same Python, with no import from the working folder.
PYTHON = (sys.executable, "-P")


def start_child(
    module: str, request: Mapping[str, object], stdout: IO[bytes] | int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    """Run a module of omcd. The request may hold credentials, so it is not an argument."""
    child = subprocess.Popen(
        [*PYTHON, "-m", module],
        stdin=subprocess.PIPE,  # Not a file, for which a full disk would have no room.
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    assert child.stdin
    with suppress(BrokenPipeError), child.stdin:
        child.stdin.write(pickle.dumps(request))
    return child


def read_request() -> Any:
    """Read what the parent has sent. Only it can write to this pipe."""
    return pickle.load(sys.stdin.buffer)


class Chore:
    """Runs a module as a child, one at a time. The daemon stays small by not importing it."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def take_exit_code(self) -> int | None:
        """Return the exit code of a child that has ended, once."""
        if self._child is None or self.is_running:
            return None
        code, self._child = self._child.returncode, None
        return code

    def start(self, **request: object) -> bool:
        if self.is_running:
            return False
        self._child = start_child(self._module, request)
        return True

    def end(self) -> None:
        if self._child:
            self._child.terminate()
            self._child.wait()
