"""nanobot's sessions: where they lie, which are a person's, and their rows as entries.

Up to 0.3.5 each is a file of JSON lines. In 0.5.0 all of a workspace's lie in one SQLite file.
"""

import base64
import hashlib
import json
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from omcd.base.redact import redact
from omcd.host.jsonl import UNTYPED, read_head
from omcd.host.reading import Unreadable, decode, list_names, read_bytes, signature
from omcd.host.values import as_folder, as_list, as_record, as_text, as_time
from omcd.model.events import StateUnreadable
from omcd.model.facts import Record
from omcd.transcripts.entries import Call, Damage, Entry, Prompt, Reply, Result, ToolKind, text_of
from omcd.transcripts.reader import Identity, Parser, Search, TranscriptSource

_NOISE = re.compile(r"(cli|cron|heartbeat|dream)([_:].*)?", re.DOTALL)
_A_PERSONS_KEYS = ("cli:direct", "cli_direct")
_MACHINE_MARKS = ("_command", "_hidden_history", "_automation_turn", "_cron_turn", "injected_event")
_FAILED_EXIT = re.compile(r"Exit code: -?[1-9]\d*\s*(?:Elapsed:.*\s*)?\Z")
_MAX_POINTER_BYTES = 8192
_MAX_ROW_BYTES = 16 << 20  # As in nanobot.
_TOOL_KINDS = {
    "exec": ToolKind.SHELL,
    "read_file": ToolKind.READ,
    "edit_file": ToolKind.EDIT,
    "write_file": ToolKind.EDIT,
}
DATABASE = "sessions.sqlite3"
_OTHER_STORE = re.compile(r".*\.(db|sqlite3?|duckdb|jsonl\.(gz|zst))")


class Nanobot(TranscriptSource):
    name = "nanobot"
    tools: Mapping[str, ToolKind] = _TOOL_KINDS
    only_appends = False
    shape = UNTYPED  # A row is known by a digest of its fields as they were written.

    def find(self, search: Search) -> Iterator[str]:
        home = os.path.expanduser(search.settings.nanobot_home)
        ours = [folder for folder, workspace in _stores(home) if search.owns(workspace)]
        # A repository may have a folder of that name for its own ends.
        for folder in filter(os.path.isdir, {f"{top}/sessions" for top in search.checkouts}):
            with suppress(Unreadable):
                yield from (f"{folder}/{n}" for n in list_names(folder) if n.endswith(".jsonl"))
        for folder in ours:
            try:
                names = list_names(folder)
            except Unreadable as problem:
                search.unreadable.append(str(problem))
                continue
            for name in names:
                if name == DATABASE or name.endswith(".jsonl"):
                    yield f"{folder}/{name}"
                elif _OTHER_STORE.fullmatch(name):
                    search.unreadable.append(f"{folder}/{name} is of an unknown format")

    def recognises(self, first: Record) -> bool:
        return first.get("_type") == "metadata" or ("role" in first and "type" not in first)

    def identify(self, path: str) -> Identity:
        first = next(read_head(path, UNTYPED), {})
        named = as_text(first.get("key")) if first.get("_type") == "metadata" else None
        key = named or key_of_stem(os.path.basename(path).removesuffix(".jsonl"))
        return Identity(key, is_machinery=is_noise(key))

    def parser(self, session: str, memo: str = "") -> Parser:  # noqa: ARG002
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


def _stores(home: str) -> Iterator[tuple[str, str]]:
    """Each folder of sessions that nanobot has kept in its home, with their workspace."""
    yield f"{home}/sessions", f"{home}/workspace"
    with suppress(Unreadable):
        for name in list_names(f"{home}/sessions"):
            pointer = f"{home}/sessions/{name}/.workspace"
            with suppress(FileNotFoundError, Unreadable):
                text = decode(pointer, read_bytes(pointer, _MAX_POINTER_BYTES, follow=True))
                if workspace := as_folder(text.strip()):
                    yield os.path.dirname(pointer), workspace


def workspaces(home: str) -> set[str]:
    """The workspaces that nanobot knows, and its default one. They may be gone."""
    return {workspace for _, workspace in _stores(os.path.expanduser(home))}


@contextmanager
def _opened(path: str) -> Iterator[sqlite3.Connection]:
    """Open nanobot's database, so that nothing of nanobot's changes. May raise Unreadable."""
    # While no nanobot has it open it has no log, and even a reader would leave one behind.
    before, is_shared = signature(os.stat(path)), os.path.exists(f"{path}-wal")
    target = f"{Path(path).as_uri()}?{'mode=ro' if is_shared else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(target, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise Unreadable(path, StateUnreadable.WRONG_SHAPE, f"cannot be read: {error}") from None
    if not is_shared and signature(os.stat(path)) != before:
        raise Unreadable(path, StateUnreadable.IO_ERROR, "changed meanwhile, and is read next time")


class Chat(NamedTuple):
    """One session in the database."""

    database: str
    key: str
    identity: Identity
    stamp: list[int]
    written_at: datetime

    @property
    def path(self) -> str:
        return f"{self.database}#{redact(self.key)}"

    def entries(self) -> list[Entry]:
        query = "SELECT position, record FROM messages WHERE session_key = ? ORDER BY position"
        found: list[Entry] = []
        with _opened(self.database) as database:
            for position, stored in database.execute(query, (self.key,)):
                rows = UNTYPED.records(_inflated(stored))
                found += (
                    _entries_of(rows[0], position, self.key) if rows else [Damage(None, position)]
                )
        return found


def file_of(path: str) -> str:
    """The file that holds a transcript, which for a `Chat` is its database."""
    folder, is_chat, _ = path.partition(f"/{DATABASE}#")
    return f"{folder}/{DATABASE}" if is_chat else path


def _inflated(stored: object) -> bytes:
    """A row's JSON. nanobot compresses those of an archived session."""
    with suppress(zlib.error):
        if isinstance(stored, bytes):
            return zlib.decompressobj().decompress(stored, _MAX_ROW_BYTES)
    return str(stored).encode()


def chats_in(path: str) -> list[Chat]:
    query = (
        "SELECT key, created_at, updated_at, metadata, revision || generation,"
        " (SELECT total(length(record)) FROM messages WHERE session_key = key) FROM sessions"
    )
    with _opened(path) as database:
        rows = database.execute(query).fetchall()
    chats = []
    for key, created_at, updated_at, metadata, version, size in rows:
        about = next(iter(UNTYPED.records(str(metadata).encode()) or ()), {})
        parent = as_text(about.get("parent_session_key"))
        session = parent if parent and about.get("session_type") == "subagent" else str(key)
        identity = Identity(session, None, session != key, is_noise(session), str(created_at))
        stamp = [int(size), zlib.crc32(str(version).encode())]
        chats.append(Chat(path, key, identity, stamp, as_time(updated_at) or datetime.now(UTC)))
    return chats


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
