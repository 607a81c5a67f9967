"""The change that leaves a marker for the brake's hook: a pause, or a stop."""

from collections.abc import Sequence
from datetime import UTC, datetime

from omcd.act.change import Plan, Reversible
from omcd.base.errors import Refusal
from omcd.base.wording import shell, short
from omcd.brake.markers import forget_markers, is_on, marker_path, remove_markers
from omcd.brake.scripts import put_brake_on
from omcd.model.events import SessionPaused
from omcd.model.subjects import Location
from omcd.model.verdicts import Brake, Verdict
from omcd.omc.writing import Outdated
from omcd.programs import hook_fault
from omcd.store.journal import Action


class Braking(Reversible):
    name = "brake"

    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        verdict, change = batch[0], batch[0].change
        assert isinstance(change, Brake)
        if fault := hook_fault(change.account, change.process):
            raise Refusal(str(fault))
        forget_markers(datetime.now(UTC) - self.settings.journal_retention)
        action = self.new_action(location, verdict, change.spares, marker=marker_path(change))
        if isinstance(verdict.reason, SessionPaused):
            action.event["command"] = shell("omcd", "unpause", short(change.process.session_id))

        def write() -> None:
            if not put_brake_on(change, verdict.reason, action.id, action.at, self.settings):
                raise Outdated

        return Plan([action], write)

    def what_happened(self, action: Action) -> Action | None:
        return action if is_on(action.id) else None

    def why_not_revert(self, action: Action) -> str | None:
        return None if is_on(action.id) else "that brake is no longer on"

    def revert(self, action: Action) -> None:
        remove_markers(action.id)

    def has_begun_to_revert(self, action: Action) -> bool:
        return not is_on(action.id)
