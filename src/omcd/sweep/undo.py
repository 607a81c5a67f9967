"""Undoing an action, and settling whatever a crash left half done."""

import os
from datetime import UTC, datetime
from functools import partial

from omcd.config.settings import Settings
from omcd.errors import Failure, Refusal
from omcd.host.caching import FileCache
from omcd.host.flock import Busy
from omcd.host.reading import Unreadable, read_object_or_empty
from omcd.model.events import Event
from omcd.model.facts import Memory, Reprieve
from omcd.omc import cancelling, quarantine, writing
from omcd.omc.edits import Document
from omcd.rules.case import Case
from omcd.store.audit import Audit, EventLine, entry
from omcd.store.database import open_database
from omcd.store.journal import Action, Journal, State
from omcd.store.lock import acting
from omcd.store.memory import save_reprieves
from omcd.store.verdict_events import undo_command
from omcd.sweep.act import Actor, remove_debris_of
from omcd.sweep.observe import observe
from omcd.sweep.snapshot import Snapshot
from omcd.wording import listing, span


def undo_action(action_id: str, audit: Audit, settings: Settings) -> None:
    with open_database() as database, acting(audit, settings):
        journal = Journal(database)
        finished = settle(journal, audit, settings)
        action = _find_one(journal, action_id, settings)
        if action.id in finished:
            return
        if action.state is State.UNDONE:
            raise Refusal(f"action {action.id} has been undone already")
        try:
            _Undoing(journal, audit, settings, action).run()
        except Busy as busy:
            raise Refusal(f"cannot undo {action.id} now: {busy}; try again") from None
        except Unreadable as problem:
            raise Refusal(f"cannot undo {action.id}: {problem}") from None


def settle(journal: Journal, audit: Audit, settings: Settings) -> list[str]:
    """Under omcd's lock, any open intent is a dead process's. Return the undos that it finished."""
    finished = []
    for action in journal.unsettled():
        if action.state is State.INTENDED:
            Actor(journal, audit, settings).settle(action)
        elif _Undoing(journal, audit, settings, action).settle():
            finished.append(action.id)
    return finished


def _find_one(journal: Journal, prefix: str, settings: Settings) -> Action:
    found = journal.find(prefix.lower())
    if not found:
        raise Refusal(
            f"no action {prefix} is in the journal, which keeps {span(settings.journal_retention)}"
        )
    if len(found) > 1:
        raise Refusal(f"{prefix} could be any of {listing([action.id for action in found])}")
    return found[0]


class _Undoing:
    def __init__(self, journal: Journal, audit: Audit, settings: Settings, action: Action) -> None:
        self._journal = journal
        self._audit = audit
        self._settings = settings
        self._action = action
        self._files = journal.files_of(action)
        self._read = partial(read_object_or_empty, limit=settings.max_state_file_bytes)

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
        remove_debris_of(self._action, self._files)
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
        for file in self._files:
            if os.path.lexists(file.path) and not quarantine.is_in_place(file):
                raise Refusal(f"{refusal}: another file has taken the place of {file.path}")
        if self._files and not os.path.isdir(self._action.location.root):
            raise Refusal(f"{refusal}: {self._action.location.root} no longer exists")
        applied = []
        for edit in self._action.edits:
            if not os.path.lexists(edit.path):
                taker = self._journal.quarantiner_of(edit.path)
                fate = (
                    f"is in quarantine; first run {undo_command(taker.id)}" if taker else "is gone"
                )
                raise Refusal(f"{refusal}: {edit.path} {fate}")
            document = self._read(edit.path)
            applied.append(edit.is_applied(document))
            if not applied[-1] and not edit.is_reverted(document):
                raise Refusal(f"{refusal}: the record in {edit.path} has changed since")
        if applied and not any(applied):
            raise Refusal(f"{refusal}: {self._action.edits[0].path} no longer holds omcd's values")

    def _has_begun(self) -> bool:
        is_reverted = any(edit.is_reverted(self._read(edit.path)) for edit in self._action.edits)
        return is_reverted or any(map(quarantine.is_in_place, self._files))

    def _revert(self) -> None:
        action, limit = self._action, self._settings.max_state_file_bytes
        root = action.location.root
        edits = [edit for edit in action.edits if edit.is_applied(self._read(edit.path))]

        def change(documents: dict[str, Document]) -> None:
            for edit in edits:
                if not edit.revert(documents[edit.path]):
                    raise Refusal(f"cannot undo {action.id}: {edit.path} has changed since")

        writing.rewrite(root, [edit.path for edit in edits], change, limit)
        quarantine.put_back(root, [file for file in self._files if not os.path.lexists(file.path)])
        if action.cancel_signal:
            cancelling.withdraw_cancel_signal(root, action.cancel_signal, limit)

    def _finish(self) -> None:
        self._grant_reprieves(self._last_activities())
        event = self._event()
        if not self._audit.has_logged(event):
            self._audit.record(event)
            self._audit.sync()
        self._journal.mark([self._action], State.UNDONE)

    def _last_activities(self) -> dict[str, datetime | None]:
        snapshot = Snapshot(self._settings, FileCache())
        case = Case(
            observe(snapshot, self._action.location, Memory()), self._settings, snapshot.now
        )
        agents = {agent.subject: agent.last_activity for agent in case.project.agents}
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
            Event.ACTION_UNDONE,
            f"undid {self._action.id}: {undone['message']}",
            action=undone["event"],
            action_id=self._action.id,
            **{
                key: undone.get(key)
                for key in ("project", "session_id", "agent_id", "mode", "path")
            },
            dry_run=False,
        )
