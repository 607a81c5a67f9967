"""A session, as every rule and every screen sees it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.base.wording import session_title
from omcd.model.facts import Account, LastActive, Probe, Problem, Process, ReadError, StateFile
from omcd.transcripts.thread import Thread

# A call or a request that is made just as its marker is written may slip by.
_MARKER_LAG = timedelta(seconds=1)


class Session(NamedTuple):
    """One look at a session, wherever it works and whether or not it uses OMC.

    A session that is only history, with no process and nothing switched on, has just its dates.
    """

    id: str
    signs: tuple[LastActive, ...] = ()
    processes: tuple[Process, ...] = ()
    account: Account | None = None
    name: str | None = None
    folder: str | None = None  # Where it began.
    project: str | None = None
    checkout: str | None = None  # The git checkout that it works in now.
    transcript: str | None = None
    main: Thread | None = None
    agents: tuple[Thread, ...] = ()  # One that nothing can still be running has no open turn.
    teammates: tuple[Thread, ...] = ()  # The live ones that it leads, and that run in panes.
    team: str | None = None  # The name of the team that it leads, or would lead.
    has_left_team: bool = False  # It was a teammate, and its team no longer names it.
    open_tasks: int | None = None  # In its list on disk, if it has one.
    # A server ran its last turn, perhaps with no terminal attached, and has let the session go.
    may_have_ended_unseen: bool = False
    hidden: bool = False  # It may be alive without our seeing it.
    why_no_messages: Problem | None = None  # Why its process cannot be told anything.
    read_errors: tuple[ReadError, ...] = ()

    # What its project adds.
    ended_at: datetime | None = None
    old_files: tuple[StateFile, ...] = ()
    # The registry does not name every session, so these live processes may be running it.
    possible_processes: tuple[Process, ...] = ()
    unknown_processes: tuple[Process, ...] = ()  # Those that no known registry names.

    @property
    def title(self) -> str:
        return session_title(self.id, self.name)

    @property
    def threads(self) -> tuple[Thread, ...]:
        return (self.main, *self.agents) if self.main else self.agents

    @property
    def running(self) -> list[Process]:
        return [process for process in self.processes if process.probe is Probe.RUNNING]

    @property
    def process(self) -> Process | None:
        """Its live process. Of two, the one that needs a person or works speaks for it."""
        return max(self.running, key=lambda p: (p.is_at_prompt, p.may_be_busy), default=None)

    @property
    def branch(self) -> str | None:
        return self.main.branch if self.main else None

    @property
    def has_exited(self) -> bool:
        return self.main is not None and self.main.has_exited

    @property
    def was_stopped(self) -> bool:
        """Whether a hook ended its last turn."""
        return self.main is not None and self.main.ended_by in ("hook", "brake")

    @property
    def stopped_at(self) -> datetime | None:
        """When `omcd stop` ended its turn, unless a person has prompted it since."""
        at = self.process.stopped_at if self.process else None
        prompts = self.main.prompts if self.main else ()
        return None if at and prompts and prompts[-1].at > at else at

    def with_brake_judged(self) -> "Session":
        """Mark as failed each pause that a later call, or a later request, has run through."""
        holds_requests = self.account is not None and self.account.holds_requests
        starts = (t.last_request if holds_requests else t.last_run for t in self.threads)
        last_run = max(filter(None, starts), default=None)

        def judged(process: Process) -> Process:
            pause = process.pause
            if (
                pause
                and last_run
                and last_run > max(pause.at, pause.held_at or pause.at) + _MARKER_LAG
            ):
                return process._replace(pause=None, failed_pause=pause)
            return process

        return self._replace(processes=tuple(map(judged, self.processes)))

    @property
    def last_activity(self) -> datetime | None:
        return max(self.signs).at if self.signs else None

    @property
    def silent_since(self) -> datetime | None:
        last_seen = (process.last_seen for process in self.processes)
        times = [at for at in (self.last_activity, self.ended_at, *last_seen) if at]
        return max(times or [file.modified_at for file in self.old_files], default=None)
