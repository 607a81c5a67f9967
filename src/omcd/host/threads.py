"""Making a call that may hang, such as one over the network, without hanging with it."""

import signal
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Self

from omcd.base.errors import Failure


class TimedOut(Failure):
    """Work in the background did not end within its time limit."""


class Cancelled(Failure):
    """omcd itself ended work in the background, so the work is not at fault."""


class ThreadCall:
    """One call in a thread of its own.

    A thread cannot be killed, so one that hangs is abandoned. It does not keep omcd from exiting.
    """

    def __init__(self, call: Callable[[], None], on_end: Callable[[], None] = lambda: None) -> None:
        # Until the call ends, this holds the error for a caller that gives up on it.
        self.error: Exception | None = TimedOut("it did not answer in time")
        self.ended = threading.Event()
        self._call = call
        self._on_end = on_end

    def start(self) -> Self:
        threading.Thread(target=self._make_call, daemon=True).start()
        return self

    def run(self, time_limit: timedelta) -> None:
        """Start the call and wait for it. Raise what it raised, or `TimedOut`."""
        self.start().ended.wait(time_limit.total_seconds())
        if self.error:
            raise self.error

    def cancel(self) -> None:
        """From another thread, make `run` give up at once."""
        self.error = Cancelled()
        self.ended.set()

    def _make_call(self) -> None:
        # A signal that the system delivered to this thread would not wake the main thread.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGINT, signal.SIGTERM})
        try:
            self._call()
        except Exception as error:  # noqa: BLE001 - It is handed to the caller.
            self.error = error
        else:
            self.error = None
        self.ended.set()
        self._on_end()
