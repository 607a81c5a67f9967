"""A scope under judgement: its facts, the time, and what the evidence says of its sessions."""

from datetime import datetime, timedelta

from omcd.config.settings import Settings
from omcd.model.facts import (
    Agent,
    Liveness,
    Machine,
    Mode,
    Obstacle,
    Probe,
    Process,
    Project,
    Session,
    Sign,
)
from omcd.model.memory import Baseline, Memory
from omcd.model.subjects import Subject


class BaseCase:
    obstacles: tuple[Obstacle, ...] = ()
    project_path: str | None = None

    def __init__(self, settings: Settings, now: datetime, memory: Memory | None) -> None:
        self.settings = settings
        self.now = now
        self.memory = memory or Memory()
        self.next_crossing: datetime | None = None
        self.leaving: set[Subject] = set()  # What earlier rules are about to change.
        self.baselines: dict[Subject, Baseline] = {}  # To be remembered for the next look.

    def is_over(self, since: datetime, threshold: timedelta) -> bool:
        """Whether strictly more than `threshold` has passed.

        Every rule asks about time here, so `next_crossing` is the first moment at which any
        answer given so far would change.
        """
        crossing = since + threshold
        if self.now > crossing:
            return True
        if self.next_crossing is None or crossing < self.next_crossing:
            self.next_crossing = crossing
        return False

    def reprieve_end(self, subject: Subject) -> datetime | None:
        """Until when an undo spares a subject, if it still does."""
        reprieve, age = self.memory.reprieves.get(subject), self.settings.debris_age
        return reprieve.at + age if reprieve and not self.is_over(reprieve.at, age) else None

    def relative(self, path: str) -> str:
        return path.removeprefix(f"{self.project_path}/") if self.project_path else path


class MachineCase(BaseCase):
    def __init__(
        self, machine: Machine, settings: Settings, now: datetime, memory: Memory | None = None
    ) -> None:
        super().__init__(settings, now, memory)
        self.machine = machine
        self.obstacles = machine.obstacles


class ProjectCase(BaseCase):
    def __init__(
        self, project: Project, settings: Settings, now: datetime, memory: Memory | None = None
    ) -> None:
        super().__init__(settings, now, memory)
        self.project = project
        self.obstacles = project.obstacles
        self.project_path = project.location.path
        self._liveness: dict[str | None, Liveness] = {}
        self._live = [p for p in project.processes if p.probe is Probe.RUNNING]

    def is_silent(self, session: Session, threshold: timedelta) -> bool:
        last = session.last_activity
        return last is None or self.is_over(last, threshold)

    def liveness(self, session_id: str | None) -> Liveness:
        if session_id not in self._liveness:
            session = self.project.sessions.get(session_id or "")
            self._liveness[session_id] = self._weigh(session) if session else self._of_unnamed()
        return self._liveness[session_id]

    def _weigh(self, session: Session) -> Liveness:
        probes = [process.probe for process in session.processes]
        if Probe.RUNNING in probes:
            return Liveness.ALIVE
        if session.hidden or self.project.hidden or Probe.FAILED in probes:
            return Liveness.UNKNOWN
        if Probe.FOREIGN in probes and not self._has_faded(session):
            return Liveness.UNKNOWN
        last = session.last_activity
        if session.ended_at and (last is None or last - session.ended_at <= self.settings.grace):
            return Liveness.ENDED
        if Probe.GONE in probes and self.is_silent(session, self.settings.grace):
            return Liveness.DEAD
        return Liveness.ALIVE if self._stand_ins(session) else Liveness.UNSEEN

    def _stand_ins(self, session: Session) -> list[Process]:
        """The registry does not name every session, so these live processes may be running it."""
        last = session.last_activity
        able = [p for p in self._live if last and p.began_before(last)]
        return [] if not able or self.is_silent(session, self.settings.debris_age) else able

    def _has_faded(self, session: Session) -> bool:
        """Whether a session that cannot be probed has been silent for the debris age."""
        starts = [process.started_at for process in session.processes if process.started_at]
        last = session.last_activity or max(starts, default=None)
        return last is None or self.is_over(last, self.settings.debris_age)

    def _of_unnamed(self) -> Liveness:
        """A record that names no session may belong to any of the project's."""
        may_be_hidden = self.project.hidden or any(
            self.liveness(process.session_id) is Liveness.UNKNOWN
            for process in self.project.processes
            if process.session_id in self.project.sessions
        )
        return Liveness.UNKNOWN if may_be_hidden else Liveness.UNSEEN

    def running(self, session_id: str | None) -> list[Process]:
        """The live processes that are a session's own, or for None the project's."""
        session = self.project.sessions.get(session_id or "")
        return [p for p in session.processes if p.probe is Probe.RUNNING] if session else self._live

    def is_unregistered(self, session_id: str | None) -> bool:
        """Whether it counts as alive only because of another session's process."""
        return self.liveness(session_id) is Liveness.ALIVE and not self.running(session_id)

    def may_be_busy(self, session_id: str | None) -> bool:
        """A teammate works while its leader idles, so no status but a session's own counts."""
        is_busy = any(process.may_be_busy for process in self.running(session_id))
        return is_busy or self.is_unregistered(session_id)

    def keepers(self, mode: Mode, written_at: datetime) -> list[Process]:
        """The processes, live or gone, that may have been using a mode."""
        owner = self.project.sessions.get(mode.owner or "")
        if owner and owner.processes:
            return list(owner.processes)

        def was_there(process: Process) -> bool:
            session = None if owner else self.project.sessions.get(process.session_id)
            began_at = session.began_at if session else None
            return process.began_before(written_at) or bool(began_at and began_at <= written_at)

        if owner and self.is_silent(owner, self.settings.debris_age):
            return []
        return list(filter(was_there, self.project.processes))

    def could_have_acted(self, session_id: str | None, at: datetime) -> bool:
        """Whether a process that is still running was there at that time."""
        is_own = any(process.began_before(at) for process in self.running(session_id))
        return is_own or self.is_unregistered(session_id)

    def session_of(self, agent: Agent) -> str | None:
        """Of the sessions that may hold an agent, the one that protects it most."""
        if len(agent.holders) < 2:
            return next(iter(agent.holders), None)
        last = agent.last_activity or self.now

        def protection(holder: str) -> tuple[bool, ...]:
            liveness, could_run_it = self.liveness(holder), self.could_have_acted(holder, last)
            is_at_work = could_run_it and self.may_be_busy(holder)
            return (
                liveness is Liveness.UNKNOWN,
                is_at_work,
                could_run_it,
                liveness is Liveness.ALIVE,
            )

        return max(agent.holders, key=protection)

    def signs_of(self, mode: Mode) -> tuple[Sign, ...]:
        owner = self.project.sessions.get(mode.owner or "")
        return (*mode.signs, *owner.signs) if owner else mode.signs
