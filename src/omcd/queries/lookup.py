"""Finds what the user means by an id, a unique prefix of one, or a session's name."""

import sqlite3
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from omcd.base.errors import Refusal, only_one
from omcd.base.wording import listing, short
from omcd.config.settings import Settings
from omcd.model.facts import Probe, Process, Team
from omcd.model.subjects import Location, SessionScope
from omcd.observe.discovery import Discovery
from omcd.observe.snapshot import Snapshot
from omcd.omc.scanner import Scanner
from omcd.omc.state import session_ids_in
from omcd.queries.rows import Rows, SessionRow, rows_of
from omcd.queries.status import survey
from omcd.queries.why import (
    Explanation,
    explain_action,
    explain_agent,
    explain_mode,
    explain_row,
    explain_task,
    explain_team,
    row_for_old_files,
)
from omcd.rules.context import ProjectContext
from omcd.rules.decide import ScopeResult
from omcd.rules.session_context import SessionContext
from omcd.store.database import open_database
from omcd.store.journal import Journal

Explainer = Callable[[], Explanation]
_UNKNOWN = "no {} is called {}; see omcd status, or name its --project"


def _places_of(process: Process) -> set[str]:
    """The tmux pane and the folder by which a user may name a live session, long and short."""
    if process.probe is not Probe.RUNNING:
        return set()
    pane, folder = process.pane or "", process.cwd or ""
    return {pane, pane.rpartition(".")[2], folder, folder.rpartition("/")[2]} - {""}


def _by_name(given: str, processes: Iterable[Process], ids: Container[str]) -> str:
    """The id of the session with this name, pane or folder, or else `given`. Live ones win."""
    processes = () if given in ids else list(processes)
    named = [process for process in processes if given in (process.name, process.title)]
    named = named or [process for process in processes if given in _places_of(process)]
    live = [process for process in named if process.probe is Probe.RUNNING]
    found = sorted({process.session_id for process in live or named})
    if len(found) > 1:
        raise Refusal(f"{given} could be any of {listing(list(map(short, found)))}; give an id")
    return found[0] if found else given


def find_session(
    given: str, snapshot: Snapshot, locations: Iterable[Location], also: Iterable[str] = ()
) -> str:
    """The id of a session that has a process, or state in one of these projects."""
    scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
    known = {*(process.session_id for process in snapshot.sessions.processes), *also}
    known.update(*(session_ids_in(scanner, location.root) for location in locations))
    given = _by_name(given, snapshot.sessions.processes, known)
    return only_one(given, known, _UNKNOWN.format("session", given))


def _current(
    projects: Sequence[ProjectContext],
    sessions: Mapping[str, SessionContext],
    rows: Mapping[str | None, SessionRow],
) -> Iterator[tuple[str, Explainer]]:
    """Each session, agent, mode, team and task, under every name that `why` takes for it."""
    parts: dict[str, list[ProjectContext]] = {session_id: [] for session_id in sessions}
    for ctx in projects:
        for session_id in ctx.project.sessions:
            parts.setdefault(session_id, []).append(ctx)
        yield from ((a.id, partial(explain_agent, ctx, a)) for a in ctx.project.agents)
        yield from ((mode.name, partial(explain_mode, ctx, mode)) for mode in ctx.project.modes)
        yield from (named for team in ctx.project.teams for named in _in_team(ctx, team))
    for session_id, contexts in parts.items():
        row = rows.get(session_id) or row_for_old_files(session_id, contexts[0])
        yield session_id, partial(explain_row, row, contexts)
    for own in sessions.values():
        yield from _in_team(own, own.facts.team) if own.facts.team else ()


def _in_team(ctx: ProjectContext | SessionContext, team: Team) -> Iterator[tuple[str, Explainer]]:
    yield team.name, partial(explain_team, ctx, team)
    for task in team.tasks:
        for name in (task.id, f"task-{task.id}", f"{team.name}/{task.id}"):
            yield name, partial(explain_task, ctx, team, task)


def _rows_by_id(results: Iterable[ScopeResult]) -> dict[str | None, SessionRow]:
    """The rows that `status` would show for these results."""
    rows = Rows.joined(rows_of(result, result.ctx.memory.incidents) for result in results)
    return {row.id: row for row in rows.sessions}


def explain_id(given: str, named: Sequence[str], settings: Settings) -> list[Explanation]:
    """Explain all that has this name, such as one mode in two projects. Raises Refusal."""
    snapshot = Snapshot(settings)
    # `report` also lists sessions that ended well hours ago, which no sweep looks at any more.
    older = (each for each in snapshot.sessions.written_at if given in (each, short(each)))
    scopes = [*Discovery(named, snapshot).scopes(), *map(SessionScope, older)]
    results = survey(snapshot, scopes, asked_about=given).results
    found = [result.ctx for result in results]
    contexts = [ctx for ctx in found if isinstance(ctx, ProjectContext)]
    sessions = {ctx.session.id: ctx for ctx in found if isinstance(ctx, SessionContext)}
    candidates = list(_current(contexts, sessions, _rows_by_id(results)))
    processes = (process for ctx in sessions.values() for process in ctx.session.processes)
    given = _by_name(given, processes, dict(candidates))
    current, roots = {name for name, _ in candidates}, {c.project.location.root for c in contexts}
    candidates += _past(given, roots, current, settings, is_limited=bool(named))
    what = "session, running agent, active mode, team, task or action"
    chosen = only_one(given, dict(candidates), _UNKNOWN.format(what, given))
    return [explainer() for name, explainer in candidates if name == chosen]


def _past(
    given: str, roots: set[str], current: set[str], settings: Settings, *, is_limited: bool
) -> Iterator[tuple[str, Explainer]]:
    """The actions that `given` may name. If `is_limited`, only those under these state roots."""
    explain = partial(explain_action, settings=settings, now=datetime.now(UTC))
    with suppress(sqlite3.Error), open_database(read_only=True) as database:
        journal = Journal(database)
        for action in journal.find(given):
            if not is_limited or action.location.root in roots:
                yield action.id, partial(explain, action)
        # An agent that omcd closed, or a mode that it expired, is explained by that action.
        latest = {action.target: action for action in journal.in_projects(roots)}
        for target, action in latest.items():
            if target and target not in current:
                yield target, partial(explain, action)
