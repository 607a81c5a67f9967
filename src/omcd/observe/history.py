"""Reading every transcript of a period, for a report or as the daemon's child."""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from omcd.claude import Reading, Stamp, TranscriptIndex, Unread, quota_files, read_new
from omcd.config.settings import Settings
from omcd.host.caching import FileCache
from omcd.host.mounts import is_deleted
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.host.writing import remove
from omcd.model.facts import WEEK
from omcd.observe.transcripts import Usage, oldest_first
from omcd.store.diagnostics import run_as_child
from omcd.store.seen import known_accounts
from omcd.store.usage import UsageStore

_BYTES_PER_COMMIT = 64 << 20

Track = Callable[[Sequence[Unread]], Iterable[Unread]]


def read_history(
    usage: Usage, index: TranscriptIndex, since: datetime, track: Track = iter
) -> list[str]:
    """Read every transcript that was written since a given time, and name what could not be."""
    unreadable: list[str] = []

    def unread(store: UsageStore) -> Iterable[Unread]:
        for path in index.all_files(unreadable):
            try:
                status = status_of(path)
            except Unreadable as problem:
                unreadable.append(str(problem))
                continue
            if status and status.st_mtime >= since.timestamp():
                bookmark = store.bookmark(path)
                if not bookmark or bookmark.stamp != Stamp.of(status):
                    yield Unread(path, status, bookmark)

    def read_all(store: UsageStore) -> None:
        readings: list[Reading] = []
        size = 0
        for file in track(oldest_first(unread(store))):
            try:
                readings += filter(None, [read_new(file)])
            except Unreadable as problem:
                unreadable.append(str(problem))
            if (size := size + file.size) > _BYTES_PER_COMMIT:
                store.save(readings)
                store.database.commit()
                readings, size = [], 0
        store.save(readings)

    usage.fill(read_all)
    usage.use(UsageStore.check_threads)
    unreadable += [f"{usage.obstacle.path} {usage.obstacle.detail}"] if usage.obstacle else []
    return list(dict.fromkeys(unreadable))


def _main(settings: Settings) -> None:
    """Read the history as the daemon's child, and forget old usage and quota files."""
    os.nice(10)
    usage = Usage(may_write=True)
    oldest = datetime.now(UTC) - settings.usage_retention
    read_history(usage, TranscriptIndex(FileCache(), known_accounts(settings)), oldest)
    usage.use(lambda store: store.forget(oldest, is_deleted))
    for path in quota_files():
        if (status := status_of(path)) and modified_at(status) < datetime.now(UTC) - WEEK:
            remove(path)


if __name__ == "__main__":
    run_as_child(_main)
