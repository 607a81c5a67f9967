"""The change that leaves a marker for the brake's hook: a pause, or a stop."""

import math
from collections.abc import Sequence

from omcd.act.change import Plan, Reversible
from omcd.brake.hook import check_hook, start_for_hook, write_script
from omcd.brake.markers import (
    Marker,
    forget_markers,
    is_marker_of,
    marker_path,
    remove_marker,
    write_marker,
)
from omcd.host.processes import probe_remembered
from omcd.host.reading import status_of
from omcd.model.events import Reason, SessionPaused
from omcd.model.facts import Probe
from omcd.model.subjects import Location
from omcd.model.verdicts import Brake, Verdict
from omcd.omc.writing import Outdated
from omcd.store.journal import Action
from omcd.wording import iso, shell, short


class Braking(Reversible):
    name = "brake"

    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        verdict, change = batch[0], batch[0].change
        assert isinstance(change, Brake)
        check_hook(change.account)
        forget_markers()
        marker = marker_path(change.process.pid)
        action = self.new_action(location, verdict, change.spares, marker=marker)
        if isinstance(verdict.reason, SessionPaused):
            action.event["command"] = shell("omcd", "unpause", short(change.process.session_id))
        return Plan([action], lambda: self._put_on(change, verdict.reason, action))

    def _put_on(self, change: Brake, reason: Reason, action: Action) -> None:
        process = change.process
        write_script()
        start = start_for_hook(process.pid)
        # The pid may have gone to another process since the look.
        if not start or probe_remembered(process.pid, process.identity) is not Probe.RUNNING:
            raise Outdated
        marker = Marker(
            kind="pause" if isinstance(reason, SessionPaused) else "halt",
            action_id=action.id,
            at=action.at,
            reason=SessionPaused(reason.value),
            pid=process.pid,
            identity=process.identity,
            session_id=process.session_id,
        )
        limit = math.ceil(self.settings.unattended_pause_limit.total_seconds())
        unattended = 0 if marker.reason is SessionPaused.REQUESTED else limit
        status = status_of(change.transcript) if change.transcript else None
        offset = status.st_size if status else 0
        write_marker(marker, (start, unattended, iso(action.at), offset, change.transcript or ""))

    def what_happened(self, action: Action) -> Action | None:
        return action if _is_on(action) else None

    def why_not_revert(self, action: Action) -> str | None:
        return None if _is_on(action) else "that brake is no longer on"

    def revert(self, action: Action) -> None:
        if action.marker and _is_on(action):
            remove_marker(action.marker)

    def has_begun_to_revert(self, action: Action) -> bool:
        return not _is_on(action)


def _is_on(action: Action) -> bool:
    return is_marker_of(action.marker or "", action.id)
