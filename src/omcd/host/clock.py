"""Notices a suspend, a frozen process or a clock that was set, and works with local days.

After such a jump every session seems to have been silent, so the rules must not judge silence yet.
"""

import math
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from datetime import time as TimeOfDay  # noqa: N812
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.model.events import ClockJumped

_POLL_SECONDS = 0.05


class Jump(NamedTuple):
    distance: timedelta

    @property
    def direction(self) -> ClockJumped:
        return ClockJumped.FORWARD if self.distance > timedelta() else ClockJumped.BACK


def clock_offset() -> float:
    """Wall time minus monotonic time. This changes only in a suspend, or if the clock is set."""
    return datetime.now(UTC).timestamp() - time.monotonic()


def jump_since(offset: float, settings: Settings) -> Jump | None:
    distance = timedelta(seconds=clock_offset() - offset)
    return Jump(distance) if abs(distance) > settings.clock_jump_threshold else None


class ClockWatch:
    """Notices jumps of the clock. Call `check` each sweep interval: a longer gap is a jump too."""

    def __init__(self) -> None:
        self.offset = clock_offset()
        self._checked_at = datetime.now(UTC)

    def check(self, settings: Settings) -> Jump | None:
        jump, now = jump_since(self.offset, settings), datetime.now(UTC)
        gap = now - self._checked_at
        self.offset, self._checked_at = clock_offset(), now
        # If a virtual machine or this process was frozen, both clocks have moved on together and
        # the offset is unchanged. Only the gap since the last check shows that.
        slack = settings.clock_jump_threshold
        is_in_step = -slack <= gap <= settings.sweep_interval + slack
        return jump or (None if is_in_step else Jump(gap))


def start_of_day(moment: datetime, days_back: int = 0) -> datetime:
    """The first moment of a local day. That is 01:00 where daylight saving skips midnight."""
    day = moment.astimezone().date() - timedelta(days=days_back)
    return local_time(day, TimeOfDay())


def local_time(day: date, clock: TimeOfDay) -> datetime:
    """A time of day on a local date. A time that daylight saving skips is moved forward."""
    return datetime.fromtimestamp(datetime.combine(day, clock).timestamp(), UTC)


def wait_for(condition: Callable[[], object], at_most: timedelta) -> bool:
    """Wait for a condition, and say whether it came about."""
    for _ in range(math.ceil(at_most.total_seconds() / _POLL_SECONDS)):
        if condition():
            return True
        time.sleep(_POLL_SECONDS)
    return bool(condition())
