"""Running one of omcd's modules as a child process, whose memory is freed when it ends."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from omcd.base.errors import Failure, explain
from omcd.base.redact import redact
from omcd.base.wording import clip, span
from omcd.host.threads import Cancelled, TimedOut

# The Python that runs now. -P keeps it from importing anything from the working folder.
PYTHON = (sys.executable, "-P")
_POLL_SECONDS = 0.1
_SIGKILL_AFTER_SECONDS = 3
_CAUSE_LENGTH = 200


def read_request() -> Any:
    """In a child, read what the parent sent. Unpickling is safe: nobody else has this pipe."""
    return pickle.load(sys.stdin.buffer)


class ChildProcess:
    """One run of `python -m module`.

    The request goes to its stdin, since other users can read arguments and it may hold credentials.
    Each line that it prints goes to `on_output`. Without that, the last explains a failure.
    """

    def __init__(
        self,
        module: str,
        arguments: Sequence[str] = (),
        *,
        on_output: Callable[[bytes], None] | None = None,
        seconds_to_finish: float = 0,
        **request: object,
    ) -> None:
        self._command = [*PYTHON, "-m", module, *arguments]
        self._request = request
        self._on_output = on_output
        self._seconds_to_finish = seconds_to_finish  # How long it may go on after `cancel`.
        self._cancelled = threading.Event()
        self._partial_line = self._last_line = b""

    def start(self) -> subprocess.Popen[bytes]:
        """Start the child without waiting for it. It may outlive this process."""
        # The child inherits this thread's blocked signals, and must not be deaf to SIGTERM.
        blocked = signal.pthread_sigmask(signal.SIG_SETMASK, ())
        try:
            # Its output goes to a pipe, since a full disk would have no room for a file.
            child = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(f"Python cannot be started: {explain(error)}") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(pickle.dumps(self._request))
        return child

    def run(self, time_limit: timedelta) -> None:
        """Start the child and wait for it. Raise a `Failure` unless it exits with 0."""
        deadline = time.monotonic() + time_limit.total_seconds()
        with self.start() as child:
            while child.poll() is None and time.monotonic() < deadline:
                if self._cancelled.wait(_POLL_SECONDS):
                    _wait(child, self._seconds_to_finish)
                    break
                self._read_output(child)
            had_to_be_ended = _end(child)
            self._read_output(child)
        if had_to_be_ended and self._cancelled.is_set():
            raise Cancelled
        if had_to_be_ended:
            raise TimedOut(f"it passed its time limit of {span(time_limit)}")
        if child.returncode:
            printed = redact(self._last_line.decode(errors="replace")).removeprefix("omcd: ")
            raise Failure(clip(printed, _CAUSE_LENGTH) or f"it ended with code {child.returncode}")

    def cancel(self) -> None:
        """From another thread, make `run` end the child."""
        self._cancelled.set()

    def _read_output(self, child: subprocess.Popen[bytes]) -> None:
        assert child.stdout
        os.set_blocking(child.stdout.fileno(), False)
        output = self._partial_line + (child.stdout.read() or b"")
        *lines, self._partial_line = output.split(b"\n")
        for line in lines:
            if self._on_output:
                self._on_output(line)
            else:
                self._last_line = line


def _wait(child: subprocess.Popen[bytes], seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)


def _end(child: subprocess.Popen[bytes]) -> bool:
    """End a child if it still runs, and return whether it did."""
    if child.poll() is not None:
        return False
    child.terminate()
    _wait(child, _SIGKILL_AFTER_SECONDS)
    if child.poll() is None:
        os.killpg(child.pid, signal.SIGKILL)
    return True
