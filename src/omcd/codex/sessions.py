"""Builds each `Session` of Codex from its rollouts and its locks.

omcd never connects to Codex's shared server: after one connection, the server puts that client's
name in the User-Agent of all the user's later requests.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, reduce

import psutil
from msgspec.structs import replace

from omcd.codex.diagnoses import diagnoses
from omcd.codex.goals import with_goal
from omcd.codex.index import NAME, RolloutIndex, home_of, is_archived
from omcd.codex.locks import Locks, holder_identity
from omcd.host import platforms
from omcd.host.processes import with_tty
from omcd.host.reading import Unreadable, modified_at, read_object
from omcd.host.values import as_int
from omcd.model.facts import (
    Diagnosis,
    Interface,
    LastActive,
    Probe,
    Process,
    ProcessStatus,
    Quota,
)
from omcd.transcripts.program import Checkup, ProgramSessions, Surroundings
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread
from omcd.transcripts.turn import ENDED

_INTERFACES = {
    "codex_exec": Interface.PROGRAM,
    "codex_vscode": Interface.EDITOR,
    "codex_work_desktop": Interface.WINDOW,
    "Codex Desktop": Interface.WINDOW,
}
# With no client, the server lets a thread go a minute after its turn. This leaves a margin.
_UNATTENDED_STAY = timedelta(minutes=2)


def _may_be_stopped(pid: int) -> bool:
    """Whether Ctrl-Z or a debugger may hold a process. Then none of its calls would yield."""
    with suppress(*platforms.PSUTIL_ERRORS, OSError):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return True


def _doubt(thread: Thread) -> str | None:
    """Why a rollout does not show where its thread stands."""
    if thread.has_damaged_record:
        return "its rollout is cut off or damaged"
    return (
        "its rollout ends on a record that omcd does not know" if thread.has_unknown_end else None
    )


class CodexSessions(ProgramSessions):
    index: RolloutIndex

    def __init__(self, around: Surroundings) -> None:
        self._remembered = around.memory.processes.get(NAME, ())
        self._settings = around.settings
        self._now = around.now
        self._with_brake = around.with_brake
        self._transcripts = around.transcripts
        self.index = RolloutIndex(around.cache)
        self.accounts = self.index.accounts
        # Codex has no registry, so only a rollout shows that a turn has ended or failed.
        self.watched_folders = [account.transcripts for account in self.accounts]
        self._locks = Locks(self.accounts, self._remembered)
        problem = self._locks.problem
        self.read_errors = [*self.index.read_errors, *([problem.read_error()] if problem else [])]

    @cached_property
    def written_at(self) -> dict[str, float]:
        oldest, times = (self._now - self._settings.session_memory).timestamp(), dict[str, float]()
        for thread_id in self.index.rollouts:
            status = self.index.status(thread_id)
            if status and status.st_size and status.st_mtime >= oldest:
                session_id = self.index.session_of(thread_id)
                times[session_id] = max(status.st_mtime, times.get(session_id, 0))
        return times

    @cached_property
    def processes(self) -> Mapping[str, Sequence[Process]]:
        """The live processes. A dead one is found only by reading its session's threads."""
        found = {}
        for thread_id in self._locks.holders.keys() & self.index.rollouts.keys():
            session_id = self.index.session_of(thread_id)
            if thread_id == session_id or session_id not in self._locks.holders:
                found[session_id] = [self._with_brake(self._live_process(session_id, thread_id))]
        return found

    def _live_process(self, session_id: str, thread_id: str) -> Process:
        pid, lock = self._locks.holders[thread_id], self._locks.files[thread_id]
        home, status = home_of(self.index.rollouts[thread_id].path), self.index.status(thread_id)
        head = self.index.head(thread_id)
        usual = Interface.SERVED if pid == self._server_pid(home) else Interface.TERMINAL
        # Resuming takes the lock anew and writes nothing. If the rollout is older than the lock,
        # the process gets a start time, so that it does not inherit a turn that a crash left open.
        has_written = status and status.st_ctime >= lock.st_mtime
        process = Process(
            pid,
            session_id,
            Probe.RUNNING,
            head.folder,
            started_at=None if has_written else modified_at(lock),
            identity=holder_identity(session_id, lock),
            account=home,
            interface=_INTERFACES.get(head.originator, usual),
            job_id=session_id,
        )
        has_tty = self._settings.inspect_processes and process.interface is Interface.TERMINAL
        return with_tty(process) if has_tty else process

    def _server_pid(self, home: str) -> int | None:
        """The pid of the shared server, in which Codex on a terminal runs by default."""
        path = f"{home}/app-server-daemon/daemon.pid"
        with suppress(FileNotFoundError, Unreadable):
            return as_int(read_object(path, self._settings.max_state_file_bytes).get("pid"))
        return None

    def knows(self, session_id: str) -> bool:
        return session_id in self.index.rollouts or session_id in self.written_at

    def folder_of(self, session_id: str) -> str | None:
        has_main = session_id in self.index.rollouts
        ids = [session_id] if has_main else self.index.threads_of(session_id)
        return next((self.index.head(each).folder for each in ids), None)

    def main_transcript(self, session_id: str) -> str | None:
        rollout = self.index.rollouts.get(session_id)
        return rollout and rollout.path

    def dated(self, session_id: str) -> Session:
        statuses = filter(None, map(self.index.status, self.index.threads_of(session_id)))
        signs = tuple(LastActive(min(modified_at(s), self._now), "rollout") for s in statuses)
        processes = tuple(self.processes.get(session_id, ()))
        newest = (max(signs),) if signs else ()
        return Session(session_id, newest, processes, hidden=self._locks.problem is not None)

    def named(self, session_id: str) -> Session:
        homes = set(map(home_of, self.index.files_of(session_id)))
        account = next((each for each in self.index.accounts if each.folder in homes), None)
        return self.dated(session_id)._replace(
            account=account,
            folder=self.folder_of(session_id),
            transcript=self.main_transcript(session_id),
            why_no_messages=account and account.why_only_paused,
        )

    def with_threads(self, session: Session) -> Session:
        paths = self.index.files_of(session.id)
        self._transcripts.read(paths)
        threads = {i: t for i in self.index.threads_of(session.id) if (t := self._thread(i))}
        main = threads.pop(session.id, None)
        is_hidden = main is not None and main.is_hidden
        session = session._replace(
            main=None if is_hidden else main,
            agents=tuple(self._agent(session, *pair) for pair in threads.items()),
            hidden=session.hidden or is_hidden,
            read_errors=tuple(self._transcripts.read_errors(paths)),
        )
        with suppress(Unreadable):  # A goal whose state is unknown stays set, and raises no alarm.
            if session.main:
                session = session._replace(main=with_goal(session.main, session.id))
        if session.process:
            process = self._with_status(session, session.process)
            return session._replace(processes=(process,)).with_brake_judged()
        return self._without_process(session)

    def _thread(self, thread_id: str) -> Thread | None:
        """A thread, joined from all of its rollouts."""
        paths = self.index.rollouts[thread_id].paths
        parts = list(filter(None, map(self._transcripts.thread, paths)))
        return reduce(lambda earlier, later: later.continuing(earlier), parts) if parts else None

    def _agent(self, session: Session, agent_id: str, thread: Thread) -> Thread:
        """Link an agent to its parent. If Codex has released its lock, end its open turn."""
        parent = self.index.head(agent_id).parent
        parent = None if parent == session.id else parent
        thread = replace(thread, agent_id=agent_id, parent_id=parent)
        locks = self._locks.holders if session.process else self._locks.files
        is_left_open = thread.is_unfinished and agent_id not in locks
        return replace(thread, turn=ENDED) if is_left_open else thread

    def _with_status(self, session: Session, process: Process) -> Process:
        own = [t for t in session.threads if (t.agent_id or session.id) in self._locks.holders]
        if any(call.kind.is_for_person for thread in own for call in thread.calls):
            return process._replace(status=ProcessStatus.ASKS_QUESTION, waiting_for="question")
        if doubt := next(filter(None, map(_doubt, own)), None):
            return process._replace(status=ProcessStatus.UNKNOWN, status_text=doubt)
        # Codex does not show a question again after a resume, so only this process's counts.
        main = session.main
        if main and (question := main.awaited_question) and process.began_before(main.at):
            return process._replace(
                status=ProcessStatus.ASKS_QUESTION, waiting_for="question", status_since=question.at
            )
        if own and not any(thread.is_unfinished for thread in own):
            return process._replace(status=ProcessStatus.IDLE)
        return process._replace(hides_prompts=not _may_be_stopped(process.pid))

    def _without_process(self, session: Session) -> Session:
        """Tell an orderly exit from a crash, and both from what cannot be known."""
        main = session.main
        if main is None or session.hidden:
            return session
        open_threads = [thread for thread in session.threads if thread.is_unfinished]
        is_unclear = main.has_damaged_record or (main.has_unknown_end and not main.has_begun)
        if not (open_threads or is_unclear):
            has_exited = main.has_visible_process or main.is_headless
            return session._replace(
                main=replace(main, has_exited=has_exited),
                may_have_ended_unseen=self._may_have_ended_unseen(session.id, main),
            )
        if (session.last_activity or main.at) < self._now - self._settings.session_memory:
            return session
        return self._cut_off(session, main, open_threads)

    def _cut_off(self, session: Session, main: Thread, open_threads: list[Thread]) -> Session:
        """A session that no process holds, and whose rollout shows no orderly end."""
        pid = self._remembered_pid(session.id, main)
        has_traces = bool(pid) or session.id in self._locks.files
        # A kill can cut the last record. So where a dead process has left traces, a cut rollout
        # is no reason to doubt the crash.
        threads = [main, *open_threads]
        if has_traces and open_threads:
            threads = [replace(thread, has_damaged_record=False) for thread in threads]
        doubt = next(filter(None, map(_doubt, threads)), None)
        if not main.has_visible_process:
            doubt = doubt or "its Codex is too old to show whether it still runs"
        if doubt := doubt or self._doubt_on_second_look(session.id):
            process = Process(0, session.id, Probe.FAILED, session.folder)
            process = process._replace(status=ProcessStatus.UNKNOWN, status_text=doubt)
            return session._replace(processes=(process,))
        if not has_traces:
            # This may still be a crash, since the next Codex to start deletes a dead one's lock.
            # With no process named, the rules go by how long the session has been silent.
            return session
        return session._replace(processes=(Process(pid, session.id, Probe.GONE, session.folder),))

    def _may_have_ended_unseen(self, session_id: str, main: Thread) -> bool:
        """Whether the server ran a terminal's session, and no terminal is known to have stayed."""
        if is_archived(main.path):  # A person has put the session away, and so has seen it.
            return False
        head = self.index.head(session_id)
        seen = [process for process in self._remembered if process.session_id == session_id]
        began_served = head.is_served and head.originator not in _INTERFACES
        was_served = began_served or any(each.interface is Interface.SERVED for each in seen)
        stays = (each.last_seen - main.at for each in seen if each.last_seen)
        return was_served and max(stays, default=timedelta()) <= _UNATTENDED_STAY

    def _doubt_on_second_look(self, session_id: str) -> str | None:
        """Look again before reporting a crash, since the kernel's list can miss a lock."""
        locks = Locks(self.accounts, self._remembered)
        if locks.problem:
            return "omcd cannot tell who holds its lock"
        return "it has just been taken up" if session_id in locks.holders else None

    def _remembered_pid(self, session_id: str, main: Thread) -> int:
        """The pid that omcd saw running a session, or 0 if another may have run it since."""
        lock = self._locks.files.get(session_id)
        for process in self._remembered:
            if process.session_id != session_id or process.last_seen is None:
                continue
            if lock and process.identity == holder_identity(session_id, lock):
                return process.pid
            if not lock and main.at <= process.last_seen + self._settings.sweep_interval:
                return process.pid
        return 0

    def recent_folders(self, since: datetime) -> Iterator[str]:
        for thread_id in self.index.rollouts:
            status = self.index.status(thread_id)
            if status and status.st_mtime >= since.timestamp():
                yield from filter(None, [self.index.head(thread_id).folder])

    def quotas(self, recent: Collection[str]) -> Iterator[tuple[str, Quota]]:
        for session_id in recent:
            for path in self.index.files_of(session_id):
                for quota in (self._transcripts.thread(path) or Thread()).quotas:
                    yield session_id, quota._replace(account=home_of(path), program=NAME)

    def diagnoses(self, checkup: Checkup) -> Iterator[Diagnosis]:
        sessions = list(map(checkup.session, {*self.written_at, *self.processes}))
        return diagnoses(self.index, self.read_errors, sessions, self._settings)
