"""The sessions of every program, as one snapshot shows them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.host.mounts import is_deleted
from omcd.host.reading import Unreadable
from omcd.model.facts import Interface, Probe, Process, Quote
from omcd.observe.excerpts import read_quote
from omcd.observe.places import Places
from omcd.observe.transcripts import Transcripts
from omcd.rules.failed_jobs import is_red, why_nothing_was_done
from omcd.transcripts.program import ProgramSessions
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Ending, Thread

_MOST_SESSIONS = 100  # A snapshot keeps this many sessions, and builds others again on demand.


def processes_of(program: ProgramSessions) -> list[Process]:
    return [process for own in program.processes.values() for process in own]


def _name_in_transcript(session: Session) -> str | None:
    if (main := session.main) is None:
        return None
    # A name that was made from the prompt may have been written there too.
    is_named = any(p.title or p.interface is Interface.DETACHED for p in session.processes)
    offset = None if is_named else main.chosen_title
    title = None if offset is None else read_quote(Quote(main.path, offset))
    return title or (main.teammate and main.teammate.rpartition("@")[0])


def _may_run_elsewhere(session: Session) -> bool:
    """Whether an open turn may be that of a container or another machine, which omcd cannot see."""
    is_known_here = any(p.pid or p.probe is not Probe.GONE for p in session.processes)
    if is_known_here or session.has_exited or session.folder is None:
        return False
    return any(thread.is_unfinished for thread in session.threads) and is_deleted(session.folder)


def has_loose_ends(main: Thread | None) -> bool:
    """Whether a thread ended abnormally or with nothing done, or has left anything red or open."""
    if main is None:
        return False
    is_tidy = main.ending in (Ending.REPLY, Ending.QUESTION, Ending.INTERRUPT)
    has_failed = is_red(main) or (main.is_headless and why_nothing_was_done(main))
    has_command = main.in_background("command") and not main.has_exited
    is_open = main.is_in_mid_run or main.timers or main.goal or main.question or has_command
    return bool(not is_tidy or has_failed or is_open)


class Recent(NamedTuple):
    """What a look keeps of the sessions that have written within `session_memory`, by their ids."""

    first_folders: dict[str, str | None]
    runs: dict[str, Thread]  # The main threads that are headless, or have left loose ends.


class Sessions:
    def __init__(
        self,
        programs: Sequence[ProgramSessions],
        places: Places,
        transcripts: Transcripts,
        settings: Settings,
        now: datetime,
    ) -> None:
        """The first program speaks for a session that none knows."""
        self._programs = programs
        self._places = places
        self._transcripts = transcripts
        self._recent_since = now - settings.session_memory
        self._writing_since = now - settings.ended_threshold
        self._may_be_recent: Collection[str] | None = None
        self._known: dict[str, Session] = {}
        self.indexes = [program.index for program in programs]

    def program_of(self, session_id: str) -> ProgramSessions:
        return next((each for each in self._programs if each.knows(session_id)), self._programs[0])

    def __getitem__(self, session_id: str) -> Session:
        if session_id not in self._known:
            program = self.program_of(session_id)
            if not program.knows(session_id):
                return program.dated(session_id)
            session = program.with_threads(self.named(session_id))
            if _may_run_elsewhere(session):
                session = self._as_foreign(session)
            folder = session.main and session.main.folder
            if len(self._known) >= _MOST_SESSIONS:
                self._known.clear()
            self._known[session_id] = session._replace(
                name=session.name or _name_in_transcript(session),
                checkout=self._places.checkout_of(folder) if folder else None,
            )
        return self._known[session_id]

    def _as_foreign(self, session: Session) -> Session:
        """A session that runs elsewhere is at work while it writes, and unknown once silent."""
        if session.last_activity and session.last_activity >= self._writing_since:
            return session._replace(processes=())
        return session._replace(processes=(Process(0, session.id, Probe.FOREIGN, session.folder),))

    def dated(self, session_id: str) -> Session:
        return self.program_of(session_id).dated(session_id)

    def named(self, session_id: str) -> Session:
        session = self.program_of(session_id).named(session_id)
        return session._replace(project=session.folder and self._places.project_of(session.folder))

    def folder_of(self, session_id: str) -> str | None:
        return self.program_of(session_id).folder_of(session_id)

    def main_of(self, session_id: str) -> Thread | None:
        return self._transcripts.thread(self.transcript_of(session_id))

    def transcript_of(self, session_id: str) -> str | None:
        with suppress(Unreadable):
            return self.program_of(session_id).main_transcript(session_id)
        return None

    @cached_property
    def processes(self) -> list[Process]:
        return [process for program in self._programs for process in processes_of(program)]

    @cached_property
    def recent(self) -> Recent:
        oldest_first = sorted(self.recent_ids, key=self.written_at.__getitem__)
        ids = {path: each for each in oldest_first if (path := self.transcript_of(each))}
        recent = Recent({}, {})
        for path in self._transcripts.read_in_parts(ids):
            if main := self._transcripts.thread(path):
                recent.first_folders[ids[path]] = main.first_folder
                if main.is_headless or has_loose_ends(main):
                    recent.runs[ids[path]] = main
        return recent

    @cached_property
    def live(self) -> tuple[Session, ...]:
        ids = sorted({p.session_id for p in self.processes if p.probe is Probe.RUNNING})
        return tuple(self[each] for each in ids)

    def assume_others_are_old(self, session_ids: Collection[str]) -> None:
        """Look for recent writes only among these sessions and those with a process.

        Between its passes, the daemon knows which sessions have written. Examining every
        transcript at each file event would make a busy session cost more as history grows.
        """
        self._may_be_recent = {*session_ids, *(process.session_id for process in self.processes)}

    @cached_property
    def written_at(self) -> Mapping[str, float]:
        """When each session last wrote. One that is older than `session_memory` may be absent."""
        if self._may_be_recent is None:
            return {k: at for program in self._programs for k, at in program.written_at.items()}
        times = {each: self.dated(each).last_activity for each in self._may_be_recent}
        return {session_id: at.timestamp() for session_id, at in times.items() if at}

    def written_since(self, moment: datetime) -> list[str]:
        oldest = moment.timestamp()
        return [session_id for session_id, at in self.written_at.items() if at >= oldest]

    @cached_property
    def recent_ids(self) -> list[str]:
        return self.written_since(self._recent_since)
