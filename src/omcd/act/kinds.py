"""Which kind of change carries out each `Change` that a rule asks for."""

from typing import assert_never

from omcd.act.braking import Braking
from omcd.act.change import KINDS, Kind
from omcd.act.editing import Closing, Deactivating
from omcd.act.quarantining import Quarantining
from omcd.act.telling import Telling
from omcd.model.verdicts import Brake, Change, Close, Deactivate, Quarantine, Tell


def kind_of(change: Change) -> type[Kind]:
    match change:
        case Close():
            return Closing
        case Deactivate():
            return Deactivating
        case Quarantine():
            return Quarantining
        case Brake():
            return Braking
        case Tell():
            return Telling
        case _:
            assert_never(change)


def kind_named(name: str) -> type[Kind]:
    """The kind that made a journalled action."""
    return KINDS[name]
