"""The change that takes files away, and keeps them in the journal."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from omcd.act.change import Plan, Reversible, confirm
from omcd.host.reading import status_of
from omcd.model.events import StatePruned
from omcd.model.subjects import Location
from omcd.model.verdicts import Quarantine, Verdict
from omcd.omc.locks import clear_up_beside
from omcd.omc.removal import capture, is_in_place, put_back, take_away
from omcd.store.journal import Action


class Quarantining(Reversible):
    name = "quarantine"
    shares_commit = True

    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        verdict, change = batch[0], batch[0].change
        assert isinstance(change, Quarantine)
        files = [capture(file, self.settings.max_quarantine_move_bytes) for file in change.files]
        action = self.new_action(location, verdict, change.spares or [verdict.subject])
        return Plan(
            [action], lambda: take_away(location.root, files, lambda: confirm(batch)), files
        )

    def what_happened(self, action: Action) -> Action | None:
        """The action as far as it got. Files go one by one, so some may have stayed."""
        files = self.journal.files_of(action)
        stayed = [file for file in files if status_of(file.path, follow=False)]
        if len(stayed) == len(files):
            return None
        if not stayed:
            return action
        event = dict(action.event)
        event["message"] += f", but was cut short, and {len(stayed):,} stayed"
        if action.kind == StatePruned.event().name:
            event["files"] = len(files) - len(stayed)
        cut_short = replace(action, event=event)
        self.journal.release(cut_short, stayed)
        return cut_short

    def clear_up_after(self, actions: Sequence[Action]) -> None:
        clear_up_beside({file.path for each in actions for file in self.journal.files_of(each)})

    def why_not_revert(self, action: Action) -> str | None:
        for file in self.journal.files_of(action):
            if os.path.lexists(file.path) and not is_in_place(file):
                return f"another file has taken the place of {file.path}"
        root = action.location.root
        return None if os.path.isdir(root) else f"{root} no longer exists"

    def revert(self, action: Action) -> None:
        missing = [file for file in self.journal.files_of(action) if not os.path.lexists(file.path)]
        put_back(action.location.root, missing)

    def has_begun_to_revert(self, action: Action) -> bool:
        return any(map(is_in_place, self.journal.files_of(action)))
