"""Finds, identifies and parses Claude Code's transcripts, for supervision and for reflect."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from omcd.claude import records
from omcd.claude.index import TranscriptIndex, agent_of, first_folder
from omcd.claude.naming import TOOL_KINDS
from omcd.claude.parser import RecordParser, is_understood
from omcd.claude.records import RECORD, Attachment
from omcd.host.jsonl import read_head
from omcd.host.reading import FileCache, Unreadable
from omcd.host.values import as_folder, as_text, as_time
from omcd.model.facts import Record
from omcd.model.spend import UNKNOWN_MODEL
from omcd.transcripts.catch_up import Owner
from omcd.transcripts.code_version import code_version
from omcd.transcripts.entries import Entry, Step, ToolKind
from omcd.transcripts.reader import Identity, Parser, Search, TranscriptSource
from omcd.transcripts.thread import Thread


class ClaudeTranscripts(TranscriptSource):
    name = "claude"
    tools: Mapping[str, ToolKind] = TOOL_KINDS
    only_appends = True
    shape = RECORD
    fold_version = code_version(__name__)

    def find(self, search: Search) -> Iterator[str]:
        index = TranscriptIndex(FileCache(), (a for a in search.accounts if a.program == self.name))
        likely = index.folders_beneath(search.checkouts)
        search.unreadable.extend(index.unseen(sorted(likely)))
        for name, listing in index.listings.items():
            flat_agents = (files.transcript for files in listing.agents.values())
            own = [*listing.transcripts.values(), *filter(None, flat_agents)]
            # A folder with another name may still be the project's. Its sessions all began in one
            # place, so check the first transcript.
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

    def is_unbegun(self, path: str) -> bool:
        return is_understood(path)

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
        is_subagent = is_sidechain or agent_of(path) is not None
        session = named if is_sidechain and named else session_of(path, named)
        return Identity(session, folder, is_subagent, first_time=first_time or "")

    def parser(self, session: str, memo: str = "") -> Parser:  # noqa: ARG002
        return RecordParser().parse

    def owner(self, path: str, thread: Thread) -> Owner:
        account = path.rpartition("/projects/")[0]
        return Owner(session_of(path, thread.session_id), agent_of(path), account)


class ClaudeConversations(ClaudeTranscripts):
    """Reads transcripts for reflect, which has no use for what replies cost."""

    def parser(self, session: str, memo: str = "") -> Parser:  # noqa: ARG002
        return RecordParser(with_bills=False).parse


class ModelCalls(ClaudeTranscripts):
    """The log of what compactions cost. A bill spans two records, so each read starts over."""

    only_appends = False

    def parser(self, session: str, memo: str = "") -> Parser:  # noqa: ARG002
        model = UNKNOWN_MODEL

        def parse(record: records.Record, offset: int) -> Sequence[Entry]:
            nonlocal model
            call = record.attachment or Attachment()
            model = (call.sent and call.sent.model) or model
            if call.came is None or not (key := record.uuid or call.came.request_id):
                return ()
            at = as_time(record.timestamp)
            return call.came.usage.usages(at, offset, key, model, Step.NOTHING)

        return parse


def session_of(path: str, named: str | None) -> str:
    """Whose transcript a file is, given the session that its records name."""
    if "/subagents/" in path or agent_of(path) is not None:
        return named or os.path.basename(path.partition("/subagents/")[0])
    # Trust a file name that is a UUID, since older versions copied records with their old session
    # id. Any other name is a renamed export, so trust its records.
    stem = os.path.basename(path).removesuffix(".jsonl")
    return stem if _is_uuid(stem) else named or stem


def _begins_in(search: Search, path: str) -> bool:
    with suppress(FileNotFoundError, Unreadable):
        return bool((folder := first_folder(path)) and search.owns(folder))
    return False


def _is_uuid(text: str) -> bool:
    return [len(group) for group in text.split("-")] == [8, 4, 4, 4, 12]
