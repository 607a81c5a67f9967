"""What keeps failing. The database may be the cause, so this is remembered in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from omcd.config.settings import Settings
from omcd.host.sqlite import is_damage
from omcd.host.writing import Busy
from omcd.model.events import SweepFailed, SweepRecovered
from omcd.model.subjects import Location, Scope
from omcd.model.verdicts import RuleFailure
from omcd.store.audit import Audit, announce, entry
from omcd.store.database import explain_store_error
from omcd.store.diagnostics import log_unexpected


def _project_of(scope: Scope) -> str | None:
    return scope.path if isinstance(scope, Location) else None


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

    def note_in(self, scope: Scope, error: Exception) -> None:
        # These would fail every other scope too, and slowly.
        if is_damage(error) or isinstance(error, Busy):
            raise error
        self.note(str(scope), error, _project_of(scope))

    @contextmanager
    def noted(self, scope: Scope, failed_rules: Sequence[RuleFailure]) -> Iterator[None]:
        """Note how the work on one scope goes, so that its failure costs that scope alone."""
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self.note_in(scope, error)
        else:
            self.note_success(str(scope), _project_of(scope), failed_rules)

    def is_failing(self, scope: Scope) -> bool:
        return (str(scope), None) in self._causes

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
