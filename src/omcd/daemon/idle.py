"""Sparing an idle daemon the sweeps that would only find what the last one found.

Thresholds have a job of their own, and acting takes a fresh look. So a sweep that is wrongly
spared can delay a verdict until the next full one, and can never cause a change.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from omcd.host.caching import Trail
from omcd.model.facts import Obstacle, Quota
from omcd.model.subjects import Scope
from omcd.observe.snapshot import Snapshot
from omcd.sessions.claude.evidence import Stats
from omcd.sessions.claude.registry import Registry


class Inputs(NamedTuple):
    """What a sweep goes by, besides the files on its trail."""

    scopes: Sequence[Scope]
    registry: Registry
    stats: Sequence[Stats]
    losses: Mapping[str, Obstacle]
    suspects: Mapping[str, frozenset[int]]
    quotas: Sequence[Quota]


def inputs_of(snapshot: Snapshot, scopes: Sequence[Scope]) -> Inputs:
    evidence = snapshot.evidence
    return Inputs(
        scopes,
        evidence.registry,
        evidence.stats,
        evidence.losses.found,
        snapshot.suspects,
        snapshot.quotas,
    )


class Pass(NamedTuple):
    """One periodic sweep."""

    at: datetime
    inputs: Inputs
    trail: Trail

    def stands_for(self, later: "Pass") -> bool:
        return later.inputs == self.inputs and self.trail.is_unchanged()
