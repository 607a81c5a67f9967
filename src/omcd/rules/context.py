"""What a rule is, and what it is given: a scope's facts, the time, and its sessions' liveness."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from omcd.base.wording import span
from omcd.config.settings import Settings
from omcd.model.events import Reason
from omcd.model.facts import Agent, Baseline, LastActive, Liveness, Mode, Probe, Process, ReadError
from omcd.model.memory import Memory
from omcd.model.subjects import MACHINE, Scope, Subject
from omcd.model.verdicts import Skipped, Verdict
from omcd.rules.facts import Machine, Project
from omcd.transcripts.session import Session

# A transcript that is this much newer than a process's `last_seen` was written by another one.
_LAST_SEEN_LAG = timedelta(minutes=10)
# Why an agent or a mode is spared while a process that no registry names runs in its project.
MAY_BE_USED_UNSEEN = "a Claude Code of no known account works here, and may be using it"


class Context:
    read_errors: tuple[ReadError, ...] = ()
    project_path: str | None = None
    scope: Scope = MACHINE
    taken_over: frozenset[Subject] = frozenset()  # Troubles that the project's rules report.

    def __init__(self, settings: Settings, now: datetime, memory: Memory | None) -> None:
        self.settings = settings
        self.now = now
        self.memory = memory or Memory()
        self.sessions: Mapping[str, Session] = {}  # Those of this scope, by id.
        self.next_deadline: datetime | None = None
        self.found: list[Verdict] = []  # The verdicts of the rules that have run so far.
        self.leaving: set[Subject] = set()  # The subjects that those verdicts will change.
        self.baselines: dict[Subject, Baseline] = {}  # To be remembered for the next look.

    def is_over(self, since: datetime, threshold: timedelta) -> bool:
        """Whether strictly more than `threshold` has passed.

        Every rule asks about time here, so `next_deadline` is the first moment at which any
        answer given so far would change.
        """
        deadline = since + threshold
        if self.now > deadline:
            return True
        if self.next_deadline is None or deadline < self.next_deadline:
            self.next_deadline = deadline
        return False

    def not_yet(self, subject: Subject, last: datetime, threshold: timedelta) -> Skipped | None:
        """Skip a subject whose silence has not outlasted a threshold."""
        if self.is_over(last, threshold):
            return None
        why = f"silent for {span(self.now - last)}, and stale only after {span(threshold)}"
        return Skipped(subject, why)

    @property
    def woke_at(self) -> datetime | None:
        """When the machine last woke from a suspend, or had its clock set."""
        return self.memory.hold_until and self.memory.hold_until - self.settings.wake_hold

    def undo_grace_end(self, subject: Subject) -> datetime | None:
        """Until when an undo spares a subject, if it still does."""
        undo_grace, age = self.memory.undo_graces.get(subject), self.settings.reprieve_time
        return undo_grace.at + age if undo_grace and not self.is_over(undo_grace.at, age) else None

    def is_silent(self, session: Session, threshold: timedelta) -> bool:
        last = session.last_activity
        return last is None or self.is_over(last, threshold)

    def own_processes(self, session: Session) -> list[Process]:
        """A session's processes, without any that went long before its last activity.

        Such a process cannot have written that activity, so its end proves nothing.
        """
        last, lag = session.last_activity, self.settings.sweep_interval + self.settings.grace

        def went_before(process: Process) -> bool:
            seen = process.last_seen
            return bool(process.is_remembered and seen and last and last > seen + lag)

        return [process for process in session.processes if not went_before(process)]

    def liveness_of(self, session: Session) -> Liveness:
        """The one place that says whether a session lives. The first answer that fits counts."""
        probes = [process.probe for process in self.own_processes(session)]
        if Probe.RUNNING in probes:
            return Liveness.ALIVE
        if session.hidden or Probe.FAILED in probes:
            return Liveness.UNKNOWN
        if Probe.FOREIGN in probes and not self._has_faded(session):
            return Liveness.UNKNOWN
        last, grace = session.last_activity, self.settings.grace
        if session.ended_at and (last is None or last - session.ended_at <= grace):
            return Liveness.ENDED
        has_crashed = session.main and session.main.is_in_mid_run and self.crashed_process(session)
        if Probe.GONE in probes and (has_crashed or self.is_silent(session, grace)):
            return Liveness.DEAD
        if session.unknown_processes:
            return Liveness.ALIVE
        may_have_process = last and any(p.began_before(last) for p in session.possible_processes)
        is_spared = may_have_process and not self.is_silent(session, self.settings.session_memory)
        return Liveness.ALIVE if is_spared else Liveness.UNSEEN

    def crashed_process(self, session: Session) -> Process | None:
        """The session's last process, if it went with no orderly exit and none took its place."""
        main = session.main
        if not session.processes or any(p.probe is not Probe.GONE for p in session.processes):
            return None
        last = max(session.processes, key=lambda p: p.started_at.timestamp() if p.started_at else 0)
        went_on = last.last_seen and main and main.at > last.last_seen + _LAST_SEEN_LAG
        # Claude Code deletes dead processes' registry entries when it starts, so a missing entry
        # proves no crash. Without a transcript there is no other evidence.
        is_unproven = last.is_remembered and main is None
        return None if is_unproven or session.has_exited or went_on else last

    def may_be_live(self, session: Session) -> bool:
        """Whether a session may be open. With no known process, only recent writes show that."""
        if session.processes or session.has_exited or self.liveness_of(session) is Liveness.ENDED:
            return session.process is not None
        has_begun = any(thread.has_begun for thread in session.threads)
        return has_begun and not self.is_silent(session, self.settings.runaway_window)

    def _has_faded(self, session: Session) -> bool:
        """Whether a session that cannot be probed has been silent for too long to count."""
        starts = [process.started_at for process in session.processes if process.started_at]
        last = session.last_activity or max(starts, default=None)
        return last is None or self.is_over(last, self.settings.session_memory)

    def session_named(self, session_id: str | None) -> Session | None:
        return self.sessions.get(session_id or "")

    def relative(self, path: str) -> str:
        return path.removeprefix(f"{self.project_path}/") if self.project_path else path


class MachineContext(Context):
    def __init__(
        self, machine: Machine, settings: Settings, now: datetime, memory: Memory | None = None
    ) -> None:
        super().__init__(settings, now, memory)
        self.machine = machine
        self.read_errors = machine.read_errors


class ProjectContext(Context):
    def __init__(
        self, project: Project, settings: Settings, now: datetime, memory: Memory | None = None
    ) -> None:
        super().__init__(settings, now, memory)
        self.project = project
        self.sessions = project.sessions
        self.scope = project.location
        self.read_errors = project.read_errors
        self.project_path = project.location.path
        self._liveness: dict[str | None, Liveness] = {}

    def liveness(self, session_id: str | None) -> Liveness:
        if session_id not in self._liveness:
            session = self.session_named(session_id)
            liveness = self.liveness_of(session) if session else self._of_unnamed()
            self._liveness[session_id] = liveness
        return self._liveness[session_id]

    def _of_unnamed(self) -> Liveness:
        """The liveness of a record that names no session, and so may belong to any."""
        may_be_hidden = self.project.hidden or any(
            self.liveness(process.session_id) is Liveness.UNKNOWN
            for process in self.project.processes
            if process.session_id in self.project.sessions
        )
        return Liveness.UNKNOWN if may_be_hidden else Liveness.UNSEEN

    def running(self, session_id: str | None) -> list[Process]:
        """The live processes that are a session's own, or for None the project's."""
        processes = (self.session_named(session_id) or self.project).processes
        return [process for process in processes if process.probe is Probe.RUNNING]

    def unknown_processes_of(self, session_id: str | None) -> tuple[Process, ...]:
        """The processes of no known account that may run a session or, for None, its project."""
        if (session := self.session_named(session_id)) is None:
            return self.project.unknown_processes
        return session.unknown_processes if self.is_unregistered(session_id) else ()

    def is_unregistered(self, session_id: str | None) -> bool:
        """Whether a session counts as alive only because of another session's process."""
        return self.liveness(session_id) is Liveness.ALIVE and not self.running(session_id)

    def may_be_busy(self, session_id: str | None) -> bool:
        """Whether a session may be at work. A teammate works while its leader idles."""
        is_busy = any(process.may_be_busy for process in self.running(session_id))
        return is_busy or self.is_unregistered(session_id)

    def mode_users(self, mode: Mode, written_at: datetime) -> list[Process]:
        """The processes, live or gone, that may have been using a mode."""
        owner = self.session_named(mode.owner)
        if owner and (own := self.own_processes(owner)):
            return own

        def was_there(process: Process) -> bool:
            session = None if owner else self.session_named(process.session_id)
            began_at = session.main.began_at if session and session.main else None
            return process.began_before(written_at) or bool(began_at and began_at <= written_at)

        if owner and self.is_silent(owner, self.settings.session_memory):
            return []
        return list(filter(was_there, self.project.processes))

    def could_have_acted(self, session_id: str | None, at: datetime) -> bool:
        """Whether a process that may run the session now had already started at that time."""
        is_own = any(process.began_before(at) for process in self.running(session_id))
        return is_own or self.is_unregistered(session_id)

    def session_of(self, agent: Agent) -> str | None:
        """Of the sessions that may own an agent, the one that is likeliest to be running it."""
        if len(agent.possible_sessions) < 2:
            return next(iter(agent.possible_sessions), None)
        last = agent.last_activity or self.now

        def protection(possible: str) -> tuple[bool, ...]:
            liveness, could_run_it = self.liveness(possible), self.could_have_acted(possible, last)
            is_at_work = could_run_it and self.may_be_busy(possible)
            is_alive = liveness is Liveness.ALIVE
            return liveness is Liveness.UNKNOWN, is_at_work, could_run_it, is_alive

        return max(agent.possible_sessions, key=protection)

    def signs_of(self, mode: Mode) -> tuple[LastActive, ...]:
        owner = self.session_named(mode.owner)
        return (*mode.signs, *owner.signs) if owner else mode.signs


C_contra = TypeVar("C_contra", bound=Context, contravariant=True)
Conclusion = Verdict | Skipped


@dataclass(frozen=True)
class Rule(Generic[C_contra]):
    """A rule. `judge` goes through the subjects of one scope, and concludes something of each."""

    name: str
    events: tuple[type[Reason], ...]
    judge: Callable[[C_contra], Iterable[Conclusion]]
    # Whether an undo spares a subject from this rule until the subject shows new activity.
    heeds_undo: bool = False
    # A rule that acts on what others have found runs after those with a lower number.
    follows: int = 0


def cannot_tell(subject: Subject) -> Skipped:
    return Skipped(subject, "its evidence cannot be read, so it is left alone", is_undecided=True)
