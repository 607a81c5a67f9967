"""Sparing an idle daemon the sweeps that would only find what the last one found.

Thresholds have a job of their own, and acting takes a fresh look. So a sweep that is wrongly
spared can delay a verdict until the next full one, and can never cause a change.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from omcd.host.caching import Trail
from omcd.model.facts import Location
from omcd.sessions.claude.registry import Registry
from omcd.sessions.claude.stats import Stats
from omcd.sweep.snapshot import Snapshot


class Inputs(NamedTuple):
    """What a sweep goes by, besides the files on its trail."""

    locations: Sequence[Location]
    registry: Registry
    stats: Stats


def inputs_of(snapshot: Snapshot, locations: Sequence[Location]) -> Inputs:
    return Inputs(locations, snapshot.evidence.registry, snapshot.evidence.stats)


class FullSweep(NamedTuple):
    at: datetime
    inputs: Inputs
    trail: Trail

    def still_stands(self, snapshot: Snapshot, inputs: Inputs) -> bool:
        is_recent = self.at <= snapshot.now < self.at + snapshot.settings.full_sweep_interval
        return is_recent and inputs == self.inputs and self.trail.is_unchanged()
