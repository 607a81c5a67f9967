"""The changes that edit a record in OMC's state: closing an agent, and switching modes off."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

from omcd.act.change import Plan, Reversible, confirm
from omcd.base.errors import Refusal
from omcd.base.wording import undo_command
from omcd.host.reading import read_object
from omcd.model.facts import Record
from omcd.model.subjects import Location
from omcd.model.verdicts import Close, Deactivate, Verdict
from omcd.omc.edits import Document, Edit, Records, closure, deactivation, records_on_disk
from omcd.omc.locks import clear_up_beside, wait_until_free
from omcd.omc.names import cancel_signal_path
from omcd.omc.writing import Outdated, rewrite, send_cancel_signal, withdraw_cancel_signal
from omcd.store.journal import Action


class Editing(Reversible):
    shares_commit = True

    def apply(
        self, root: str, edits: Sequence[tuple[Edit, Record | None]], verdicts: Sequence[Verdict]
    ) -> None:
        """Make these edits. Each comes with the record that it expects to find, if any."""

        def change(documents: dict[str, Document]) -> None:
            records = Records(documents.__getitem__)
            if not all(records.apply(edit, expected) for edit, expected in edits):
                raise Outdated

        paths = list(dict.fromkeys(edit.path for edit, _ in edits))
        rewrite(root, paths, change, self.size_limit, lambda: confirm(verdicts))

    def repeat(self, action: Action) -> bool:
        """Make an action's edits again where they were overwritten, and say if any were."""
        lost = list(filter(records_on_disk(self.size_limit).is_reverted, action.edits))
        if lost:
            self.apply(action.location.root, [(edit, None) for edit in lost], [])
        return bool(lost)

    @cached_property
    def _after_crash(self) -> Records:
        """The records on disk, read once for all the actions that are open in a file."""
        return records_on_disk(self.size_limit)

    def what_happened(self, action: Action) -> Action | None:
        return action if any(map(self._after_crash.is_applied, action.edits)) else None

    def clear_up_after(self, actions: Sequence[Action]) -> None:
        signals = filter(None, (action.cancel_signal for action in actions))
        clear_up_beside({*signals, *(edit.path for action in actions for edit in action.edits)})

    def call_off(self, action: Action) -> None:
        if action.cancel_signal:
            withdraw_cancel_signal(action.location.root, action.cancel_signal, self.size_limit)

    def why_not_revert(self, action: Action) -> str | None:
        records = records_on_disk(self.size_limit)
        for edit in action.edits:
            if not os.path.lexists(edit.path):
                taker = self.journal.quarantiner_of(edit.path)
                fate = (
                    f"is in quarantine; first run {undo_command(taker.id)}" if taker else "is gone"
                )
                return f"{edit.path} {fate}"
            if not records.is_applied(edit) and not records.is_reverted(edit):
                return f"the record in {edit.path} has changed since"
        if not any(map(records.is_applied, action.edits)):
            return f"{action.edits[0].path} no longer holds omcd's values"
        return None

    def revert(self, action: Action) -> None:
        edits = list(filter(records_on_disk(self.size_limit).is_applied, action.edits))

        def change(documents: dict[str, Document]) -> None:
            for edit in edits:
                if not Records(documents.__getitem__).revert(edit):
                    raise Refusal(f"cannot undo {action.id}: {edit.path} has changed since")

        rewrite(action.location.root, [edit.path for edit in edits], change, self.size_limit)
        self.call_off(action)

    def has_begun_to_revert(self, action: Action) -> bool:
        return any(map(records_on_disk(self.size_limit).is_reverted, action.edits))


class ClosingAgents(Editing):
    name = "close"

    def batch_of(self, verdict: Verdict) -> str:
        """Batch by file, since all closes in one file are one write."""
        return verdict.path

    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        wait_until_free(batch[0].path)
        document, now = read_object(batch[0].path, self.size_limit), datetime.now(UTC)
        actions, edits = [], []
        for verdict in batch:
            assert isinstance(verdict.change, Close)
            agent, status = verdict.change
            edit = closure(agent, status, verdict.reason.value, document, now)
            actions.append(self.new_action(location, verdict, [verdict.subject], edits=[edit]))
            edits.append((edit, agent.record))
        return Plan(actions, lambda: self.apply(location.root, edits, batch))


class Deactivating(Editing):
    name = "deactivate"

    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        verdict, change = batch[0], batch[0].change
        assert isinstance(change, Deactivate)
        # A stop is meant for a live loop, whose record moves all the time.
        edits = [(deactivation(m), None if change.cancel_for else m.record) for m in change.modes]
        for mode in change.modes:
            wait_until_free(mode.path)
        signal = change.cancel_for and cancel_signal_path(location.root, change.cancel_for)
        subjects = [mode.subject for mode in change.modes]
        action = self.new_action(
            location, verdict, subjects, edits=[edit for edit, _ in edits], cancel_signal=signal
        )

        def write() -> None:
            if signal:
                send_cancel_signal(location.root, signal, action.at, self.size_limit)
            self.apply(location.root, edits, [verdict])

        return Plan([action], write)
