"""Finishing whatever a crash left half done, before anything else is changed."""

from omcd.config.settings import Settings
from omcd.store.audit import Audit
from omcd.store.journal import Journal, State
from omcd.sweep.intents import settle
from omcd.sweep.revert import Undoing


def recover(journal: Journal, audit: Audit, settings: Settings) -> list[str]:
    """Under omcd's lock, any open intent is a dead process's. Return the undos that it finished."""
    unsettled = journal.unsettled()
    if intended := [action for action in unsettled if action.state is State.INTENDED]:
        settle(intended, journal, audit, settings)
    return [
        action.id
        for action in unsettled
        if action.state is State.UNDOING and Undoing(journal, audit, settings, action).settle()
    ]
