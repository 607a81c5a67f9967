"""`omcd status --short`. A status bar asks often, so this imports next to nothing."""

import fcntl
import json
import time
from contextlib import suppress
from typing import NamedTuple

from omcd.config.paths import daemon_lock_path


class ShortStatus(NamedTuple):
    needs_you: int = 0
    working: int = 0
    unseen: int = 0

    def __str__(self) -> str:
        verb = "needs" if self.needs_you == 1 else "need"
        parts = [f"{self.needs_you:,} {verb} you"] if self.needs_you else []
        parts.append(f"{self.working:,} working")
        return " · ".join([*parts, f"{self.unseen:,} unseen"] if self.unseen else parts)


def daemons_short_status() -> ShortStatus | None:
    """What the daemon last saw, if it acts on that and has lately swept everything."""
    with (
        suppress(OSError, ValueError, LookupError, TypeError),
        daemon_lock_path().open("rb") as file,
    ):
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            record = json.load(file)
            is_sound = not (record["failure"] or record["upgrade_failure"] or record["dry_run"])
            if is_sound and time.time() < record["stalled_after"]:
                return ShortStatus(*record["glance"])
    return None
