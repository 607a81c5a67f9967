"""Every scope assessed, with nothing written anywhere."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from omcd.errors import explain
from omcd.model.memory import Memory
from omcd.model.subjects import Scope
from omcd.observe.discovery import Discovery
from omcd.observe.scopes import assess
from omcd.observe.snapshot import Snapshot
from omcd.rules.decide import Assessment
from omcd.store.database import explain_store_error, open_database
from omcd.store.diagnostics import log_unexpected
from omcd.store.incidents import Incident, open_incidents
from omcd.store.memory import recall


class Surveyed(NamedTuple):
    scope: Scope
    assessment: Assessment
    incidents: Mapping[str, Incident]


class Survey(NamedTuple):
    scopes: list[Surveyed]
    folders: list[str]
    failures: list[str]


def survey(
    named: Sequence[str], snapshot: Snapshot, between_scopes: Callable[[], None] = lambda: None
) -> Survey:
    discovery = Discovery(named, snapshot)
    scopes, found = discovery.scopes(), Survey([], discovery.reflected_folders(), [])
    try:
        with open_database(read_only=True) as database:
            stored = {
                s.key: (recall(database, s), open_incidents(database, s, False)) for s in scopes
            }
    except sqlite3.Error as error:
        stored = {}
        found.failures.append(explain_store_error(error))
    nothing: tuple[Memory, dict[str, Incident]] = Memory(), {}
    for scope in scopes:
        between_scopes()
        incidents = stored.get(scope.key, nothing)[1]
        try:
            assessment = assess(snapshot, scope, lambda each: stored.get(each.key, nothing)[0])
        except Exception as error:  # noqa: BLE001 - One bad scope never hides the others.
            log_unexpected(error, f"looking at {scope}")
            found.failures.append(f"{scope}: {explain(error)}")
            continue
        found.scopes.append(Surveyed(scope, assessment, incidents))
        for rule, _, cause in assessment.decision.failures:
            log_unexpected(cause, f"judging {scope}")
            found.failures.append(f"{scope}: the rule for {rule} failed: {explain(cause)}")
    return found
