"""When a session worked, waited and was halted."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from omcd.host.values import as_int, as_time
from omcd.model.events import SessionHalted, SessionPaused, SessionStuck, SessionWaiting
from omcd.queries.rows import RowState, SessionRow
from omcd.store.audit import AuditEvent
from omcd.transcripts.entries import Step


class Activity(IntEnum):
    """What a session was doing. Where two overlap, the higher counts."""

    IDLE = 0
    WORKED = 1
    WAITED = 2
    HALTED = 3


class Interval(NamedTuple):
    """A stretch of one activity, in epoch seconds."""

    activity: Activity
    start: float
    end: float


Timeline = Sequence[Interval]
_ACTIVITIES = {
    SessionWaiting.event().name: Activity.WAITED,
    SessionHalted.event().name: Activity.HALTED,
    SessionStuck.event().name: Activity.HALTED,
    SessionPaused.event().name: Activity.HALTED,
}


def from_replies(
    steps: Sequence[tuple[bool, int, int, int]], longest_call: float
) -> Iterator[Interval]:
    """The intervals between replies. A call longer than `longest_call` is not counted as work."""
    for (is_main, thread, at, step), (_, next_thread, next_at, _) in pairwise(
        [*steps, (False, -1, 0, 0)]
    ):
        until = next_at if next_thread == thread else at
        if step == Step.ERROR:
            yield from [Interval(Activity.HALTED, at, until)] if is_main else ()
        elif step == Step.QUESTION:
            yield Interval(Activity.WAITED, at, until)
        else:
            is_in_call = step == Step.CALL and until - at <= longest_call
            yield Interval(Activity.WORKED, at, until if is_in_call else at)


def from_events(
    events: Iterable[AuditEvent], standing: Iterable[AuditEvent], now: datetime
) -> Iterator[Interval]:
    """The intervals that only the audit log shows, such as waits for permission.

    `standing` has the events of the troubles that have not ended yet.
    """
    opened: dict[str, float] = {}
    for event in events:
        at = (as_time(event["timestamp"]) or now).timestamp()
        ended = str(event.get("incident") or event.get("action"))
        if event["event"] in _ACTIVITIES:
            opened.setdefault(event["event"], at - _seconds_so_far(event))
        elif ended in opened:
            yield Interval(_ACTIVITIES[ended], opened.pop(ended), at)
    for event in standing:
        if event["event"] in _ACTIVITIES:
            start = opened.pop(event["event"], now.timestamp() - _seconds_so_far(event))
            yield Interval(_ACTIVITIES[event["event"]], start, now.timestamp())


def from_ending(row: SessionRow, now: datetime) -> Iterator[Interval]:
    """The interval since a session's last step, if it is halted or still at work."""
    main = row.session.main
    last = main.at if main else row.last_activity
    if last and main and main.halt:
        yield Interval(Activity.HALTED, last.timestamp(), (now if row.doing else last).timestamp())
    elif last and row.presence is RowState.WORKING:
        yield Interval(Activity.WORKED, last.timestamp(), now.timestamp())


def _seconds_so_far(event: AuditEvent) -> int:
    return as_int(event.get("waiting_seconds") or event.get("silent_seconds")) or 0


def strip(intervals: Timeline, start: float, end: float, cells: int) -> list[Activity]:
    """Divide a period into equal cells, and give each the highest activity that touches it."""
    activities, scale = [Activity.IDLE] * cells, cells / max(end - start, 1)
    for activity, began, ended in intervals:
        if ended >= start:
            first = min(max(int((began - start) * scale), 0), cells - 1)
            for cell in range(first, min(int((ended - start) * scale), cells - 1) + 1):
                activities[cell] = max(activities[cell], activity)
    return activities
