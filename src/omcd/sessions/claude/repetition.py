"""Whether a thread still comes upon anything new."""

import json
from dataclasses import dataclass

from omcd.model.conversation import Repetition
from omcd.sessions.claude.ending import open_call
from omcd.sessions.claude.records import entries_backwards
from omcd.sessions.entries import Call, Notice, Prompt, Reply, Result, TurnEnd

# A loop is seen if it comes round within this many times the replies that make a runaway.
_LOOK_BACK_FACTOR = 6


@dataclass
class _Turn:
    message_id: str | None
    calls: list[tuple[Call, int | None]]  # Each with the hash of itself and its result.


def _last_replies(path: str, limit: int) -> list[_Turn]:
    """Newest first, back to the last word from a person, an agent or a background task."""
    turns: list[_Turn] = []
    results: dict[str, int] = {}
    for entry in entries_backwards(path):
        match entry:
            case Prompt() | Notice() | Result(declined=True) | TurnEnd(by="person"):
                break
            case Result():
                results[entry.call_id] = hash(entry.error or _told(entry.output))
            case Reply() if not (
                turns and entry.message_id and turns[-1].message_id == entry.message_id
            ):
                if len(turns) == limit:
                    break
                turns.append(_Turn(entry.message_id, []))
            case Call():
                pair = entry.tool, json.dumps(entry.input, sort_keys=True), results.get(entry.id)
                turns[-1].calls.append((entry, hash(pair) if entry.id in results else None))
    return turns


def _told(output: object) -> str:
    """A screenshot has no text, and may well be new."""
    return output if isinstance(output, str) else json.dumps(output, sort_keys=True)


def read_repetition(path: str, threshold: int) -> Repetition:
    seen: set[int | None] = set()
    replies, last_call = 0, None
    for turn in reversed(_last_replies(path, threshold * _LOOK_BACK_FACTOR)):
        pairs = {pair for _, pair in turn.calls}
        if pairs - seen - {None}:
            replies, last_call = 0, None
        elif None not in pairs:  # A call that is still open may yet bring something.
            replies, last_call = replies + 1, turn.calls[0][0] if turn.calls else last_call
        seen |= pairs
    return Repetition(replies, open_call(last_call) if last_call else None)
