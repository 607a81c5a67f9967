"""The states of a thread's turn. A thread is in exactly one of them."""

from datetime import datetime

from omcd.model.events import SessionHalted
from omcd.transcripts.entries import Cause
from omcd.transcripts.parts import OpenCall, Part


class AwaitingModel(Part, frozen=True, tag=True):
    """A prompt or a result has been put before the model, which has not replied yet."""

    tries: tuple[datetime, ...] = ()  # When the first and the latest request were made.


class MidReply(Part, frozen=True, tag=True):
    """The last record is part of a reply, and nothing shows whether the reply has ended."""


class InStopHooks(Part, frozen=True, tag=True):
    """The model has given its final answer, and the program has not yet ended the turn."""


class InCalls(Part, frozen=True, tag=True):
    """The model has made calls that have no result yet."""

    calls: tuple[OpenCall, ...]


class Halt(Part, frozen=True, tag=True):
    """An API error has ended the turn."""

    cause: Cause
    status: int | None = None
    resets_at: datetime | None = None
    offset: int = 0
    will_go_on: bool = False  # The program has said that it will resume once the limit is reset.

    @property
    def reason(self) -> SessionHalted:
        return self.cause.reason


class Ended(Part, frozen=True, tag=True):
    """No turn is open."""

    by: str | None = None  # What cut the last turn short, as in `TurnEnd`. None if nothing did.


Turn = AwaitingModel | MidReply | InStopHooks | InCalls | Halt | Ended
AWAITING_MODEL, MID_REPLY, ENDED = AwaitingModel(), MidReply(), Ended()
IN_STOP_HOOKS = InStopHooks()
