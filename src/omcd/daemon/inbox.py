"""How the watcher, the scheduler and signals wake the one worker."""

import time
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from queue import Empty, SimpleQueue


class Request(Enum):
    SWEEP_ALL = auto()
    SWEEP_DUE = auto()
    RELOAD = auto()
    STOP = auto()


class Inbox:
    """What the worker is to do. Any thread and any signal handler may fill it."""

    def __init__(self) -> None:
        # Unlike a Condition, a SimpleQueue may be entered again by a signal handler.
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._requests: set[Request] = set()
        self._first_change: dict[str, float] = {}
        self._touched: set[tuple[str, str | None]] = set()

    def request(self, request: Request) -> None:
        self._requests.add(request)
        self._bell.put(None)

    def take(self, request: Request) -> bool:
        is_requested = request in self._requests
        if is_requested:
            self._requests.remove(request)
        return is_requested

    def has(self, request: Request) -> bool:
        return request in self._requests

    def note_change(self, key: str) -> None:
        """Note a change. The debounce runs from the first, so a busy folder never starves."""
        if key not in self._first_change:
            self._first_change[key] = time.monotonic()
            self._bell.put(None)

    def note_touched(self, key: str, session_id: str | None) -> None:
        """Note that a session's files have changed or, with None, that anyone's may have."""
        self._touched.add((key, session_id))

    def take_touched(self) -> Iterator[tuple[str, str | None]]:
        while self._touched:
            yield self._touched.pop()

    def take_changed(self, debounce: float) -> list[str]:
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
