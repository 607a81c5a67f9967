"""How a journaled intent ends: done, abandoned, or settled from what the files show."""

import os
from collections.abc import Iterable, Sequence

from omcd.config.settings import Settings
from omcd.host.reading import Unreadable, status_of
from omcd.host.writing import remove_temp_files
from omcd.model.events import StatePruned
from omcd.omc.cancelling import withdraw_cancel_signal
from omcd.omc.edits import records_on_disk
from omcd.omc.locks import reap_abandoned
from omcd.omc.quarantine import StoredFile
from omcd.store.audit import Audit
from omcd.store.journal import Action, Journal, State
from omcd.store.markers import is_marker_of


def finish(actions: Sequence[Action], journal: Journal, audit: Audit) -> None:
    for action in actions:
        audit.record(action.event)
    if actions:
        audit.sync()
        journal.mark(actions, State.DONE)


def abandon(actions: Sequence[Action], journal: Journal, settings: Settings) -> None:
    for action in actions:
        if action.cancel_signal:
            root = action.location.root
            withdraw_cancel_signal(root, action.cancel_signal, settings.max_state_file_bytes)
    journal.discard(actions)


def settle(actions: Sequence[Action], journal: Journal, audit: Audit, settings: Settings) -> None:
    """Find out whether interrupted actions happened, and say so. Each file is read once."""
    files_of = {action.id: journal.files_of(action) for action in actions}
    clear_up_after(actions, [file for files in files_of.values() for file in files])
    in_log, records = audit.logged_actions(), records_on_disk(settings.max_state_file_bytes)
    logged, happened, never_made = [], [], []
    for action in actions:
        if (action.id, action.kind) in in_log:
            logged.append(action)
            continue
        files = files_of[action.id]
        try:
            is_edited = any(map(records.is_applied, action.edits))
            is_edited |= bool(action.marker and is_marker_of(action.marker, action.id))
            remaining = [file for file in files if status_of(file.path, follow=False)]
        except Unreadable:
            continue  # It stays open until its files can be read.
        if not is_edited and len(remaining) == len(files):
            never_made.append(action)
        elif remaining:
            happened.append(_cut_short(action, len(files), len(remaining)))
            journal.release(happened[-1], remaining)
        else:
            happened.append(action)
    journal.mark(logged, State.DONE)
    finish(happened, journal, audit)
    abandon(never_made, journal, settings)


def _cut_short(action: Action, wanted: int, stayed: int) -> Action:
    event = dict(action.event)
    event["message"] += f", but was cut short, and {stayed:,} stayed"
    if action.kind == StatePruned.event().name:
        event["files"] = wanted - stayed
    return action.model_copy(update={"event": event})


def clear_up_after(actions: Iterable[Action], files: Iterable[StoredFile]) -> None:
    """Remove the temp files and locks that a killed omcd left beside these actions' files."""
    paths = {file.path for file in files}
    for action in actions:
        paths.update(filter(None, [action.cancel_signal, *(edit.path for edit in action.edits)]))
    for folder in set(map(os.path.dirname, paths)):
        remove_temp_files(folder)
    for path in paths:
        reap_abandoned(path)
