"""What keeps failing. The database may be the cause, so this is remembered in memory."""

from collections.abc import Sequence

from omcd.config.settings import Settings
from omcd.model.events import SweepFailed, SweepRecovered
from omcd.model.verdicts import RuleFailure
from omcd.store.audit import Audit, entry
from omcd.store.database import explain_store_error
from omcd.store.diagnostics import log_unexpected
from omcd.store.lock import announce


class Failures:
    """Logs each failure once, and its end."""

    def __init__(self, audit: Audit, settings: Settings) -> None:
        self.settings = settings
        self._audit = audit
        self._causes: dict[tuple[str, str | None], str] = {}

    @property
    def causes(self) -> list[str]:
        return list(self._causes.values())

    def note(
        self, what: str, error: Exception, project: str | None = None, rule: str | None = None
    ) -> None:
        cause = explain_store_error(error)
        cause = f"the rule for {rule} failed: {cause}" if rule else cause
        if self._causes.get((what, rule)) != cause:
            self._causes[what, rule] = cause
            log_unexpected(error, f"sweeping {what}")
            event = entry(
                "error", SweepFailed, f"cannot sweep: {cause}", project=project, rule=rule
            )
            announce(self._audit, self.settings, event)

    def note_success(
        self, what: str, project: str | None = None, but_for: Sequence[RuleFailure] = ()
    ) -> None:
        for failure in but_for:
            self.note(what, failure.error, project, failure.rule)
        failing = {failure.rule for failure in but_for}
        for key in [key for key in self._causes if key[0] == what and key[1] not in failing]:
            message = f"sweeping again after: {self._causes.pop(key)}"
            event = entry("info", SweepRecovered, message, project=project, rule=key[1])
            announce(self._audit, self.settings, event)

    def forget(self, what: str) -> None:
        self._causes = {key: cause for key, cause in self._causes.items() if key[0] != what}
