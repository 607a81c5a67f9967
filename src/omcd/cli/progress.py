"""A progress bar on the terminal, for work that takes a while."""

import sys
from datetime import timedelta
from threading import Event, Thread
from typing import Self

_REFRESH_SECONDS = 0.1


class ProgressBar:
    """A bar that appears once the work has lasted for `delay`, and is erased at the end."""

    def __init__(self, title: str, delay: timedelta = timedelta()) -> None:
        self._title = title
        self._delay = delay.total_seconds()
        self._bytes: tuple[int, int | None] = 0, None
        self._is_over = Event()
        self._drawing = Thread(target=self._draw, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._drawing.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def show(self, done: int, total: int) -> None:
        """Say how many bytes are done, and of how many."""
        self._bytes = done, total

    def stop(self) -> None:
        """Clear the bar, so that something else can be printed."""
        self._is_over.set()
        if self._drawing.is_alive():
            self._drawing.join()

    def _draw(self) -> None:
        if self._delay and self._is_over.wait(self._delay):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        parts = (self._title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        bar = Progress(
            *parts,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = bar.add_task("", total=None)
        with bar:
            while not self._is_over.wait(_REFRESH_SECONDS):
                bar.update(task, completed=self._bytes[0], total=self._bytes[1])
