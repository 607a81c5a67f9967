"""Sparing an idle daemon the sweeps that would only find what the last one found.

Thresholds have a job of their own, and acting takes a fresh look. So a sweep that is wrongly
spared can delay a verdict until the next full one, and can never cause a change.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from omcd.host.caching import Trail
from omcd.model import Location
from omcd.sessions.registry import Registry
from omcd.sessions.stats import Stats
from omcd.supervisor.observe import Lookout


class Scene(NamedTuple):
    """What a sweep goes by, besides the files on its trail."""

    locations: Sequence[Location]
    registry: Registry
    stats: Stats


def scene_of(lookout: Lookout, locations: Sequence[Location]) -> Scene:
    return Scene(locations, lookout.evidence.registry, lookout.evidence.stats)


class FullSweep(NamedTuple):
    at: datetime
    scene: Scene
    trail: Trail

    def still_stands(self, lookout: Lookout, scene: Scene) -> bool:
        is_recent = self.at <= lookout.now < self.at + lookout.settings.full_sweep_interval
        return is_recent and scene == self.scene and self.trail.is_unchanged()
