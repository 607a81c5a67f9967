"""The fold of a thread's timers: whatever will wake its model with no prompt from a person."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from omcd.transcripts.entries import WAKEUP, MonitorSet, Tick, TimerSet
from omcd.transcripts.parts import Part, digest, with_newest, without

# Claude Code delays a recurring timer by up to half its period, so that not all fire at once.
_LONGEST_JITTER = timedelta(minutes=30)


class Timer(Part, frozen=True):
    at: datetime  # When it was set, or last fired.
    due: datetime | None  # None if omcd cannot work out its schedule.
    expires: datetime | None = None  # Set only for a timer that fires again and again.


Timers = Mapping[int, Timer]  # By the digest of each timer's id.


def with_timer(timers: Timers, entry: TimerSet | MonitorSet, at: datetime) -> Timers:
    if isinstance(entry, TimerSet) and entry.due is None:
        return without(timers, digest(entry.timer_id))
    due = entry.due if isinstance(entry, TimerSet) else None
    expires = at + entry.lifetime if entry.lifetime else None
    return with_newest(timers, digest(entry.timer_id), Timer(at, due, expires))


def without_wakeup(timers: Timers) -> Timers:
    return without(timers, digest(WAKEUP))


def after_tick(timers: Timers, tick: Tick, at: datetime) -> Timers:
    key = digest(tick.timer_id)
    if (timer := timers.get(key)) is None:
        return without_wakeup(timers)  # The model's own wake-up gets an id only as it fires.
    if timer.expires is None:
        return without(timers, key)
    due = at + tick.period + min(tick.period / 2, _LONGEST_JITTER) if tick.period else None
    return {**timers, key: Timer(at, due, timer.expires)}
