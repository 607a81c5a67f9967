"""When a session worked, waited and was halted."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from omcd.host.values import as_int, as_time
from omcd.model.events import SessionHalted, SessionPaused, SessionStuck, SessionWaiting
from omcd.store.audit import EventLine
from omcd.transcripts.entries import Step


class Shade(IntEnum):
    """What a session was doing. Where two overlap, the higher counts."""

    IDLE = 0
    WORKED = 1
    WAITED = 2
    HALTED = 3


class Stretch(NamedTuple):
    """A time in one shade, in epoch seconds."""

    shade: Shade
    start: float
    end: float


_SHADES = {
    SessionWaiting.event().name: Shade.WAITED,
    SessionHalted.event().name: Shade.HALTED,
    SessionStuck.event().name: Shade.HALTED,
    SessionPaused.event().name: Shade.HALTED,
}


def from_replies(
    steps: Sequence[tuple[bool, int, int, int]], longest_call: float
) -> Iterator[Stretch]:
    """The stretches that replies show. A long gap after a call proves nothing."""
    for (is_main, thread, at, step), (_, next_thread, next_at, _) in pairwise(
        [*steps, (False, -1, 0, 0)]
    ):
        until = next_at if next_thread == thread else at
        if step == Step.ERROR:
            yield from [Stretch(Shade.HALTED, at, until)] if is_main else ()
        elif step == Step.QUESTION:
            yield Stretch(Shade.WAITED, at, until)
        else:
            yield Stretch(
                Shade.WORKED, at, until if step == Step.CALL and until - at <= longest_call else at
            )


def from_events(
    events: Iterable[EventLine], standing: Iterable[EventLine], now: datetime
) -> Iterator[Stretch]:
    """The stretches that only the daemon saw, such as prompts. `standing` holds now."""
    opened: dict[str, float] = {}
    for event in events:
        at = (as_time(event["timestamp"]) or now).timestamp()
        ended = str(event.get("incident") or event.get("action"))
        if event["event"] in _SHADES:
            opened.setdefault(event["event"], at - _seconds_so_far(event))
        elif ended in opened:
            yield Stretch(_SHADES[ended], opened.pop(ended), at)
    for event in standing:
        if event["event"] in _SHADES:
            start = opened.pop(event["event"], now.timestamp() - _seconds_so_far(event))
            yield Stretch(_SHADES[event["event"]], start, now.timestamp())


def _seconds_so_far(event: EventLine) -> int:
    return as_int(event.get("waiting_seconds") or event.get("silent_seconds")) or 0


def strip(stretches: Iterable[Stretch], start: float, end: float, cells: int) -> list[Shade]:
    shades, scale = [Shade.IDLE] * cells, cells / max(end - start, 1)
    for shade, began, ended in stretches:
        if ended >= start:
            first = min(max(int((began - start) * scale), 0), cells - 1)
            for cell in range(first, min(int((ended - start) * scale), cells - 1) + 1):
                shades[cell] = max(shades[cell], shade)
    return shades
