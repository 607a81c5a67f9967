"""Reverting one action's changes, in steps that can be finished after a crash."""

import os
from datetime import UTC, datetime

from omcd.config.settings import Settings
from omcd.errors import Failure, Refusal
from omcd.host.caching import FileCache
from omcd.model.events import ActionUndone
from omcd.model.memory import Memory, Reprieve
from omcd.omc import cancelling, quarantine, writing
from omcd.omc.edits import Document, Records, records_on_disk
from omcd.rules.case import ProjectCase
from omcd.store.audit import Audit, EventLine, entry
from omcd.store.journal import Action, Journal, State
from omcd.store.markers import is_marker_of, remove_marker
from omcd.store.memory import save_reprieves
from omcd.sweep.intents import clear_up_after
from omcd.sweep.observe_project import observe_project
from omcd.sweep.snapshot import Snapshot
from omcd.wording import undo_command


class Undoing:
    def __init__(self, journal: Journal, audit: Audit, settings: Settings, action: Action) -> None:
        self._journal = journal
        self._audit = audit
        self._settings = settings
        self._action = action
        self._files = journal.files_of(action)

    def _records(self) -> Records:
        return records_on_disk(self._settings.max_state_file_bytes)

    def _has_marker(self) -> bool:
        return is_marker_of(self._action.marker or "", self._action.id)

    def run(self) -> None:
        self._check()
        # The reprieve comes first, so that no crash leaves the revert to be swept again at once.
        self._grant_reprieves({})
        self._journal.mark([self._action], State.UNDOING)
        try:
            self._revert()
        except (OSError, Failure):
            if not self._has_begun():
                self._journal.mark([self._action], State.DONE)
            raise
        self._finish()

    def settle(self) -> bool:
        """Finish an interrupted undo if it had changed anything, and say whether it had."""
        clear_up_after([self._action], self._files)
        try:
            if not self._has_begun():
                self._journal.mark([self._action], State.DONE)
                return False
            self._revert()
        except (OSError, Failure):
            return False  # It stays open until its files can be written.
        self._finish()
        return True

    def _check(self) -> None:
        refusal = f"cannot undo {self._action.id}"
        if self._action.marker and not self._has_marker():
            raise Refusal(f"{refusal}: that brake is no longer on")
        for file in self._files:
            if os.path.lexists(file.path) and not quarantine.is_in_place(file):
                raise Refusal(f"{refusal}: another file has taken the place of {file.path}")
        if self._files and not os.path.isdir(self._action.location.root):
            raise Refusal(f"{refusal}: {self._action.location.root} no longer exists")
        applied, records = [], self._records()
        for edit in self._action.edits:
            if not os.path.lexists(edit.path):
                taker = self._journal.quarantiner_of(edit.path)
                fate = (
                    f"is in quarantine; first run {undo_command(taker.id)}" if taker else "is gone"
                )
                raise Refusal(f"{refusal}: {edit.path} {fate}")
            applied.append(records.is_applied(edit))
            if not applied[-1] and not records.is_reverted(edit):
                raise Refusal(f"{refusal}: the record in {edit.path} has changed since")
        if applied and not any(applied):
            raise Refusal(f"{refusal}: {self._action.edits[0].path} no longer holds omcd's values")

    def _has_begun(self) -> bool:
        is_reverted = any(map(self._records().is_reverted, self._action.edits))
        is_released = self._action.marker is not None and not self._has_marker()
        return is_reverted or is_released or any(map(quarantine.is_in_place, self._files))

    def _revert(self) -> None:
        action, limit = self._action, self._settings.max_state_file_bytes
        if action.marker:
            if self._has_marker():
                remove_marker(action.marker)
            return
        root = action.location.root
        edits = list(filter(self._records().is_applied, action.edits))

        def change(documents: dict[str, Document]) -> None:
            for edit in edits:
                if not Records(documents.__getitem__).revert(edit):
                    raise Refusal(f"cannot undo {action.id}: {edit.path} has changed since")

        writing.rewrite(root, [edit.path for edit in edits], change, limit)
        quarantine.put_back(root, [file for file in self._files if not os.path.lexists(file.path)])
        if action.cancel_signal:
            cancelling.withdraw_cancel_signal(root, action.cancel_signal, limit)

    def _finish(self) -> None:
        self._grant_reprieves({} if self._action.marker else self._last_activities())
        event = self._event()
        if (self._action.id, ActionUndone.event().name) not in self._audit.logged_actions():
            self._audit.record(event)
            self._audit.sync()
        self._journal.mark([self._action], State.UNDONE)

    def _last_activities(self) -> dict[str, datetime | None]:
        snapshot = Snapshot(self._settings, FileCache())
        case = ProjectCase(
            observe_project(snapshot, self._action.location, Memory()), self._settings, snapshot.now
        )
        agents: dict[str, datetime | None] = {
            agent.subject: agent.last_activity for agent in case.project.agents
        }
        signs = {mode.path: case.signs_of(mode) for mode in case.project.modes}
        return agents | {path: max(found).at for path, found in signs.items() if found}

    def _grant_reprieves(self, activities: dict[str, datetime | None]) -> None:
        now = datetime.now(UTC)
        reprieves = {s: Reprieve(now, activities.get(s) or now) for s in self._action.subjects}
        save_reprieves(self._journal.database, self._action.location.root, reprieves)

    def _event(self) -> EventLine:
        undone = self._action.event
        return entry(
            "info",
            ActionUndone,
            f"undid {self._action.id}: {undone['message']}",
            action=self._action.kind,
            action_id=self._action.id,
            **{
                key: undone.get(key)
                for key in ("project", "session_id", "agent_id", "mode", "path")
            },
            dry_run=False,
        )
