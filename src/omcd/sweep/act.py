"""Carries out verdicts: journal the intent, change the files, log the event.

Every method is called under omcd's own lock.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from omcd.config.settings import Settings
from omcd.errors import Failure, explain
from omcd.host.flock import Busy
from omcd.host.reading import Unreadable, modified_at, read_object, read_object_or_empty, status_of
from omcd.host.writing import remove_temp_files
from omcd.model.events import Event
from omcd.model.facts import Location, Record
from omcd.model.verdicts import Close, Deactivate, Quarantine, Verdict
from omcd.omc import cancelling, quarantine, writing
from omcd.omc.edits import Document, Edit, apply_all, closing, deactivation
from omcd.omc.locks import reap_abandoned, wait_until_free
from omcd.omc.quarantine import StoredFile
from omcd.omc.writing import Outdated
from omcd.store.audit import Audit
from omcd.store.journal import Action, Journal, State
from omcd.store.verdict_events import event_of, remedy


class Actor:
    def __init__(self, journal: Journal, audit: Audit, settings: Settings) -> None:
        self._journal = journal
        self._audit = audit
        self._settings = settings
        self._size_limit = settings.max_state_file_bytes
        self._read = partial(read_object_or_empty, limit=self._size_limit)

    def perform(
        self, location: Location, verdicts: Iterable[Verdict]
    ) -> tuple[list[Verdict], bool]:
        """Return a verdict on each change that could not be made, and whether to retry soon."""
        batches = defaultdict(list)
        for verdict in verdicts:
            # All closes in one file are one write.
            batches[verdict.event, verdict.path].append(verdict)
        setbacks, should_retry = [], False
        for batch in batches.values():
            try:
                actions = self._write(location, batch)
            except (Outdated, FileNotFoundError):
                should_retry = True
            except (OSError, Failure) as error:
                setbacks += [_setback(verdict, error) for verdict in batch]
                should_retry = should_retry or _is_passing(error)
            else:
                self.finish(actions)
        return setbacks, should_retry

    def _write(self, location: Location, batch: list[Verdict]) -> list[Action]:
        change = batch[0].change
        if isinstance(change, Quarantine):
            return [self._quarantine(location, batch[0], change)]
        if isinstance(change, Deactivate):
            return [self.deactivate(location, batch[0], change)]
        return self._close(location, batch)

    def _new_action(
        self, location: Location, verdict: Verdict, subjects: Sequence[str], *edits: Edit
    ) -> Action:
        action_id = self._journal.new_id()
        event = event_of(verdict, location, dry_run=False, action_id=action_id)
        return Action(action_id, datetime.now(UTC), location, subjects, event, edits)

    def _close(self, location: Location, batch: list[Verdict]) -> list[Action]:
        wait_until_free(batch[0].path)
        document, now = read_object(batch[0].path, self._size_limit), datetime.now(UTC)
        actions, edits = [], []
        for verdict in batch:
            assert isinstance(verdict.change, Close)
            agent, status = verdict.change
            edit = closing(agent, status, verdict.reason, document, now)
            actions.append(self._new_action(location, verdict, [verdict.subject], edit))
            edits.append((edit, agent.record))
        self._carry_out(actions, lambda: self._apply(location, edits, batch))
        return actions

    def deactivate(self, location: Location, verdict: Verdict, change: Deactivate) -> Action:
        """Make the change. The caller passes the action to `finish`."""
        # A stop is meant for a live loop, whose record moves all the time.
        edits = [(deactivation(m), None if change.cancel_for else m.record) for m in change.modes]
        paths = [mode.path for mode in change.modes]
        for path in paths:
            wait_until_free(path)
        action = self._new_action(location, verdict, paths, *(edit for edit, _ in edits))
        if change.cancel_for:
            signal = cancelling.cancel_signal_path(location.root, change.cancel_for)
            action = replace(action, cancel_signal=signal)

        def write() -> None:
            if action.cancel_signal:
                cancelling.send_cancel_signal(
                    location.root, action.cancel_signal, action.at, self._size_limit
                )
            self._apply(location, edits, [verdict])

        self._carry_out([action], write)
        return action

    def repeat(self, action: Action) -> bool:
        """Make a journaled action's edits again where they were overwritten; say if any were."""
        lost = [edit for edit in action.edits if edit.is_reverted(self._read(edit.path))]
        if lost:
            self._apply(action.location, [(edit, None) for edit in lost], [])
        return bool(lost)

    def _apply(
        self,
        location: Location,
        edits: Sequence[tuple[Edit, Record | None]],
        verdicts: Sequence[Verdict],
    ) -> None:
        def change(documents: dict[str, Document]) -> None:
            if not apply_all(edits, documents):
                raise Outdated

        paths = list(dict.fromkeys(edit.path for edit, _ in edits))
        writing.rewrite(location.root, paths, change, self._size_limit, lambda: _confirm(verdicts))

    def _quarantine(self, location: Location, verdict: Verdict, change: Quarantine) -> Action:
        limit = self._settings.max_quarantine_move_bytes
        files = [quarantine.capture(file, limit) for file in change.files]
        subjects = verdict.fields.get("sessions") or [verdict.subject]
        action = self._new_action(location, verdict, subjects)
        self._carry_out(
            [action],
            lambda: quarantine.take_away(location.root, files, lambda: _confirm([verdict])),
            files,
        )
        return action

    def _carry_out(
        self, actions: list[Action], write: Callable[[], None], files: Sequence[StoredFile] = ()
    ) -> None:
        self._journal.intend(actions, files)
        try:
            write()
        except (Outdated, OSError, Failure) as error:
            # Edits are called off before any file is replaced; files go one by one.
            if files or isinstance(error, OSError):
                for action in actions:
                    self.settle(action)
            else:
                self._abandon(actions)
            raise

    def finish(self, actions: Sequence[Action]) -> None:
        for action in actions:
            self._audit.record(action.event)
        self._audit.sync()
        self._journal.mark(actions, State.DONE)

    def _abandon(self, actions: Sequence[Action]) -> None:
        for action in actions:
            if action.cancel_signal:
                root = action.location.root
                cancelling.withdraw_cancel_signal(root, action.cancel_signal, self._size_limit)
        self._journal.discard(actions)

    def settle(self, action: Action) -> None:
        """Find out from the files whether an interrupted action happened, and say so."""
        files = self._journal.files_of(action)
        remove_debris_of(action, files)
        if self._audit.has_logged(action.event):
            self._journal.mark([action], State.DONE)
            return
        try:
            is_edited = any(edit.is_applied(self._read(edit.path)) for edit in action.edits)
            remaining = [file for file in files if status_of(file.path, follow=False)]
        except Unreadable:
            return  # It stays open until its files can be read.
        if is_edited or len(remaining) < len(files):
            if remaining:
                action = _cut_short(action, len(files), len(remaining))
                self._journal.release(action, remaining)
            self.finish([action])
        else:
            self._abandon([action])


def _cut_short(action: Action, wanted: int, stayed: int) -> Action:
    event = dict(action.event)
    event["message"] += f", but was cut short, and {stayed:,} stayed"
    if "files" in event:
        event["files"] = wanted - stayed
    return replace(action, event=event)


def remove_debris_of(action: Action, files: Sequence[StoredFile]) -> None:
    """Remove the temp files and locks that a killed omcd left beside an action's files."""
    paths = [edit.path for edit in action.edits] + [file.path for file in files]
    paths += filter(None, [action.cancel_signal])
    for folder in {os.path.dirname(path) for path in paths}:
        remove_temp_files(folder)
    for path in paths:
        reap_abandoned(path)


def _confirm(verdicts: Iterable[Verdict]) -> None:
    """Fresh evidence vetoes an action, up to the last moment."""
    for verdict in verdicts:
        for sign in verdict.signs:
            status = status_of(sign.path) if sign.path else None
            if status and modified_at(status) > sign.at:
                raise Outdated


def _is_passing(error: Exception) -> bool:
    return isinstance(error, Busy) or (
        isinstance(error, Unreadable) and error.reason == "unparsable"
    )


def _setback(verdict: Verdict, error: Exception) -> Verdict:
    assert verdict.change
    is_passing, planned = _is_passing(error), remedy(verdict.change)[0]
    outcome = f"will {planned} later" if is_passing else f"could not {planned}"
    identifying = {
        k: v for k, v in verdict.fields.items() if k in ("session_id", "agent_id", "mode")
    }
    return Verdict(
        event=Event.ACTION_DEFERRED if is_passing else Event.ACTION_FAILED,
        reason="locked" if is_passing else "unwritable",
        subject=verdict.subject,
        message=f"{verdict.message}; {outcome}: {explain(error)}",
        path=verdict.path,
        fields={**identifying, "action": verdict.event.value},
        level="info" if is_passing else "error",
    )
