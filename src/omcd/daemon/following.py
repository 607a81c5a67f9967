"""Following changes to the daemon's settings file and to its own package."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from omcd import PACKAGE
from omcd.host.children import ChildJob
from omcd.host.reading import signature


def _signatures(paths: Iterable[str | Path]) -> int:
    found = []
    for path in paths:
        with suppress(OSError):
            found.append(signature(os.stat(path)))
    return hash(frozenset(found))


def _package_files() -> Iterable[str]:
    for folder, subfolders, names in os.walk(PACKAGE):
        subfolders[:] = set(subfolders) - {"__pycache__"}
        yield from (f"{folder}/{name}" for name in names)


class SettledChange:
    """A change counts once two looks agree, since an editor or pip may be half-way through."""

    def __init__(self, paths: Callable[[], Iterable[str | Path]]) -> None:
        self._paths = paths
        self.accept()

    def accept(self) -> None:
        """Take the files as they are now for known."""
        self._known = self._last = _signatures(self._paths())
        self._looked_at = time.monotonic()

    def has_come(self, interval: float) -> bool:
        """Look, if that is due. It is true at each look until `accept`."""
        if time.monotonic() - self._looked_at < interval:
            return False
        before, self._last = self._last, _signatures(self._paths())
        self._looked_at = time.monotonic()
        return self._known != self._last == before


class Upgrade:
    """Tries a new package in a child first, so that a broken one never ends a working daemon."""

    def __init__(self, run_arguments: Sequence[str]) -> None:
        self.is_ready = False
        self.failure: str | None = None
        self._change = SettledChange(_package_files)
        self._trial = ChildJob("omcd", "run", "--check", *run_arguments)

    @property
    def is_on_trial(self) -> bool:
        return self._trial.is_running

    def poll(self, interval: float) -> None:
        if (code := self._trial.take_exit_code()) is not None:
            self.is_ready = code == 0
            self.failure = self._trial.complaint().removeprefix("omcd: ") if code else None
        elif self._change.has_come(interval) and not self.is_ready:
            self._trial.start()


def start_again(variables: Mapping[str, str], signals: Iterable[int]) -> NoReturn:
    """Become the new package's daemon, under the same pid. Signals wait for its handlers."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, **variables})
