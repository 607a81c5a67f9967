"""The change that leaves a marker for the brake's hook: a pause, or a stop."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from omcd.act.change import Plan, Reversible
from omcd.base.errors import Refusal
from omcd.base.wording import iso, shell, short
from omcd.claude import (
    Marker,
    forget_markers,
    hook_fault,
    is_on,
    marker_path,
    remove_markers,
    start_for_hook,
    write_marker,
    write_scripts,
)
from omcd.host.processes import probe_remembered
from omcd.host.reading import status_of
from omcd.model.events import Reason, SessionPaused
from omcd.model.facts import Probe
from omcd.model.subjects import Location
from omcd.model.verdicts import Brake, Verdict
from omcd.omc.writing import Outdated
from omcd.store.journal import Action

# How late a prompt may reach its transcript.
_LATEST_WRITE = timedelta(minutes=2)


class Braking(Reversible):
    name = "brake"

    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        verdict, change = batch[0], batch[0].change
        assert isinstance(change, Brake)
        if fault := hook_fault(change.account, change.process):
            raise Refusal(str(fault))
        forget_markers(datetime.now(UTC) - self.settings.journal_retention)
        marker = marker_path(change.process.pid)
        action = self.new_action(location, verdict, change.spares, marker=marker)
        if isinstance(verdict.reason, SessionPaused):
            action.event["command"] = shell("omcd", "unpause", short(change.process.session_id))
        return Plan([action], lambda: self._put_on(change, verdict.reason, action))

    def _put_on(self, change: Brake, reason: Reason, action: Action) -> None:
        process = change.process
        write_scripts()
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
        entry = f"{change.account.registry}/{process.pid}.json", process.prompted_at or ""
        place = iso(action.at), offset, change.transcript or ""
        write_marker(marker, (start, unattended, *place, *entry, iso(action.at - _LATEST_WRITE)))

    def what_happened(self, action: Action) -> Action | None:
        return action if is_on(action.id) else None

    def why_not_revert(self, action: Action) -> str | None:
        return None if is_on(action.id) else "that brake is no longer on"

    def revert(self, action: Action) -> None:
        remove_markers(action.id)

    def has_begun_to_revert(self, action: Action) -> bool:
        return not is_on(action.id)
