"""What earlier sweeps left for the rules to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from omcd.model.subjects import Subject


class Baseline(NamedTuple):
    """A mode's counter when its session was last known to be productive."""

    counter: int
    at: datetime


class Reprieve(NamedTuple):
    """An undo, and the last activity that its subject had shown by then."""

    at: datetime
    activity: datetime


@dataclass(frozen=True, slots=True)
class Memory:
    hold_until: datetime | None = None
    reprieves: Mapping[Subject, Reprieve] = field(default_factory=dict)
    baselines: Mapping[Subject, Baseline] = field(default_factory=dict)
    edited_at: datetime | None = None
