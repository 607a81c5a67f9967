"""Claude Code's transcripts as a source, and reading only what is new in one."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from omcd import PACKAGE
from omcd.claude import records
from omcd.claude.billing import usages
from omcd.claude.index import MODEL_CALLS, TranscriptIndex, first_folder, is_agent_transcript
from omcd.claude.naming import TOOL_KINDS
from omcd.claude.records import RECORD, Attachment, RecordParser
from omcd.host.jsonl import read_head
from omcd.host.reading import FileCache, Unreadable
from omcd.host.values import as_folder, as_text, as_time
from omcd.model.facts import Record
from omcd.model.spend import UNKNOWN_MODEL
from omcd.transcripts.entries import Entry, Step, ToolKind, Usage
from omcd.transcripts.fold import Thread, digest, fold
from omcd.transcripts.last_steps import LastSteps
from omcd.transcripts.reader import EntryReader, FileOffset, Identity, Parser, Search, position_at

_HEAD_BYTES = 512


class ClaudeCode:
    name = "claude"
    tools: Mapping[str, ToolKind] = TOOL_KINDS
    only_appends = True
    shape = RECORD

    def find(self, search: Search) -> Iterator[str]:
        index = TranscriptIndex(FileCache(), search.accounts)
        likely = index.folders_beneath(search.checkouts)
        search.unreadable.extend(index.unseen(sorted(likely)))
        for name, listing in index.listings.items():
            flat_agents = (files.transcript for files in listing.agents.values())
            own = [*listing.transcripts.values(), *filter(None, flat_agents)]
            # A folder's sessions began in one place, so one of them speaks for an unlikely folder.
            if name not in likely and not (own and _begins_in(search, own[0])):
                continue
            yield from own
            for session_id in listing.subfolders:
                try:
                    agents = index.agents_of(name, session_id).values()
                except Unreadable as problem:
                    search.unreadable.append(str(problem))
                else:
                    yield from filter(None, (files.transcript for files in agents))

    def recognises(self, first: Record) -> bool:
        return "type" in first

    def identify(self, path: str) -> Identity | None:
        first_time = named = folder = None
        is_conversation = is_sidechain = False
        for record in read_head(path, RECORD):
            first_time = first_time or as_text(record.timestamp)
            named = named or record.session_id
            folder = folder or as_folder(record.cwd)
            if record.type in ("user", "assistant"):
                is_conversation, is_sidechain = True, record.is_sidechain
                if folder:
                    break
        if not is_conversation:
            return None
        is_subagent = is_sidechain or is_agent_transcript(path)
        session = named if is_sidechain and named else session_of(path, named)
        return Identity(session, folder, is_subagent, first_time=first_time or "")

    def parser(self, session: str) -> Parser:  # noqa: ARG002
        return RecordParser().parse


class ModelCalls:
    """The bills of compactions. Model and usage lie in two records, so all are read anew."""

    only_appends = False
    shape = RECORD

    def parser(self, session: str) -> Parser:  # noqa: ARG002
        model = UNKNOWN_MODEL

        def parse(record: records.Record, offset: int) -> Sequence[Entry]:
            nonlocal model
            call = record.attachment or Attachment()
            model = (call.sent and call.sent.model) or model
            if call.came is None or not (key := record.uuid or call.came.request_id):
                return ()
            at = as_time(record.timestamp)
            return usages(call.came.usage, at, offset, key, model, Step.NOTHING)

        return parse


def session_of(path: str, named: str | None) -> str:
    """Whose transcript a file is, given the session that its records name."""
    if "/subagents/" in path or is_agent_transcript(path):
        return named or os.path.basename(path.partition("/subagents/")[0])
    # Older versions copied records with their old id; exports rename the file instead.
    stem = os.path.basename(path).removesuffix(".jsonl")
    return stem if _is_uuid(stem) else named or stem


def _begins_in(search: Search, path: str) -> bool:
    with suppress(FileNotFoundError, Unreadable):
        return bool((folder := first_folder(path)) and search.owns(folder))
    return False


def _is_uuid(text: str) -> bool:
    return [len(group) for group in text.split("-")] == [8, 4, 4, 4, 12]


@cache
def fold_version() -> int:
    """A digest of the code that makes a thread, so that a changed fold reads everything again."""
    sources = (sorted(Path(PACKAGE, folder).glob("*.*")) for folder in ("claude", "transcripts"))
    return crc32(b"".join(path.read_bytes() for paths in sources for path in paths))


class FileSignature(NamedTuple):
    """What differs whenever a file has been written."""

    inode: str
    size: int
    times: str

    @classmethod
    def of(cls, status: os.stat_result) -> "FileSignature":
        return cls(str(status.st_ino), status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


class ReadPosition(NamedTuple):
    """How far a transcript has been read, and what that showed."""

    signature: FileSignature
    end: FileOffset
    head: str  # A digest of its first bytes.
    thread: Thread


class Unread(NamedTuple):
    """A transcript that has changed since its read position."""

    path: str
    status: os.stat_result
    position: ReadPosition | None

    @property
    def size(self) -> int:
        grown = self.grown_from
        return self.status.st_size - (grown.end.offset if grown else 0)

    @property
    def grown_from(self) -> ReadPosition | None:
        """The read position, unless the file has been replaced, or written without growing."""
        new = FileSignature.of(self.status)
        old = self.position.signature if self.position else new
        return self.position if old.inode == new.inode and old.size < new.size else None


class Reading(NamedTuple):
    """What was new in one file."""

    path: str
    written_at: float
    position: ReadPosition
    usages: Collection[tuple[int, Usage]]  # Each with the key that it is stored under.


def _head(path: str, end: FileOffset) -> str:
    return position_at(path, min(end.offset, _HEAD_BYTES)).anchor


def read_new(file: Unread) -> Reading | None:
    """Read what is new in a file, unless it has gone. May raise Unreadable."""
    with suppress(FileNotFoundError):
        return _read_new(file)
    return None


def _read_new(file: Unread) -> Reading:
    path, old = file.path, file.grown_from
    after = old.end if old and old.head == _head(path, old.end) else FileOffset()
    reader = EntryReader(
        ModelCalls() if path.endswith(MODEL_CALLS) else ClaudeCode(), "", path, after
    )
    thread = old.thread if old and reader.goes_on else Thread()
    largest: dict[int, Usage] = {}
    last_steps = LastSteps()
    for entry in reader:
        thread = fold(last_steps.note(thread, entry), entry)
        if isinstance(entry, Usage):
            key = _key_of(entry, thread)
            largest[key] = _larger(largest[key], entry) if key in largest else entry
    thread = last_steps.settled(thread)
    if thread == Thread(is_torn=True):
        next(read_head(path, RECORD), None)  # If no line at all can be read, this says why.
    end = reader.position
    position = ReadPosition(FileSignature.of(file.status), end, _head(path, end), thread)
    return Reading(path, file.status.st_mtime, position, largest.items())


def _key_of(usage: Usage, thread: Thread) -> int:
    """A bill's key: its message's id, unless that was an earlier reply's too."""
    reply = thread.reply
    if reply.key != reply.message and digest(usage.key) == reply.message:
        return digest(f"{reply.key}{usage.part}")
    return digest(f"{usage.key}{usage.part}")


def _larger(known: Usage, usage: Usage) -> Usage:
    larger = usage if sum(usage.tokens) >= sum(known.tokens) else known
    step = max(known.step, usage.step)
    return larger if larger.step is step else replace(larger, step=step)
