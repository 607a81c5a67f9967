"""Gives threads and spend from transcripts. Only what is new in a file is read."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from omcd.base.errors import Refusal
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.host.sqlite import explain_database_error, is_damage, set_aside
from omcd.model.events import StateUnreadable, StoreDamaged
from omcd.model.facts import ReadError
from omcd.model.spend import PriceList, Spend, total
from omcd.programs import source_of
from omcd.store.audit import Audit, entry
from omcd.store.usage import UsageStore, open_usage, throwaway_usage, usage_path
from omcd.transcripts.catch_up import FileSignature, Reading, ReadPosition, Unread, read_new
from omcd.transcripts.parts import UNDATED
from omcd.transcripts.program import FileIndex
from omcd.transcripts.thread import Thread

T = TypeVar("T")
_MOST_THREADS = 500  # Once a sweep holds this many threads, it drops them before it reads more.
_FILES_PER_PART = 100


class UsageAccess:
    """Access to usage.db. If it is unusable, a temporary store stands in: see `read_error`."""

    def __init__(self, *, may_write: bool) -> None:
        self.may_write = may_write
        self.read_error: ReadError | None = None
        self._store: UsageStore | None = None
        self.is_replaced = False
        self._fill: Callable[[UsageStore], None] = lambda _: None

    def fill(self, read: Callable[[UsageStore], None]) -> None:
        """Run `read` on the store, and again on any replacement, which would start empty."""
        self.use(read)
        self._fill = read

    def use(self, work: Callable[[UsageStore], T]) -> T:
        """Run some work on the store. Without `may_write`, what it saves is rolled back."""
        if not self.read_error:
            try:
                return self._try(work)
            except (sqlite3.Error, OSError, Refusal) as error:
                self._replace(error)
                self.is_replaced = True
                self._try(self._fill)
        return self._try(work)

    def _try(self, work: Callable[[UsageStore], T]) -> T:
        self._store = self._store or open_usage(may_write=self.may_write)
        database = self._store.database
        try:
            found = work(self._store)
            if self.may_write:
                database.commit()
            return found
        finally:
            database.rollback()

    def _replace(self, error: Exception) -> None:
        path = usage_path()
        if self._store:
            self._store.close()
        if is_damage(error) and self.may_write:
            kept, self._store = set_aside(path), None
            message = f"{path} was damaged and is kept as {kept}; the transcripts are read again"
            Audit().report(entry("error", StoreDamaged, message, path=kept))
            return
        cause = explain_database_error(path, error)
        detail = f"cannot be used: {cause.removeprefix(f'{path}: ')}"
        self.read_error = ReadError(str(path), StateUnreadable.IO_ERROR, detail)
        self._store = throwaway_usage()


class Transcripts:
    """Reads transcripts on demand. One look at a scope reads at most `read_limit` bytes."""

    def __init__(self, usage: UsageAccess, read_limit: int | None) -> None:
        self.usage = usage
        self.left_unread = False
        self._statuses: dict[str, os.stat_result | None] = {}
        self._read_limit = self._allowance = read_limit
        self._threads: dict[str, Thread | ReadError | None] = {}
        self._unsaved: dict[str, Reading] = {}

    def begin_look(self) -> None:
        self._allowance = self._read_limit
        self._make_room()

    def _make_room(self) -> None:
        """Drop the threads once they are many. Only a sweep may, as it saves them in usage.db."""
        if self.usage.may_write and len(self._threads) >= _MOST_THREADS:
            self._threads.clear()
            self._statuses.clear()

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            self._statuses[path] = status_of(path)
        return self._statuses[path]

    def read(self, paths: Iterable[str]) -> None:
        """Read what is new in these transcripts. An error in one does not affect the others."""
        if self.usage.is_replaced:
            self.usage.is_replaced = False
            self._threads.clear()
        statuses = {}
        for path in paths:
            if path not in self._threads:
                try:
                    self._threads[path] = None
                    if status := self.status(path):
                        statuses[path] = status
                except Unreadable as problem:
                    self._threads[path] = problem.read_error()
        if not statuses:
            return
        positions = self.usage.use(lambda store: [position_in(store, path) for path in statuses])
        files = (
            Unread(*pair, mark) for pair, mark in zip(statuses.items(), positions, strict=True)
        )
        readings = list(filter(None, map(self._catch_up, oldest_first(files))))
        if readings and self.usage.may_write:
            self.usage.use(lambda store: store.save(readings))
        elif readings:
            self._unsaved |= {reading.path: reading for reading in readings}

    def _catch_up(self, file: Unread) -> Reading | None:
        path, status, position = file
        if position and position.signature == FileSignature.of(status):
            self._threads[path] = _as_found(path, status, position)
            return None
        if self._allowance is not None:
            if file.size > self._allowance:
                self.left_unread = True
                self._threads[path] = _unknown(path, modified_at(status))
                return None
            self._allowance -= file.size
        try:
            reading = read_new(source_of(path), file)
        except Unreadable as problem:
            self._threads[path] = problem.read_error(status)
            return None
        self._threads[path] = reading and _as_found(path, status, reading.position)
        return reading

    def thread(self, path: str | None) -> Thread | None:
        """A transcript's thread, if it exists. One that could not be read `is_hidden`."""
        if path is None:
            return None
        self.read([path])
        found = self._threads[path]
        return (
            _unknown(path, found.modified_at or UNDATED) if isinstance(found, ReadError) else found
        )

    def last_known(self, path: str) -> Thread | None:
        """A transcript's thread as it was when it was last read, if it ever was."""
        position = self.usage.use(lambda store: position_in(store, path))
        return position.thread if position else None

    def read_errors(self, paths: Iterable[str | None]) -> list[ReadError]:
        found = (self._threads.get(path) for path in paths if path)
        return [each for each in found if isinstance(each, ReadError)]

    def read_in_parts(self, paths: Iterable[str]) -> Iterator[str]:
        """Read any number of transcripts, and yield each path while its thread is in memory."""
        ahead = iter(paths)
        while part := list(islice(ahead, _FILES_PER_PART)):
            self._make_room()
            self.read(part)
            yield from part

    def query(
        self, list_files: Callable[[], Iterable[str]], question: Callable[[UsageStore], T]
    ) -> T | None:
        """Read some files and then query the store. None if any of them is still unread."""

        def ask(store: UsageStore) -> T | None:
            # If the store proves damaged, `use` repeats all this on the new one.
            is_complete, unsaved = True, []
            for path in self.read_in_parts(list_files()):
                thread = self._threads.get(path)
                is_complete &= not (isinstance(thread, Thread) and thread.is_hidden)
                unsaved.append(self._unsaved.get(path))
            store.save(filter(None, unsaved))
            return question(store) if is_complete else None

        return self.usage.use(ask)

    def spend(
        self, index: FileIndex, session_id: str, prices: PriceList, apart_from: datetime
    ) -> Spend | None:
        """A session's spend, if known. Replies since `apart_from` are listed one by one."""

        def add_up(store: UsageStore) -> Spend:
            sums = store.sums(prices, session_id, apart_from)
            costs = [(each.at, prices.cost(each.billed)) for each in sums]
            return Spend(
                earlier=total(cost for at, cost in costs if not at),
                charges=tuple((datetime.fromtimestamp(at, UTC), cost) for at, cost in costs if at),
            )

        with suppress(Unreadable):  # Listing the session's threads reports this error.
            if paths := index.files_of(session_id):
                return self.query(lambda: paths, add_up)
        return None


def position_in(store: UsageStore, path: str) -> ReadPosition | None:
    return store.position(path, source_of(path).fold_version)


def oldest_first(files: Iterable[Unread]) -> list[Unread]:
    """Sort by mtime, so that replies which a fork has copied count for the original session."""
    return sorted(files, key=lambda file: file.status.st_mtime)


def _as_found(path: str, status: os.stat_result, position: ReadPosition) -> Thread:
    """Add a file's path and times to its thread.

    The last step keeps its record's date, since a file is also written when no step is taken.
    """
    thread, written_at = position.thread, modified_at(status)
    return replace(
        thread,
        path=path,
        written_at=written_at,
        agent_id=source_of(path).owner(path, thread).agent,
        at=written_at if thread.at == UNDATED else min(thread.at, written_at),
        has_damaged_record=thread.has_damaged_record or position.end.offset < status.st_size,
    )


def _unknown(path: str, written_at: datetime) -> Thread:
    agent_id = source_of(path).owner(path, Thread()).agent
    return Thread(written_at, path=path, written_at=written_at, agent_id=agent_id, is_hidden=True)
