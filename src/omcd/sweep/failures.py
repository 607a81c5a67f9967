"""Errors that keep omcd from sweeping. They are held in memory, as the database may be at fault."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from omcd.host.sqlite import is_damage
from omcd.host.writing import Busy
from omcd.model.events import SweepFailed, SweepRecovered
from omcd.model.subjects import Location, Scope
from omcd.model.verdicts import RuleFailure
from omcd.store.audit import AuditEvent, entry
from omcd.store.database import explain_store_error
from omcd.store.diagnostics import log_unexpected


def _project_of(scope: Scope) -> str | None:
    return scope.path if isinstance(scope, Location) else None


class Failures:
    """Logs `sweep.failed` once for each failure, and `sweep.recovered` when it ends."""

    def __init__(self, announce: Callable[[AuditEvent], None]) -> None:
        self._announce = announce
        # By what was being swept, and by the rule if only one rule failed.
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
            message = f"cannot sweep: {cause}"
            self._announce(entry("error", SweepFailed, message, project=project, rule=rule))

    def note_in(self, scope: Scope, error: Exception) -> None:
        # A damaged database or a busy lock would fail each other scope in turn, so end the pass.
        if is_damage(error) or isinstance(error, Busy):
            raise error
        self.note(str(scope), error, _project_of(scope))

    @contextmanager
    def noted(self, scope: Scope, failed_rules: Sequence[RuleFailure]) -> Iterator[None]:
        """Catch and note an error in one scope, so that the other scopes are still swept."""
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self.note_in(scope, error)
        else:
            self.note_success(str(scope), _project_of(scope), failed_rules)

    def is_failing(self, scope: Scope) -> bool:
        return (str(scope), None) in self._causes

    def note_success(
        self, what: str, project: str | None = None, failed_rules: Sequence[RuleFailure] = ()
    ) -> None:
        for failure in failed_rules:
            self.note(what, failure.error, project, failure.rule)
        failing = {failure.rule for failure in failed_rules}
        for key in [key for key in self._causes if key[0] == what and key[1] not in failing]:
            message = f"sweeping again after: {self._causes.pop(key)}"
            self._announce(entry("info", SweepRecovered, message, project=project, rule=key[1]))

    def forget(self, what: str) -> None:
        self._causes = {key: cause for key, cause in self._causes.items() if key[0] != what}
