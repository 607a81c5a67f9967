"""Which transcripts may be a repository's, and whose session each one is."""

import os
from collections.abc import Iterator
from contextlib import suppress

from omcd.config.settings import ReflectSettings
from omcd.host.caching import FileCache
from omcd.host.jsonl import read_head
from omcd.host.reading import Unreadable, list_names
from omcd.host.values import as_text
from omcd.redact import redact
from omcd.reflect.ingest.ledger import Cursor
from omcd.reflect.repository import Repository
from omcd.sessions import nanobot
from omcd.sessions.claude.folders import first_folder
from omcd.sessions.claude.home import as_folder
from omcd.sessions.claude.index import TranscriptIndex, is_agent_transcript
from omcd.wording import printable


def find_transcripts(
    repository: Repository, settings: ReflectSettings, unreadable: list[str]
) -> list[str]:
    index = TranscriptIndex(FileCache())
    likely = index.folders_beneath(repository.checkouts)
    closed = [index.obstacle, *(index.closed_folders.get(name) for name in sorted(likely))]
    unreadable += [f"{obstacle.path} {obstacle.detail}" for obstacle in closed if obstacle]
    paths = []
    for name, listing in index.listings.items():
        own = [
            *listing.transcripts.values(),
            *(files.transcript for files in listing.agents.values()),
        ]
        # A folder's sessions began in one place, so one of them speaks for an unlikely folder.
        if name not in likely and not _begins_in(repository, next(filter(None, own), None)):
            continue
        paths += own
        for session_id in listing.subfolders:
            try:
                paths += [files.transcript for files in index.agents_of(name, session_id).values()]
            except Unreadable as problem:
                unreadable.append(str(problem))
    home = os.path.expanduser(settings.nanobot_home)
    for folder in dict.fromkeys(
        nanobot.session_folders(home, repository.checkouts, repository.owns)
    ):
        with suppress(Unreadable):
            paths += [f"{folder}/{name}" for name in list_names(folder) if name.endswith(".jsonl")]
    return list(filter(None, paths))


def _begins_in(repository: Repository, path: str | None) -> bool:
    with suppress(FileNotFoundError, Unreadable):
        return bool(path and (folder := first_folder(path)) and repository.owns(folder))
    return False


def transcripts_under(folder: str, unreadable: list[str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        unreadable.append(f"{error.filename} cannot be read: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=note):
        yield from (f"{parent}/{name}" for name in names if name.endswith(".jsonl"))


def identify(path: str) -> tuple[Cursor, str] | None:
    """A cursor at the start of a transcript, and its first time. None if it says too little yet."""
    stem = os.path.basename(path).removesuffix(".jsonl")
    first_time = named = cwd = None
    is_conversation = is_sidechain = False
    for position, record in enumerate(read_head(path)):
        if position == 0 and nanobot.is_nanobot(record):
            key = nanobot.key_of(path, record)
            skipped = "noise" if nanobot.is_noise(key) else None
            return Cursor(_clean(key), is_nanobot=True, skipped=skipped), ""
        first_time = first_time or as_text(record.get("timestamp"))
        named = named or as_text(record.get("sessionId"))
        cwd = cwd or as_folder(record.get("cwd"))
        if record.get("type") in ("user", "assistant"):
            is_conversation, is_sidechain = True, record.get("isSidechain") is True
            if cwd:
                break
    if not is_conversation:
        return None
    is_subagent = is_sidechain or is_agent_transcript(path)
    if is_subagent:
        session = named or os.path.basename(path.partition("/subagents/")[0])
    else:
        # Older versions copied records with their old id; exports rename the file instead.
        session = stem if _is_uuid(stem) else named or stem
    return Cursor(_clean(session), is_subagent=is_subagent, cwd=cwd), first_time or ""


def _clean(session: str) -> str:
    return printable(redact(session))


def _is_uuid(text: str) -> bool:
    return [len(group) for group in text.split("-")] == [8, 4, 4, 4, 12]
