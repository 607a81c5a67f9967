"""The two readers of Codex's rollouts: one for supervising sessions, and one for reflect."""

import os
from collections.abc import Mapping

from omcd.codex.calls import TOOL_KINDS
from omcd.codex.index import NAME, RolloutIndex, home_of, thread_id_of
from omcd.codex.parser import RolloutParser, conversation
from omcd.codex.records import RECORD
from omcd.host.jsonl import read_head
from omcd.host.reading import FileCache
from omcd.host.values import as_folder
from omcd.model.facts import Record
from omcd.transcripts.catch_up import Owner
from omcd.transcripts.code_version import code_version
from omcd.transcripts.entries import ToolKind
from omcd.transcripts.reader import Identity, Parser, Search, TranscriptSource
from omcd.transcripts.thread import Thread


class Rollouts:
    """Reads rollouts for the fold, which builds each `Thread`."""

    only_appends = True
    shape = RECORD
    fold_version = code_version(__name__)

    def parser(self, session: str, memo: str = "") -> Parser:  # noqa: ARG002
        return RolloutParser(memo).parse

    def owner(self, path: str, thread: Thread) -> Owner:
        own = thread_id_of(path) or path
        session = thread.session_id or own
        return Owner(session, None if session == own else own, home_of(path))


class RolloutConversations(Rollouts, TranscriptSource):
    """Reads rollouts for reflect, which counts a script as one call."""

    name = NAME
    tools: Mapping[str, ToolKind] = TOOL_KINDS

    def parser(self, session: str, memo: str = "") -> Parser:  # noqa: ARG002
        return conversation

    def find(self, search: Search) -> list[str]:
        """All rollouts, since their names say nothing of the folder."""
        return list(RolloutIndex(FileCache()).all_files(search.unreadable))

    def recognises(self, first: Record) -> bool:
        return first.get("type") == "session_meta"

    def identify(self, path: str) -> Identity | None:
        if (first := next(read_head(path, RECORD), None)) is None:
            return None
        meta, time = first.payload, first.timestamp or ""
        session = meta.id or os.path.basename(path).removesuffix(".jsonl")
        return Identity(session, as_folder(meta.cwd), is_machinery=meta.is_agent, first_time=time)
