"""One row for each session. Every screen, the metrics and the daemon's count lay out these."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self

from omcd.base.wording import short
from omcd.model.events import ActionFailed, Reason, Section, TellFailed
from omcd.model.facts import Account, LastActive, Liveness, Mode, Phase, Probe, Process, Quote
from omcd.model.memory import Dismissal, Incident, key_of, occasion_of
from omcd.model.spend import Cost
from omcd.queries.activity import Words, activity_of, words_of
from omcd.rules.context import ProjectContext
from omcd.rules.decide import ScopeResult
from omcd.rules.facts import SessionFacts
from omcd.rules.outcome import Outcome, outcome_of
from omcd.rules.session_context import SessionContext
from omcd.store.audit import AuditEvent, event_of
from omcd.store.short_status import ShortStatus
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Ending, Thread


class Trouble(NamedTuple):
    section: Section
    kind: type[Reason]
    event: AuditEvent
    headline: str
    dismissal: Dismissal  # What `omcd dismiss` would store to put it away.
    session_id: str | None = None
    detail: str | Quote | None = None
    advice: str | None = None  # What to do about it, if the event's message ends with that.


class RowState(StrEnum):
    """Where a row stands and how it counts, in the order in which screens show them."""

    NEEDS_YOU = "needs_you"
    WORKING = "working"
    UNSEEN = "unseen"  # It has state switched on, and no process is known.
    IDLE = "idle"
    DOWN = "down"  # It is gone, with state left on.
    HIDDEN = "hidden"
    GONE = "gone"


@dataclass
class SessionRow:
    """A session. Without an id, it is whatever runs in a project and names no session."""

    id: str | None
    project: str | None
    liveness: Liveness
    phase: Phase | None = None  # None if only a project's state names the session.
    is_open: bool = False  # It has a process, or still writes.
    has_fresh_reply: bool = False
    signs: tuple[LastActive, ...] = ()
    modes: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    unknown_processes: tuple[Process, ...] = ()  # Of unknown accounts. They may be running it.
    troubles: tuple[Trouble, ...] = ()  # What needs a person, the pause that omcd made included.
    dismissed: tuple[Trouble, ...] = ()  # What would need a person, had they not put it away.
    ctx: SessionContext | None = None

    @property
    def presence(self) -> RowState:
        """The state that the row would have without its troubles."""
        if not (self.is_open or self.modes or self.agents):
            return RowState.GONE
        if self.liveness is Liveness.UNKNOWN or (self.is_open and self.phase is Phase.UNKNOWN):
            return RowState.HIDDEN
        if self.liveness in (Liveness.DEAD, Liveness.ENDED):
            return RowState.DOWN
        if self.phase is None or not self.is_open:
            return RowState.UNSEEN
        return RowState.WORKING if self.phase.is_at_work else RowState.IDLE

    @property
    def state(self) -> RowState:
        if self.troubles:
            return RowState.NEEDS_YOU
        return RowState.HIDDEN if self.unknown_processes else self.presence

    @property
    def is_ready(self) -> bool:
        """Whether it has lately ended a turn on a terminal, and does not need a person."""
        return self.has_fresh_reply and self.state is RowState.IDLE

    @property
    def is_dismissed(self) -> bool:
        """Whether it would need a person or be ready, had they not put it away."""
        is_put_away = self.dismissed or (self.ctx and self.ctx.is_turn_dismissed)
        return bool(is_put_away) and not self.troubles

    @property
    def session(self) -> Session:
        """What is known of the session, which is only its id if omcd has not looked at it."""
        return self.ctx.session if self.ctx else Session(self.id or "")

    @property
    def label(self) -> str:
        """What a table calls it. Commands accept this too."""
        return self.session.name or short(self.id or "(none)")

    @property
    def account(self) -> Account:
        return self.session.account or Account("")

    @property
    def ending(self) -> Ending | None:
        """How its last turn ended, or None while that turn is open."""
        main, phase = self.session.main, self.phase or Phase.UNKNOWN
        is_in_turn = phase.is_at_work or phase in (Phase.WAITING, Phase.PAUSED)
        return main.ending if main and main.has_begun and (main.halt or not is_in_turn) else None

    @property
    def is_reply_outdated(self) -> bool:
        """Whether a prompt has come since its last reply, which then tells of an earlier turn."""
        main = self.session.main
        if not (main and main.last_words and main.prompts):
            return False
        has_replied = self.ending in (Ending.REPLY, Ending.QUESTION)
        return not has_replied and main.prompts[-1].at > main.last_words.at

    @property
    def last_activity(self) -> datetime | None:
        return max(self.signs).at if self.signs else None

    @cached_property
    def doing(self) -> str | None:
        return activity_of(self.ctx) if self.ctx else None

    @cached_property
    def words(self) -> Words:
        return words_of(self.session)

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_of(self.session, has_mode=bool(self.modes))

    @property
    def cost(self) -> Cost | None:
        return self.ctx.facts.spend.whole if self.ctx and self.ctx.facts.spend else None

    @property
    def recent_cost(self) -> Cost | None:
        if not (self.ctx and self.ctx.facts.spend):
            return None
        return self.ctx.facts.spend.within(self.ctx.settings.runaway_window, self.ctx.now)

    def plus(self, other: Self) -> Self:
        """Join what two scopes know of one session. The session's own scope gives its phase."""
        return replace(
            other if other.phase else self,
            signs=self.signs + other.signs,
            modes=self.modes + other.modes,
            agents=self.agents + other.agents,
            unknown_processes=self.unknown_processes + other.unknown_processes,
        )


@dataclass
class Rows:
    """Sessions and troubles: those of one scope or, once `joined`, all in their order."""

    sessions: list[SessionRow] = field(default_factory=list)
    troubles: list[Trouble] = field(default_factory=list)
    dismissed: list[Trouble] = field(default_factory=list)  # Once joined, the rows hold these.

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        rows = _by_session(row for part in parts for row in part.sessions)
        troubles: dict[object, Trouble] = {}
        for part in parts:
            for trouble in part.troubles:
                # A session and its project may both have met one unreadable file.
                is_file = trouble.section is Section.UNREADABLE
                name = trouble.event.get("path") if is_file else len(troubles)
                if trouble.session_id or name not in troubles:
                    troubles[name] = trouble
        in_order = sorted(troubles.values(), key=lambda each: each.kind.event().rank)
        for trouble in in_order:
            if trouble.section is Section.ATTENTION and trouble.session_id in rows:
                rows[trouble.session_id].troubles += (trouble,)
        for trouble in (each for part in parts for each in part.dismissed):
            if trouble.session_id in rows:
                rows[trouble.session_id].dismissed += (trouble,)
        return cls(sorted(rows.values(), key=_place), in_order)

    def without_facts(self) -> Self:
        """A copy that is small enough for the daemon to keep, and counts the same."""
        rows = _by_session(self.sessions).values()
        return replace(self, sessions=[replace(row, ctx=None, signs=()) for row in rows])

    def in_state(self, *states: RowState) -> list[SessionRow]:
        return [row for row in self.sessions if row.state in states]

    def in_section(self, section: Section) -> list[Trouble]:
        return [trouble for trouble in self.troubles if trouble.section is section]

    @property
    def ready(self) -> list[SessionRow]:
        """The ready sessions, the newest first."""
        ready = (row for row in self.sessions if row.is_ready)
        return sorted(ready, key=lambda row: (row.session.main or Thread()).at, reverse=True)

    @property
    def other_trouble(self) -> list[Trouble]:
        """What needs a person, and is no session's."""
        return [each for each in self.in_section(Section.ATTENTION) if each.session_id is None]

    @property
    def short_status(self) -> ShortStatus:
        hidden = self.in_state(RowState.HIDDEN)
        counted = {row.id for row in hidden if row.id}
        files = [t for t in self.in_section(Section.UNREADABLE) if t.session_id not in counted]
        return ShortStatus(
            needs_you=len(self.in_state(RowState.NEEDS_YOU)) + len(self.other_trouble),
            working=len(self.in_state(RowState.WORKING)),
            unseen=len(hidden) + len(files),
            ready=sum(row.is_ready for row in self.sessions),
        )


def _by_session(parts: Iterable[SessionRow]) -> dict[str | tuple[str | None], SessionRow]:
    rows: dict[str | tuple[str | None], SessionRow] = {}
    for row in parts:
        key = row.id or (row.project,)
        rows[key] = rows[key].plus(row) if key in rows else replace(row)
    return rows


_STATE_RANKS = {state: rank for rank, state in enumerate(RowState)}


def _place(row: SessionRow) -> tuple[int, int, str, str, str]:
    rank = row.troubles[0].kind.event().rank if row.troubles else 0
    return _STATE_RANKS[row.state], rank, row.project or "", row.session.name or "", row.id or ""


def rows_of(result: ScopeResult, incidents: Mapping[str, Incident]) -> Rows:
    ctx = result.ctx
    found = list(_troubles(result, incidents))
    troubles = [each for each in found if each.dismissal not in ctx.memory.dismissals]
    dismissed = [each for each in found if each.dismissal in ctx.memory.dismissals]
    if isinstance(ctx, SessionContext):
        return Rows([session_row(ctx)], troubles, dismissed)
    if isinstance(ctx, ProjectContext):
        leaving = {verdict.subject for verdict in result.decision.verdicts if verdict.change}
        in_trouble = {each.session_id for each in troubles if each.section is Section.ATTENTION}
        rows = [_part_row(ctx, session_id) for session_id in filter(None, in_trouble)]
        return Rows([*rows, *_state_rows(ctx, leaving)], troubles, dismissed)
    return Rows([], troubles)


def _troubles(result: ScopeResult, incidents: Mapping[str, Incident]) -> Iterator[Trouble]:
    ctx, decision = result
    failed = {
        incident.subject: (kind, key, incident)
        for key, incident in incidents.items()
        for kind in (ActionFailed, TellFailed)
        if incident.event == kind.event().name and not incident.ended_at
    }
    for verdict in decision.verdicts:
        if isinstance(ctx, SessionContext):
            owner: str | None = ctx.session.id
        else:
            owner = verdict.fields.get("session_id")
        # Looking cannot show that a change fails, so take that from the last sweep's incidents.
        if verdict.change and verdict.subject in failed:
            kind, key, incident = failed[verdict.subject]
            dismissal = Dismissal(ctx.scope.key, key, str(incident.occasion))
            headline = kind.event().headline
            yield Trouble(Section.ATTENTION, kind, incident.opening, headline, dismissal, owner)
        elif verdict.section:
            event = event_of(verdict, ctx.project_path, dry_run=verdict.change is not None)
            headline = verdict.headline or verdict.reason.event().headline
            dismissal = Dismissal(ctx.scope.key, key_of(verdict), occasion_of(verdict))
            reason = type(verdict.reason)
            advice = None if verdict.change else verdict.advice
            yield Trouble(
                verdict.section, reason, event, headline, dismissal, owner, verdict.detail, advice
            )


def session_row(ctx: SessionContext) -> SessionRow:
    session = ctx.session
    return SessionRow(
        session.id,
        session.project,
        ctx.liveness,
        ctx.stage.phase,
        is_open=ctx.is_live or (ctx.is_unknown and bool(session.processes)),
        has_fresh_reply=ctx.has_fresh_reply,
        signs=session.signs,
        ctx=ctx,
    )


def _part_row(ctx: ProjectContext, session_id: str | None) -> SessionRow:
    """What a project knows of a session that may have no look of its own."""
    row = SessionRow(session_id, ctx.project_path, ctx.liveness(session_id))
    if session := ctx.session_named(session_id or ""):
        row.signs = session.signs
        row.ctx = SessionContext(SessionFacts(session), ctx.settings, ctx.now)
    return row


def _state_rows(ctx: ProjectContext, leaving: Container[str]) -> Iterator[SessionRow]:
    """A partial row for each mode and agent that the next sweep will leave in place."""
    for mode in ctx.project.modes:
        if mode.subject in leaving or mode.is_copy:
            continue
        for user in _users_of(ctx, mode):
            unknown_processes = ctx.unknown_processes_of(user) if user == mode.owner else ()
            row = _part_row(ctx, user)
            signs = row.signs + mode.signs
            yield replace(row, modes=(mode.name,), signs=signs, unknown_processes=unknown_processes)
    for agent in ctx.project.agents:
        if agent.subject not in leaving:
            possible = ctx.session_of(agent)
            row = _part_row(ctx, possible)
            signs, unknown = row.signs + agent.signs, ctx.unknown_processes_of(possible)
            yield replace(row, agents=(agent.id,), signs=signs, unknown_processes=unknown)


def _users_of(ctx: ProjectContext, mode: Mode) -> list[str | None]:
    """A mode's owner or, if it names none, the live sessions that may be using it."""
    if mode.owner or not mode.signs:
        return [mode.owner]
    processes = ctx.mode_users(mode, max(mode.signs).at)
    return [*dict.fromkeys(p.session_id for p in processes if p.probe is Probe.RUNNING)] or [None]
