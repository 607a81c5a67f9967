"""Finds what an id, or a unique prefix of one, stands for."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.host.caching import FileCache
from omcd.model.subjects import Location
from omcd.omc.scanner import Scanner
from omcd.omc.state import session_ids_in
from omcd.queries.survey import Survey, survey
from omcd.queries.why import (
    Explanation,
    explain_action,
    explain_agent,
    explain_mode,
    explain_session,
    explain_task,
)
from omcd.rules.case import ProjectCase
from omcd.store.database import open_database
from omcd.store.journal import Journal
from omcd.sweep.snapshot import Snapshot
from omcd.wording import listing

T = TypeVar("T")
Explainer = Callable[[], Explanation]


def _choose(given: str, named: Iterable[tuple[str, T]], what: str) -> tuple[str, list[T]]:
    """Everything that has the one name which `given` is, or begins."""
    matching = [(name, thing) for name, thing in named if given and name.startswith(given)]
    names = sorted({name for name, _ in matching})
    if not names:
        raise Refusal(f"no {what} is called {given}; see omcd status, or name its --project")
    if given not in names and len(names) > 1:
        raise Refusal(f"{given} could be any of {listing(names)}")
    return names[0], [thing for name, thing in matching if name == names[0]]


def _projects(found: Survey) -> list[ProjectCase]:
    cases = (surveyed.assessment.case for surveyed in found.scopes)
    return [case for case in cases if isinstance(case, ProjectCase)]


def find_session(given: str, snapshot: Snapshot, locations: Iterable[Location]) -> str:
    """The id of a session that has a process, or state in one of these projects."""
    scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
    known = set(snapshot.evidence.processes)
    known.update(*(session_ids_in(scanner, location.root) for location in locations))
    return _choose(given, ((session_id, None) for session_id in known), "session")[0]


def _current(case: ProjectCase) -> Iterator[tuple[str, Explainer]]:
    project = case.project
    for session in project.sessions.values():
        yield session.id, partial(explain_session, case, session)
    for agent in project.agents:
        yield agent.id, partial(explain_agent, case, agent)
    for mode in project.modes:
        yield mode.name, partial(explain_mode, case, mode)
    for team in project.teams:
        for task in team.tasks:
            for name in (task.id, f"task-{task.id}", f"{team.name}/{task.id}"):
                yield name, partial(explain_task, case, team, task)


def explain_id(given: str, named: Sequence[str], settings: Settings) -> list[Explanation]:
    cases = _projects(survey(named, settings, FileCache(), thorough=True))
    candidates = [candidate for case in cases for candidate in _current(case)]
    current, roots = {name for name, _ in candidates}, {c.project.location.root for c in cases}
    explain = partial(explain_action, settings=settings, now=datetime.now(UTC))
    with suppress(sqlite3.Error), open_database(read_only=True) as database:
        journal = Journal(database)
        actions = [a for a in journal.find(given) if not named or a.location.root in roots]
        candidates += [(action.id, partial(explain, action)) for action in actions]
        # An agent that omcd closed, or a mode that it expired, is explained by that action.
        latest = {action.target: action for action in journal.in_projects(roots)}
        candidates += [
            (n, partial(explain, a)) for n, a in latest.items() if n and n not in current
        ]
    what = "session, running agent, active mode, task or action"
    return [explainer() for explainer in _choose(given, candidates, what)[1]]
