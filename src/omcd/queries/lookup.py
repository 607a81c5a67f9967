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
from omcd.model.facts import Project
from omcd.queries.why import (
    Explanation,
    explain_action,
    explain_agent,
    explain_mode,
    explain_session,
    explain_task,
)
from omcd.store.database import open_database
from omcd.store.journal import Journal
from omcd.sweep.assess import Assessment, assess_all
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


def find_session(given: str, named: Sequence[str], settings: Settings) -> tuple[str, list[Project]]:
    projects = [
        found.case.project for found in assess_all(named, settings, FileCache()).assessments
    ]
    return _choose(given, ((s, p) for p in projects for s in p.sessions), "session")


def _current(assessment: Assessment) -> Iterator[tuple[str, Explainer]]:
    project = assessment.case.project
    for session in project.sessions.values():
        yield session.id, partial(explain_session, assessment, session)
    for agent in project.agents:
        yield agent.id, partial(explain_agent, assessment, agent)
    for mode in project.modes:
        yield mode.name, partial(explain_mode, assessment, mode)
    for team in project.teams:
        for task in team.tasks:
            for name in (task.id, f"task-{task.id}", f"{team.name}/{task.id}"):
                yield name, partial(explain_task, assessment, team, task)


def explain_id(given: str, named: Sequence[str], settings: Settings) -> list[Explanation]:
    assessments = assess_all(named, settings, FileCache(), thorough=True).assessments
    candidates = [candidate for assessment in assessments for candidate in _current(assessment)]
    current, now = {name for name, _ in candidates}, datetime.now(UTC)
    with suppress(sqlite3.Error), open_database(read_only=True) as database:
        journal = Journal(database)
        explain = partial(explain_action, settings=settings, now=now)
        candidates += [(action.id, partial(explain, action)) for action in journal.find(given)]
        # An agent that omcd closed, or a mode that it expired, is explained by that action.
        latest = {
            action.event.get("agent_id") or action.event.get("mode"): action
            for action in journal.in_projects([a.case.project.location.root for a in assessments])
        }
        candidates += [
            (n, partial(explain, a)) for n, a in latest.items() if n and n not in current
        ]
    what = "session, running agent, active mode, task or action"
    return [explainer() for explainer in _choose(given, candidates, what)[1]]
