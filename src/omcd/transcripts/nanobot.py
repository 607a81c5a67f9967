"""nanobot's sessions: where they lie, which are a person's, and their rows as entries."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from omcd.host.jsonl import UNTYPED, read_head
from omcd.host.reading import Unreadable, decode, list_names, read_bytes
from omcd.host.values import as_folder, as_list, as_record, as_text, as_time
from omcd.model.facts import Record
from omcd.transcripts.entries import Call, Entry, Prompt, Reply, Result, ToolKind, text_of
from omcd.transcripts.reader import Identity, Parser, Search

_NOISE = re.compile(r"(cli|cron|heartbeat|dream)([_:].*)?", re.DOTALL)
_A_PERSONS_KEYS = ("cli:direct", "cli_direct")
_MACHINE_MARKS = ("_command", "_hidden_history", "_automation_turn", "_cron_turn", "injected_event")
_FAILED_EXIT = re.compile(r"Exit code: -?[1-9]\d*\s*(?:Elapsed:.*\s*)?\Z")
_MAX_POINTER_BYTES = 8192
_TOOL_KINDS = {"exec": ToolKind.SHELL, "edit_file": ToolKind.EDIT, "write_file": ToolKind.EDIT}


class Nanobot:
    name = "nanobot"
    tools: Mapping[str, ToolKind] = _TOOL_KINDS
    only_appends = False
    shape = UNTYPED  # A row is known by a digest of its fields as they were written.

    def find(self, search: Search) -> Iterator[str]:
        home = os.path.expanduser(search.settings.nanobot_home)
        for folder in dict.fromkeys(_session_folders(home, search.checkouts, search.owns)):
            with suppress(Unreadable):
                yield from (f"{folder}/{n}" for n in list_names(folder) if n.endswith(".jsonl"))

    def recognises(self, first: Record) -> bool:
        return first.get("_type") == "metadata" or ("role" in first and "type" not in first)

    def identify(self, path: str) -> Identity:
        first = next(read_head(path, UNTYPED), {})
        named = as_text(first.get("key")) if first.get("_type") == "metadata" else None
        key = named or key_of_stem(os.path.basename(path).removesuffix(".jsonl"))
        return Identity(key, is_machinery=is_noise(key))

    def parser(self, session: str) -> Parser:
        return partial(_entries_of, session_key=session)


def is_noise(key: str) -> bool:
    return key not in _A_PERSONS_KEYS and _NOISE.fullmatch(key) is not None


def key_of_stem(stem: str) -> str:
    """Decode a file's stem if it is base64, which may hold `-` and `_` as an old stem does."""
    with suppress(ValueError):
        raw = base64.urlsafe_b64decode(stem + "=" * (-len(stem) % 4))
        if base64.urlsafe_b64encode(raw).decode().rstrip("=") == stem:
            return raw.decode()
    return stem


def _session_folders(
    home: str, checkouts: Iterable[str], is_ours: Callable[[str], bool]
) -> Iterator[str]:
    """The folders that hold sessions of our workspaces, in each place that nanobot has used."""
    yield from (f"{checkout}/sessions" for checkout in checkouts)
    if is_ours(f"{home}/workspace"):
        yield from (f"{home}/workspace/sessions", f"{home}/sessions")
    with suppress(Unreadable):
        for name in list_names(f"{home}/sessions"):
            pointer = f"{home}/sessions/{name}/.workspace"
            with suppress(FileNotFoundError, Unreadable):
                text = decode(pointer, read_bytes(pointer, _MAX_POINTER_BYTES, follow=True))
                if (workspace := as_folder(text.strip())) and is_ours(workspace):
                    yield os.path.dirname(pointer)


def _entries_of(row: Record, offset: int, session_key: str) -> Sequence[Entry]:
    if "_type" in row or any(row.get(mark) for mark in _MACHINE_MARKS):
        return ()
    role, time, text = row.get("role"), row.get("timestamp"), text_of(row.get("content"))
    # Rows have no id, and each save rewrites the file, so content has to tell them apart.
    identity = json.dumps(
        [session_key, role, time, text, row.get("tool_call_id"), row.get("tool_calls")]
    )
    key = hashlib.sha256(identity.encode()).hexdigest()
    at = as_time(time)
    if role == "user" and (typed := _without_context(text, as_record(row.get("_runtime_context")))):
        return (Prompt(at, offset, key, typed),)
    if role == "assistant":
        calls = map(as_record, as_list(row.get("tool_calls")))
        return (Reply(at, offset, key), *(_call(call, at, offset) for call in calls))
    if role == "tool":
        has_failed = text.startswith("Error") or _FAILED_EXIT.search(text[-80:])
        call_id = str(row.get("tool_call_id"))
        error = text if has_failed else None
        return (Result(at, offset, key, call_id, json.dumps(text).encode(), error),)
    return ()


def _without_context(text: str, marker: Record) -> str:
    """What was typed, without what nanobot has added and noted."""
    added = as_text(marker.get("suffix")) or text_of(marker.get("blocks"))
    return text.removesuffix(added).strip()


def _call(call: Record, at: datetime | None, offset: int) -> Call:
    function = as_record(call.get("function"))
    arguments = function.get("arguments")
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    tool = as_text(function.get("name")) or "a tool"
    return Call(at, offset, str(call.get("id")), tool, json.dumps(arguments).encode())
