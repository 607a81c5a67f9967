"""The first steps of the cycle, for tests that step in between them."""

from omcd.config.loading import load_settings
from omcd.model.subjects import Location
from omcd.observe.snapshot import Snapshot
from omcd.queries.status import survey


def location_of(project):
    return Location(str(project.path), f"{project.path}/.omc")


def result_of(project):
    """What the rules make of a project now."""
    found = survey(Snapshot(load_settings()), [location_of(project)])
    assert found.failures == []
    return found.results[0]
