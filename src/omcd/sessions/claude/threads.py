"""A session's threads: the main conversation, and the agents that may still be at work."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from omcd.host.reading import Unreadable
from omcd.model.conversation import Repetition, Thread
from omcd.sessions.claude.ending import Ending, read_ending
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.claude.index import AgentFiles
from omcd.sessions.claude.repetition import read_repetition
from omcd.sessions.claude.tail import OUTCOMES, WRITE_LAG, read_beginning, read_outcome


def _thread(ending: Ending, written_at: datetime, **identity: Any) -> Thread:
    """Bookkeeping and retries touch the file too, so the last step is dated by its record."""
    at = min(ending.at or written_at, written_at)
    calls = () if ending.ended_by else ending.calls
    return Thread(at, calls=calls, owes_reply=ending.owes_reply, halt=ending.halt, **identity)


def main_thread(evidence: Evidence, path: str | None) -> tuple[Thread | None, Ending]:
    """May raise Unreadable."""
    ending = evidence.load(path, read_ending)
    written = evidence.newest([path], "transcript")
    return (_thread(ending, written[0].at), ending) if ending and written else (None, Ending())


def with_repetition(evidence: Evidence, thread: Thread, path: str | None, threshold: int) -> Thread:
    # Under huge results the search gives up, and then knows of no repetition.
    with suppress(Unreadable):
        return thread._replace(
            repetition=evidence.load(path, read_repetition, threshold) or Repetition()
        )
    return thread


def agent_starts(
    evidence: Evidence, session_id: str, since: datetime, at_least: int
) -> list[datetime]:
    """When the agents began that have written since a given time, if there are that many."""
    paths = evidence.index.agent_transcripts(session_id)
    recent = [p for p in paths if any(sign.at >= since for sign in evidence.newest([p], "agent"))]
    starts = (evidence.load(path, read_beginning) for path in recent)
    return sorted(filter(None, starts)) if len(recent) >= at_least else []


def agent_threads(
    evidence: Evidence, session_id: str, since: datetime | None, repeat_threshold: int
) -> Iterator[Thread]:
    """Those that have written since a given time. May raise Unreadable."""
    main = evidence.main_transcript(session_id)
    for folder in evidence.index.folders_of(session_id):
        agents = evidence.index.agents_of(folder, session_id)
        for agent_id, files in agents.items():
            written = evidence.newest([files.transcript], "its transcript")
            if not written or (since and written[0].at < since):
                continue
            at, meta = written[0].at, evidence.meta(files)
            identity = {"agent_id": agent_id, "parent_id": meta.parent_id}
            marks = evidence.newest([files.meta], "meta") if meta.finished else []
            # An older version leaves the mark on an agent that is given more work.
            if marks and at <= marks[0].at + WRITE_LAG:
                yield _thread(Ending(), at, **identity)
                continue
            ending = evidence.load(files.transcript, read_ending) or Ending()
            thread = _thread(ending, at, **identity)
            parent = agents.get(meta.parent_id or "", AgentFiles(main)).transcript
            is_over = thread.is_unfinished and (
                evidence.load(parent, read_outcome, agent_id, thread.at - WRITE_LAG) in OUTCOMES
            )
            if is_over or not thread.is_unfinished:
                yield _thread(Ending(), at, **identity)
            else:
                yield with_repetition(evidence, thread, files.transcript, repeat_threshold)
