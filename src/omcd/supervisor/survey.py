"""The observe-and-decide path that `run`, `sweep`, `status` and `why` share."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from omcd.config import Settings
from omcd.errors import explain
from omcd.host.caching import FileCache
from omcd.model import Decision, Location, Memory
from omcd.rules.case import Case
from omcd.rules.decide import decide
from omcd.supervisor.database import database_path, open_database
from omcd.supervisor.discovery import Discovery
from omcd.supervisor.memory import recall
from omcd.supervisor.observe import NO_PROJECT, Lookout


class Assessment(NamedTuple):
    case: Case
    decision: Decision


class Survey(NamedTuple):
    assessments: list[Assessment]
    folders: list[str]
    failures: list[str]


def assess(lookout: Lookout, location: Location, memory: Memory) -> Assessment:
    project, settings = lookout.look(location, memory), lookout.settings
    decision = decide(project, memory, settings, lookout.now)
    return Assessment(Case(project, settings, lookout.now, memory), decision)


def survey(
    named: Sequence[str], settings: Settings, cache: FileCache, *, thorough: bool = False
) -> Survey:
    """Assess every project, and write nothing anywhere."""
    lookout = Lookout(settings, cache, thorough=thorough)
    discovery = Discovery(named, lookout)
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
            assessments.append(assess(lookout, location, memories.get(location.root, Memory())))
        except Exception as error:  # noqa: BLE001 - One bad project never hides the others.
            failures.append(f"{location.path}: {explain(error)}")
    return Survey(assessments, discovery.folders, failures)
