"""Finds what the user means by an id, a unique prefix of one, or a session's name."""

import sqlite3
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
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
from omcd.queries import why
from omcd.queries.rows import SessionRow
from omcd.queries.status import Survey, survey
from omcd.rules.context import ProjectContext
from omcd.rules.session_context import SessionContext
from omcd.store.database import open_database
from omcd.store.journal import Journal

_Candidate = tuple[str, Callable[[], why.Explanation]]  # A name, and how to explain what has it.
_UNKNOWN = "no {} is called {}; see omcd status, or name its --project"
_SHORTEST_PREFIX = 4  # A shorter one, such as a task's number, would have many old sessions read.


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


def _current(found: Survey, sessions: Collection[SessionContext]) -> Iterator[_Candidate]:
    """Each session, agent, mode, team and task, under every name that `why` takes for it."""
    projects, rows = found.projects, {row.id: row for row in found.rows.sessions}
    named = {own.session.id: rows[own.session.id] for own in sessions}
    for ctx in projects:
        for session_id in ctx.project.sessions:
            # `status` has no row for a session of which only old files are left.
            row = SessionRow(session_id, ctx.project_path, ctx.liveness(session_id))
            named.setdefault(session_id, rows.get(session_id, row))
        yield from ((a.id, partial(why.explain_agent, ctx, a)) for a in ctx.project.agents)
        yield from ((mode.name, partial(why.explain_mode, ctx, mode)) for mode in ctx.project.modes)
        yield from (each for team in ctx.project.teams for each in _in_team(ctx, team))
    for session_id, row in named.items():
        yield session_id, partial(why.explain_row, row, projects)
    for own in sessions:
        yield from _in_team(own, own.facts.team) if own.facts.team else ()


def _in_team(ctx: ProjectContext | SessionContext, team: Team) -> Iterator[_Candidate]:
    yield team.name, partial(why.explain_team, ctx, team)
    for task in team.tasks:
        for name in (task.id, f"task-{task.id}", f"{team.name}/{task.id}"):
            yield name, partial(why.explain_task, ctx, team, task)


def explain_id(given: str, named: Sequence[str], settings: Settings) -> list[why.Explanation]:
    """Explain all that has this name, such as one mode in two projects. Raises Refusal."""
    snapshot = Snapshot(settings)
    # `report` also lists sessions that ended well hours ago, which no sweep looks at any more.
    known = snapshot.sessions.written_at
    is_prefix = len(given) >= _SHORTEST_PREFIX
    older = (each for each in known if each == given or (is_prefix and each.startswith(given)))
    scopes = [*Discovery(named, snapshot).scopes(), *map(SessionScope, older)]
    found = survey(snapshot, scopes, asked_about=given)
    sessions = {ctx.session.id: ctx for ctx, _ in found.results if isinstance(ctx, SessionContext)}
    candidates = list(_current(found, sessions.values()))
    processes = (process for ctx in sessions.values() for process in ctx.session.processes)
    given = _by_name(given, processes, dict(candidates))
    current = {name for name, _ in candidates}
    roots = {ctx.project.location.root for ctx in found.projects}
    candidates += _past(given, roots, current, settings, is_limited=bool(named))
    what = "session, running agent, active mode, team, task or action"
    chosen = only_one(given, dict(candidates), _UNKNOWN.format(what, given))
    return [explainer() for name, explainer in candidates if name == chosen]


def _past(
    given: str, roots: set[str], current: set[str], settings: Settings, *, is_limited: bool
) -> Iterator[_Candidate]:
    """The actions that `given` may name. If `is_limited`, only those under these state roots."""
    explain = partial(why.explain_action, settings=settings, now=datetime.now(UTC))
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
