"""Claude Code as a source of transcripts."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from omcd.host.caching import FileCache
from omcd.host.reading import Unreadable
from omcd.host.values import as_text
from omcd.model.facts import Record
from omcd.sessions.claude.folders import first_folder
from omcd.sessions.claude.home import as_folder
from omcd.sessions.claude.index import TranscriptIndex, is_agent_transcript
from omcd.sessions.claude.records import entries_of
from omcd.sessions.source import Identity, Parser, Search


class ClaudeCode:
    name = "claude"
    only_appends = True
    wanted_bytes = b""

    def find(self, search: Search) -> Iterator[str]:
        index = TranscriptIndex(FileCache())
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

    def identify(self, path: str, head: Iterable[Record]) -> Identity | None:
        stem = os.path.basename(path).removesuffix(".jsonl")
        first_time = named = folder = None
        is_conversation = is_sidechain = False
        for record in head:
            first_time = first_time or as_text(record.get("timestamp"))
            named = named or as_text(record.get("sessionId"))
            folder = folder or as_folder(record.get("cwd"))
            if record.get("type") in ("user", "assistant"):
                is_conversation, is_sidechain = True, record.get("isSidechain") is True
                if folder:
                    break
        if not is_conversation:
            return None
        is_subagent = is_sidechain or is_agent_transcript(path)
        if is_subagent:
            session = named or os.path.basename(path.partition("/subagents/")[0])
        else:
            # Older versions copied records with their old id; exports rename the file instead.
            session = stem if _is_uuid(stem) else named or stem
        return Identity(session, folder, is_subagent, first_time=first_time or "")

    def parser(self, session: str) -> Parser:  # noqa: ARG002
        return entries_of


def _begins_in(search: Search, path: str) -> bool:
    with suppress(FileNotFoundError, Unreadable):
        return bool((folder := first_folder(path)) and search.owns(folder))
    return False


def _is_uuid(text: str) -> bool:
    return [len(group) for group in text.split("-")] == [8, 4, 4, 4, 12]
