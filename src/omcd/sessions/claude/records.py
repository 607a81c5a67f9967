"""Claude Code's transcript records, read as entries."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from omcd.host.jsonl import read_backwards, read_head
from omcd.host.reading import Unreadable
from omcd.host.values import as_int, as_list, as_record, as_text
from omcd.model.facts import Record
from omcd.sessions.entries import (
    ApiError,
    BlockedStop,
    Call,
    Entry,
    Exit,
    Injected,
    Notice,
    Prompt,
    Reply,
    Result,
    TurnEnd,
    text_of,
)

_STOP_FEEDBACK = "Stop hook feedback:"
_NOTICES = ("<task-notification>", "<teammate-message", "Another Claude session sent a message:")
# What a person did at the terminal without asking the model anything.
_LOCAL = (
    "<command-",
    "<local-command-",
    "<bash-",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
)
_PLAN = "Implement the following plan"
# Text in a `user` record that no person typed, though no flag says so.
_NOT_TYPED = (
    _PLAN,
    "This session is being continued from a previous conversation",
)
_INJECTED = re.compile(r"<(system-reminder|ide_\w+)>.*?(?:</\1>|\Z)", re.DOTALL)
_BOOKKEEPING = (
    *("attachment", "custom-title", "file-history-snapshot", "last-prompt", "mode"),
    *("permission-mode", "queue-operation", "summary", "system"),
)
_RECORDS_TRIED = 200
_DECLINED = ("The user doesn't want to", "[Request interrupted")
_OLD_FEEDBACK_LEAD = "the user said:"
_FEEDBACK_NOTE = "Note: The user's next message may contain a correction"


def entries_of(record: Record) -> Sequence[Entry]:
    kind = record.get("type")
    if kind == "assistant":
        return _from_assistant(record)
    if kind == "user":
        return _from_user(record)
    if kind == "attachment":
        return _from_attachment(record)
    if kind == "system" and record.get("subtype") == "turn_duration":
        return (TurnEnd(record.get("timestamp"), "model"),)
    if kind == "cost-state":
        return (Exit(),)
    if "continued-in" in (kind, record.get("subtype")):
        return (Exit(as_text(record.get("continuedInSessionId"))),)
    return ()


def _from_assistant(record: Record) -> Sequence[Entry]:
    message = as_record(record.get("message"))
    time = record.get("timestamp")
    if record.get("isApiErrorMessage") is True:
        return (_api_error(record),)
    if message.get("model") == "<synthetic>":
        return (TurnEnd(time, "model"),)
    entries: list[Entry] = [
        Reply(
            as_text(record.get("uuid")),
            time,
            as_text(message.get("id")),
            bool(record.get("isSidechain")),
        )
    ]
    for block in as_list(message.get("content")):
        if isinstance(block, dict) and block.get("type") == "tool_use":
            tool = as_text(block.get("name")) or "a tool"
            entries.append(Call(str(block.get("id")), tool, as_record(block.get("input"))))
    return entries


def _api_error(record: Record) -> ApiError:
    return ApiError(
        time=record.get("timestamp"),
        kind=as_text(record.get("error")) or "unknown",
        status=as_int(record.get("apiErrorStatus")),
        cause=as_text(record.get("apiError")),
        resets_at=as_record(record.get("quotaLimits")).get("resetsAt"),
        text=text_of(as_record(record.get("message")).get("content")),
    )


def _from_user(record: Record) -> Sequence[Entry]:
    content = as_record(record.get("message")).get("content")
    results = [
        _result(record, block, position)
        for position, block in enumerate(as_list(content))
        if isinstance(block, dict) and block.get("type") == "tool_result"
    ]
    if not results and text_of(content).startswith(_STOP_FEEDBACK):
        return (BlockedStop(record.get("timestamp")),)
    return results or _prompt(record, content, record.get("origin"))


def _from_attachment(record: Record) -> Sequence[Entry]:
    """A prompt typed in the middle of a turn leaves no `user` record."""
    attachment = as_record(record.get("attachment"))
    if attachment.get("type") == "hook_stopped_continuation":
        return (TurnEnd(record.get("timestamp"), "hook"),)
    if attachment.get("type") != "queued_command":
        return ()
    return _prompt(record, attachment.get("prompt"), attachment.get("origin"))


def _prompt(record: Record, content: object, origin: object) -> Sequence[Entry]:
    if (said := text_of(content).lstrip()).startswith(_NOTICES):
        task_id, status = (re.search(f"<{tag}>([^<]*)<", said) for tag in ("task-id", "status"))
        return (Notice(record.get("timestamp"), task_id and task_id[1], status and status[1]),)
    text = _INJECTED.sub("", said).partition(_FEEDBACK_NOTE)[0].strip()
    if text.startswith(_LOCAL):
        return (TurnEnd(record.get("timestamp"), "person"),)
    if (
        record.get("isMeta")
        or record.get("isCompactSummary")
        or record.get("isSidechain")
        or record.get("promptSource") == "system"
        or as_record(origin).get("kind") not in (None, "human")
        or not text
        or text.startswith(_NOT_TYPED)
    ):
        plan = text if text.startswith(_PLAN) else ""
        return (Injected(record.get("timestamp"), plan),) if content else ()
    return (Prompt(as_text(record.get("uuid")), record.get("timestamp"), text),)


def _result(record: Record, block: Record, position: int) -> Result:
    uuid = as_text(record.get("uuid"))
    key = f"{uuid}/{position}" if uuid and position else uuid
    time, call_id = record.get("timestamp"), str(block.get("tool_use_id"))
    if block.get("is_error") is not True:
        outcome = as_record(record.get("toolUseResult"))
        agent = as_text(outcome.get("agentId")) if outcome.get("status") == "completed" else None
        folder, output = as_text(record.get("cwd")), block.get("content")
        return Result(key, time, call_id, folder=folder, returned_agent=agent, output=output)
    text = text_of(block.get("content"))
    text = text.replace("<tool_use_error>", "").replace("</tool_use_error>", "").strip()
    if not (record.get("toolDenialByPerson") or text.startswith(_DECLINED)):
        return Result(key, time, call_id, error=text or "Error", folder=as_text(record.get("cwd")))
    said = as_text(record.get("userFeedback")) or text.partition(_OLD_FEEDBACK_LEAD)[2]
    feedback = _INJECTED.sub("", said).partition(_FEEDBACK_NOTE)[0].strip() or None
    return Result(key, time, call_id, declined=True, feedback=feedback)


def entries_backwards(path: str, *, must_be_whole: bool = False) -> Iterator[Entry]:
    """From the last record to the first. The entries of one record stay in their order."""
    for record in read_backwards(path, must_be_whole=must_be_whole):
        yield from entries_of(record)


def is_understood(path: str) -> bool:
    """Whether a transcript holds a conversation that omcd can read, or only what precedes one."""
    try:
        head = list(islice(read_head(path), _RECORDS_TRIED))
    except (FileNotFoundError, Unreadable):
        return False
    is_unbegun = bool(head) and all(record.get("type") in _BOOKKEEPING for record in head)
    entries = chain.from_iterable(map(entries_of, head))
    return is_unbegun or any(not isinstance(entry, TurnEnd | Exit) for entry in entries)
