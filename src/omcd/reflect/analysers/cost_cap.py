"""What models have cost today, over all repositories."""

from datetime import UTC, datetime

from msgspec import field

from omcd.config.paths import data_folder
from omcd.host.flock import flock
from omcd.host.reading import read_object
from omcd.host.writing import write_atomically
from omcd.model.stored import Stored

_LOCK_WAIT_SECONDS = 10
_MAX_BYTES = 4096


class _Spending(Stored):
    day: str = field(name="date")
    dollars: float = field(name="usd")
    format: int = 1


def spend(amount: float, *, up_to: float | None = None) -> float:
    """Add to today's total as much of `amount` as fits under `up_to`, and return that much."""
    path, today = data_folder() / "spending.json", str(datetime.now(UTC).astimezone().date())
    with flock(data_folder() / "spending.lock", _LOCK_WAIT_SECONDS):
        last = _Spending.load(read_object(str(path), _MAX_BYTES)) if path.exists() else None
        spent = last.dollars if last and last.day == today else 0.0
        if up_to is not None:
            amount = max(0.0, min(amount, up_to - spent))
        total = _Spending(day=today, dollars=round(max(0.0, spent + amount), 6))
        write_atomically(str(path), total.to_json().encode())
    return amount
