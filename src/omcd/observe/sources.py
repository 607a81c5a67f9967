"""Which program's format a transcript has."""

from omcd import claude
from omcd.codex.index import thread_id_of
from omcd.codex.source import Rollouts
from omcd.transcripts.reading import ThreadSource


def source_of(path: str) -> ThreadSource:
    return Rollouts() if thread_id_of(path) else claude.source_of(path)
