"""The observe-and-decide path that `run`, `sweep`, `status` and `why` share."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.errors import explain
from omcd.host.caching import FileCache
from omcd.model.facts import Location, Memory
from omcd.model.verdicts import Decision
from omcd.rules.case import Case
from omcd.rules.decide import decide
from omcd.store.database import database_path, open_database
from omcd.store.memory import recall
from omcd.sweep.discover import Discovery
from omcd.sweep.observe import observe
from omcd.sweep.snapshot import NO_PROJECT, Snapshot


class Assessment(NamedTuple):
    case: Case
    decision: Decision


class Assessments(NamedTuple):
    assessments: list[Assessment]
    folders: list[str]
    failures: list[str]


def assess(snapshot: Snapshot, location: Location, memory: Memory) -> Assessment:
    project, settings = observe(snapshot, location, memory), snapshot.settings
    decision = decide(project, memory, settings, snapshot.now)
    return Assessment(Case(project, settings, snapshot.now, memory), decision)


def assess_all(
    named: Sequence[str], settings: Settings, cache: FileCache, *, thorough: bool = False
) -> Assessments:
    """Assess every project, and write nothing anywhere."""
    snapshot = Snapshot(settings, cache, thorough=thorough)
    discovery = Discovery(named, snapshot)
    locations = [*discovery.locations(), NO_PROJECT]
    assessments, failures = [], []
    try:
        with open_database(read_only=True) as database:
            memories = recall(database, [location.root for location in locations])
    except sqlite3.Error as error:
        memories = {}
        failures.append(f"{database_path()}: {error}")
    for location in locations:
        try:
            assessments.append(assess(snapshot, location, memories.get(location.root, Memory())))
        except Exception as error:  # noqa: BLE001 - One bad project never hides the others.
            failures.append(f"{location.path}: {explain(error)}")
    return Assessments(assessments, discovery.folders, failures)
