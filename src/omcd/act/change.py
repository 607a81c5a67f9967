"""What every kind of change must say for itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

from omcd.base.redact import redact_all
from omcd.base.wording import undo_command
from omcd.config.settings import Settings
from omcd.host.reading import modified_at, status_of
from omcd.model.events import ActionFailed, Reason
from omcd.model.subjects import Location, Subject
from omcd.model.verdicts import Urgency, Verdict
from omcd.omc.removal import StoredFile
from omcd.omc.writing import Outdated
from omcd.store.audit import event_of
from omcd.store.journal import Action, Journal, StoredLocation


class Plan(NamedTuple):
    """A change that is ready to be journalled, and then made by `write`."""

    actions: list[Action]
    write: Callable[[], None]
    files: Sequence[StoredFile] = ()  # Copies for the journal to keep.

    @property
    def intents(self) -> list[tuple[Action, Sequence[StoredFile]]]:
        return [(action, self.files) for action in self.actions]


class Kind(ABC):
    """A kind of change. Unless it is `Reversible`, `undo` refuses its actions."""

    name: ClassVar[str]  # It is stored with each action, so it never changes.
    failure: ClassVar[Reason] = ActionFailed.UNWRITABLE  # What is logged if it cannot be made.
    failure_urgency: ClassVar[Urgency] = Urgency.ALARM
    # Whether it may be journalled well before it is made. Only if a crash leaves proof either way.
    shares_commit: ClassVar[bool] = False

    def __init__(self, journal: Journal, settings: Settings) -> None:
        self.journal = journal
        self.settings = settings
        self.size_limit = settings.max_state_file_bytes

    def batch_of(self, verdict: Verdict) -> str:
        """Name the batch of a verdict. Those with one name are planned together."""
        return verdict.subject

    @abstractmethod
    def plan(self, location: Location, batch: Sequence[Verdict]) -> Plan:
        """Prepare the change. This and `write` raise Outdated if the facts have changed."""

    @abstractmethod
    def what_happened(self, action: Action) -> Action | None:
        """After a crash or an error: the action as far as it was made, or None if it never was.

        None lets it be made again. Raises Unreadable if that cannot be told yet.
        """

    def clear_up_after(self, actions: Sequence[Action]) -> None:  # noqa: B027
        """Remove what a killed omcd left lying about."""

    def call_off(self, action: Action) -> None:  # noqa: B027
        """Take back what was only preparation for an action that was never made."""

    def new_action(
        self, location: Location, verdict: Verdict, subjects: Iterable[Subject], **more: Any
    ) -> Action:
        action_id = self.journal.new_id()
        event = event_of(verdict, location.path or None, dry_run=False, action_id=action_id)
        if isinstance(self, Reversible):
            event["command"] = undo_command(action_id)
        return Action(
            id=action_id,
            at=datetime.now(UTC),
            place=StoredLocation(**location._asdict()),
            kind=verdict.event,
            change=self.name,
            session_id=next(iter(verdict.sessions), None),
            target=verdict.target,
            subjects=tuple(subjects),
            event=redact_all(event),
            **more,
        )


class Reversible(Kind):
    @abstractmethod
    def why_not_revert(self, action: Action) -> str | None:
        """What stands in the way of an undo, if anything does."""

    @abstractmethod
    def revert(self, action: Action) -> None:
        """Undo the action. Called again after a crash, it does what is left."""

    @abstractmethod
    def has_begun_to_revert(self, action: Action) -> bool: ...


def confirm(verdicts: Iterable[Verdict]) -> None:
    """Raise Outdated if a file that showed silence has been written since."""
    for verdict in verdicts:
        for sign in verdict.signs:
            status = status_of(sign.path) if sign.path else None
            if status and modified_at(status) > sign.at:
                raise Outdated
