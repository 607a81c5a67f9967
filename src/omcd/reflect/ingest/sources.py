"""The programs whose transcripts reflect reads."""

from functools import cache

from omcd.config.settings import Settings
from omcd.host.jsonl import UNTYPED, read_head
from omcd.programs import PROGRAMS
from omcd.reflect.repository import Repository
from omcd.store.seen import known_accounts
from omcd.transcripts.entries import ToolKind
from omcd.transcripts.nanobot import Nanobot
from omcd.transcripts.reader import Identity, Search, TranscriptSource

# The first that recognises a file reads it. Claude Code's source takes almost any, so it is last.
_IN_ORDER: list[TranscriptSource] = [Nanobot(), *(each.lesson_source for each in PROGRAMS[::-1])]
SOURCES = {source.name: source for source in _IN_ORDER}
_TOOLS = {name: kind for source in _IN_ORDER for name, kind in source.tools.items()}
SHELL_TOOLS = {name for name, kind in _TOOLS.items() if kind is ToolKind.SHELL}
EDITING_TOOLS = {name for name, kind in _TOOLS.items() if kind is ToolKind.EDIT}
READING_TOOLS = {name for name, kind in _TOOLS.items() if kind is ToolKind.READ}


def transcripts_of(repository: Repository, settings: Settings, unreadable: list[str]) -> list[str]:
    owns, accounts = cache(repository.owns), known_accounts(settings)
    search = Search(repository.checkouts, owns, settings.reflect, accounts, unreadable)
    return list(dict.fromkeys(path for source in SOURCES.values() for path in source.find(search)))


def identify(path: str) -> tuple[TranscriptSource, Identity] | None:
    """A transcript's source and identity, or None if the file says too little yet."""
    for record in read_head(path, UNTYPED):
        for source in SOURCES.values():
            if source.recognises(record):
                identity = source.identify(path)
                return (source, identity) if identity else None
    return None
