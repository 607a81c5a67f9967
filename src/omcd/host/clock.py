"""Noticing a suspend, a frozen process or a clock that was set."""

import math
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from datetime import time as TimeOfDay  # noqa: N812
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.model.events import ClockJumped

_LOOK_SECONDS = 0.05


class Jump(NamedTuple):
    distance: timedelta

    @property
    def direction(self) -> ClockJumped:
        return ClockJumped.FORWARD if self.distance > timedelta() else ClockJumped.BACK


def clock_offset() -> float:
    """Wall time less monotonic time. It moves only in a suspend, or when the clock is set."""
    return datetime.now(UTC).timestamp() - time.monotonic()


def jump_since(offset: float, settings: Settings) -> Jump | None:
    distance = timedelta(seconds=clock_offset() - offset)
    return Jump(distance) if abs(distance) > settings.clock_jump_threshold else None


class ClockWatch:
    """Notices jumps of the clock. It must be checked at least once in each sweep interval."""

    def __init__(self) -> None:
        self.offset = clock_offset()
        self._checked_at = datetime.now(UTC)

    def check(self, settings: Settings) -> Jump | None:
        jump, now = jump_since(self.offset, settings), datetime.now(UTC)
        gap = now - self._checked_at
        self.offset, self._checked_at = clock_offset(), now
        # A paused virtual machine or a frozen process sees both clocks move on together.
        slack = settings.clock_jump_threshold
        is_in_step = -slack <= gap <= settings.sweep_interval + slack
        return jump or (None if is_in_step else Jump(gap))


def start_of_day(moment: datetime, days_back: int = 0) -> datetime:
    """The first moment of the local day, which DST may have put at one o'clock."""
    day = moment.astimezone().date() - timedelta(days=days_back)
    return local_time(day, TimeOfDay())


def local_time(day: date, clock: TimeOfDay) -> datetime:
    """That time on that local day. One that DST skips lies after the gap, not before it."""
    return datetime.fromtimestamp(datetime.combine(day, clock).timestamp(), UTC)


def wait_for(condition: Callable[[], object], at_most: timedelta) -> bool:
    """Wait for a condition, and say whether it came about."""
    for _ in range(math.ceil(at_most.total_seconds() / _LOOK_SECONDS)):
        if condition():
            return True
        time.sleep(_LOOK_SECONDS)
    return bool(condition())
