"""`omcd status --short`. A status bar asks often, so this imports next to nothing."""

import fcntl
import json
import time
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from omcd.config.paths import daemon_lock_path, data_folder

# The time of this empty file is that of the last command which changed the counts.
_OUTDATED_AT = "outdated"


class ShortStatus(NamedTuple):
    """The counts. The daemon stores them by position, so add new ones at the end."""

    needs_you: int = 0
    working: int = 0
    unseen: int = 0
    ready: int = 0

    def __str__(self) -> str:
        verb = "needs" if self.needs_you == 1 else "need"
        parts = [
            self.needs_you and f"{self.needs_you:,} {verb} you",
            self.ready and f"{self.ready:,} ready",
            f"{self.working:,} working",
            self.unseen and f"{self.unseen:,} unseen",
        ]
        return " · ".join(part for part in parts if part)


def mark_outdated() -> None:
    """Have `status --short` look for itself until the daemon has swept everything again."""
    (data_folder() / _OUTDATED_AT).touch(mode=0o600)


def _is_outdated(last_sweep: str) -> bool:
    mark = data_folder() / _OUTDATED_AT
    return mark.exists() and mark.stat().st_mtime >= datetime.fromisoformat(last_sweep).timestamp()


def daemons_short_status() -> ShortStatus | None:
    """The counts that the daemon stored, if it runs, is no dry run, and has lately swept all."""
    with (
        suppress(OSError, ValueError, LookupError, TypeError),
        daemon_lock_path().open("rb") as file,
    ):
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            record = json.load(file)
            is_sound = not (record["failure"] or record["upgrade_failure"] or record["dry_run"])
            is_fresh = time.time() < record["stalled_after"]
            if is_sound and is_fresh and not _is_outdated(record.get("last_sweep")):
                return ShortStatus(*record["glance"])
    return None
