"""How file events, timers, jobs and signals wake the daemon's worker."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from queue import Empty, SimpleQueue


class Wakeup(Enum):
    SWEEP_ALL = auto()
    SWEEP_DUE = auto()
    RELOAD = auto()
    STOP = auto()


class Wakeups:
    """The worker's inbox. Any thread or signal handler may add to it, and only the worker takes."""

    def __init__(self) -> None:
        # Unlike a Condition, a SimpleQueue is safe to use from a signal handler.
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._requests: set[Wakeup] = set()
        self._first_change: dict[str, float] = {}
        self._posted: deque[Callable[[], None]] = deque()

    def request(self, request: Wakeup) -> None:
        self._requests.add(request)
        self._bell.put(None)

    def take(self, request: Wakeup) -> bool:
        is_requested = request in self._requests
        if is_requested:
            self._requests.remove(request)
        return is_requested

    def has(self, request: Wakeup) -> bool:
        return request in self._requests

    def post(self, call: Callable[[], None]) -> None:
        """Have the worker make a call, so that other threads need no access to its state."""
        self._posted.append(call)
        self._bell.put(None)

    def run_posted(self) -> None:
        while self._posted:
            self._posted.popleft()()

    def note_change(self, key: str, extra_delay: float = 0) -> None:
        """Note a file event in a watched folder.

        The debounce runs from the first event, so a folder that never rests is still looked at.
        """
        if key not in self._first_change:
            self._first_change[key] = time.monotonic() + extra_delay
            self._bell.put(None)

    def take_changed(self, debounce: float) -> list[str]:
        """The keys of the changed folders whose debounce has run out."""
        latest = time.monotonic() - debounce
        due = [key for key, at in self._first_change.copy().items() if at <= latest]
        for key in due:
            del self._first_change[key]
        return due

    def wait(self, debounce: float, at_most: float) -> None:
        """Sleep until something new comes in, or a debounce runs out."""
        now = time.monotonic()
        waits = [at + debounce - now for at in self._first_change.copy().values()]
        with suppress(Empty):
            self._bell.get(timeout=max(0, min([at_most, *waits])))
            while True:
                self._bell.get_nowait()
