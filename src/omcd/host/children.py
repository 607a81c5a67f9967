"""Work that runs in a process of its own, so that sweeps go on and the daemon stays small."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

from omcd.base.redact import redact
from omcd.base.wording import clip

# The same Python, with no import from the working folder.
PYTHON = (sys.executable, "-P")
_UNWIND_SECONDS = 3
_COMPLAINT_LENGTH = 200


def read_request() -> Any:
    """Read what the parent has sent. Only it can write to this pipe."""
    return pickle.load(sys.stdin.buffer)


class ChildJob:
    """Runs a module as a child, one at a time. The daemon stays small by not importing it."""

    def __init__(self, module: str, *arguments: str) -> None:
        self._command = [*PYTHON, "-m", module, *arguments]
        self._child: subprocess.Popen[bytes] | None = None
        self._printed = b""

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self, **request: object) -> bool:
        """Start it, unless it runs. The request may hold credentials, so it is no argument."""
        if self.is_running:
            return False
        self.take_exit_code()
        self._printed = b""
        # Pipes, since a full disk would have no room for files.
        self._child = child = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            start_new_session=True,
        )
        assert child.stdin
        assert child.stdout
        os.set_blocking(child.stdout.fileno(), False)
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(pickle.dumps(request))
        return True

    def take_lines(self) -> list[bytes]:
        """The whole lines that it has printed since the last call."""
        self._read()
        *lines, self._printed = self._printed.split(b"\n")
        return lines

    def complaint(self) -> str:
        """The last line that a failed child has printed."""
        lines = self.take_lines() or [b"it ended without a word"]
        return clip(redact(lines[-1].decode(errors="replace")), _COMPLAINT_LENGTH)

    def _read(self) -> None:
        if self._child and self._child.stdout:
            self._printed += self._child.stdout.read() or b""

    def take_exit_code(self) -> int | None:
        """Return the exit code of a child that has ended, once."""
        if self._child is None or self.is_running:
            return None
        self._read()
        with self._child as child:
            self._child = None
            return child.returncode

    def end(self, patience: float = 0) -> bool:
        """End it unless it ends by itself within some seconds, and say whether it had to be."""
        if self._child is None or self._ends_within(patience):
            return False
        self._child.terminate()
        if not self._ends_within(_UNWIND_SECONDS):
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        return True

    def _ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            if self._child:
                self._child.wait(seconds)
        return not self.is_running
