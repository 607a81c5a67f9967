"""What models have cost today, over all repositories."""

import json
from datetime import UTC, datetime

from omcd.config.paths import data_folder
from omcd.host.flock import flock
from omcd.host.reading import read_object
from omcd.host.writing import write_atomically

_FORMAT = 1
_LOCK_WAIT_SECONDS = 10
_MAX_BYTES = 4096


def spend(amount: float, *, up_to: float | None = None) -> float:
    """Add to today's total as much of `amount` as fits under `up_to`, and return that much."""
    path, today = data_folder() / "spending.json", str(datetime.now(UTC).astimezone().date())
    with flock(data_folder() / "spending.lock", _LOCK_WAIT_SECONDS):
        record = read_object(str(path), _MAX_BYTES) if path.exists() else {}
        spent = float(record["usd"]) if record.get("date") == today else 0.0
        if up_to is not None:
            amount = max(0.0, min(amount, up_to - spent))
        total = {"format": _FORMAT, "date": today, "usd": round(max(0.0, spent + amount), 6)}
        write_atomically(str(path), json.dumps(total).encode())
    return amount
