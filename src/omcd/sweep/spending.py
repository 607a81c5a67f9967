"""What sessions have spent, brought up to date from their transcripts."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.children import read_request
from omcd.host.clock import start_of_day
from omcd.host.mounts import is_deleted
from omcd.host.reading import Unreadable, status_of
from omcd.model.spend import Cost, Spend, total
from omcd.sessions.claude.index import TranscriptIndex
from omcd.sessions.claude.usage import all_files, files_of
from omcd.store.diagnostics import run_as_child
from omcd.store.usage import Unread, UsageStore, open_usage, read_usage
from omcd.sweep.snapshot import Snapshot

# About a slice's worth. The daemon leaves more than this to its child.
_MAX_BYTES_IN_A_SWEEP = 32 << 20
_BYTES_PER_COMMIT = 64 << 20


def _catch_up(snapshot: Snapshot, store: UsageStore, paths: Iterable[str]) -> bool:
    """Say whether all has been read."""
    statuses = ((path, snapshot.evidence.status(path)) for path in paths)
    unread = list(store.unread((path, status) for path, status in statuses if status))
    if snapshot.is_hurried and sum(file.size for file in unread) > _MAX_BYTES_IN_A_SWEEP:
        snapshot.cache.doubt()
        snapshot.left_usage_unread = True
        return False
    store.save(list(filter(None, map(read_usage, _oldest_first(unread)))))
    return True


def _oldest_first(files: Iterable[Unread]) -> list[Unread]:
    """Where a fork bears its parent's times, this tells which was first."""
    return sorted(files, key=lambda file: file.status.st_mtime)


def session_spend(snapshot: Snapshot, session_id: str) -> Spend | None:
    """None if it is not known yet. May raise Unreadable."""
    settings, paths = snapshot.settings, files_of(snapshot.evidence.index, session_id)
    if not paths:
        return None
    recent = snapshot.now - max(settings.debris_age, settings.runaway_window)
    with open_usage(may_write=snapshot.may_write) as store:
        if not _catch_up(snapshot, store, paths):
            return None
        sums = store.sums(snapshot.prices, session=session_id, apart_from=recent)
        costs = [(each.at, snapshot.prices.cost(each.billed)) for each in sums]
    return Spend(
        earlier=total(cost for at, cost in costs if not at),
        charges=tuple((datetime.fromtimestamp(at, UTC), cost) for at, cost in costs if at),
    )


def spent_today(snapshot: Snapshot) -> Cost | None:
    """By the whole machine, since local midnight. May raise Unreadable."""
    index, midnight = snapshot.evidence.index, start_of_day(snapshot.now)
    sessions = {*snapshot.evidence.processes, *snapshot.written_since(midnight)}
    with open_usage(may_write=snapshot.may_write) as store:
        if not _catch_up(
            snapshot, store, (path for each in sessions for path in files_of(index, each))
        ):
            return None
        return total(
            snapshot.prices.cost(each.billed)
            for each in store.sums(snapshot.prices, since=midnight)
        )


def read_all_usage(
    store: UsageStore,
    index: TranscriptIndex,
    since: datetime,
    track: Callable[[Sequence[Unread]], Iterable[Unread]] = iter,
) -> list[str]:
    """Read every transcript that was written since a given time, and name what could not be."""
    unreadable: list[str] = []

    def recent_files() -> Iterator[tuple[str, os.stat_result]]:
        for path in all_files(index, unreadable):
            try:
                if (status := status_of(path)) and status.st_mtime >= since.timestamp():
                    yield path, status
            except Unreadable as problem:
                unreadable.append(str(problem))

    readings, size = [], 0
    for file in track(_oldest_first(store.unread(recent_files()))):
        try:
            readings.append(read_usage(file))
        except Unreadable as problem:
            unreadable.append(str(problem))
        if (size := size + file.size) > _BYTES_PER_COMMIT:
            store.save(filter(None, readings))
            readings, size = [], 0
    store.save(filter(None, readings))
    return unreadable


def _read_history() -> None:
    """The daemon's child, which also keeps the store bounded."""
    os.nice(10)
    oldest = datetime.now(UTC) - Settings.model_validate(read_request()).usage_retention
    with suppress(Unreadable), open_usage(may_write=True) as store:
        read_all_usage(store, TranscriptIndex(FileCache()), oldest)
        store.forget(oldest, is_deleted)


if __name__ == "__main__":
    run_as_child(_read_history)
