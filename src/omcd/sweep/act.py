"""Carries out verdicts: journal the intent, change the files, log the event.

Every method is called under omcd's own lock.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, assert_never

from omcd.config.settings import Settings
from omcd.errors import Failure, explain
from omcd.host.flock import Busy
from omcd.host.reading import Unreadable, modified_at, read_object, status_of
from omcd.model.events import ActionDeferred, ActionFailed, SessionPaused, StateUnreadable
from omcd.model.facts import Record
from omcd.model.subjects import Location, Scope, Subject
from omcd.model.verdicts import Brake, Close, Deactivate, Quarantine, Verdict
from omcd.omc.cancelling import cancel_signal_path, send_cancel_signal
from omcd.omc.edits import Document, Edit, Records, closure, deactivation, records_on_disk
from omcd.omc.locks import wait_until_free
from omcd.omc.quarantine import StoredFile, capture, take_away
from omcd.omc.writing import Outdated, rewrite
from omcd.redact import redact_all
from omcd.rules.case import BaseCase
from omcd.store.audit import Audit
from omcd.store.journal import Action, Journal, StoredLocation
from omcd.store.markers import forget_markers, marker_path
from omcd.store.verdict_events import event_of, remedy
from omcd.sweep.brake import check_hook, put_on
from omcd.sweep.intents import abandon, finish, settle
from omcd.wording import shell, short


class Attempt(NamedTuple):
    setbacks: list[Verdict]  # A verdict on each change that could not be made.
    should_retry: bool
    untried: list[Verdict]
    made: list[tuple[Verdict, Action]]


class Actor:
    def __init__(self, journal: Journal, audit: Audit, settings: Settings) -> None:
        self._journal = journal
        self._audit = audit
        self._settings = settings
        self._size_limit = settings.max_state_file_bytes

    def perform(
        self,
        location: Location,
        verdicts: Iterable[Verdict],
        may_go_on: Callable[[], bool] = lambda: True,
    ) -> Attempt:
        """Make the first change, and then others for as long as `may_go_on` allows."""
        batches: dict[str, list[Verdict]] = defaultdict(list)
        for verdict in verdicts:
            # All closes in one file are one write.
            is_close = isinstance(verdict.change, Close)
            batches[verdict.path if is_close else verdict.subject].append(verdict)
        waiting, setbacks, should_retry = deque(batches.values()), [], False
        made: list[tuple[Verdict, Action]] = []
        while waiting:
            batch = waiting.popleft()
            try:
                actions = self.make(location, batch)
            except (Outdated, FileNotFoundError):
                should_retry = True
            except (OSError, Failure) as error:
                setbacks += [_setback(verdict, error) for verdict in batch]
                should_retry = should_retry or _is_passing(error)
            else:
                finish(actions, self._journal, self._audit)
                made += zip(batch, actions, strict=True)
            if not may_go_on():
                break
        return Attempt(
            setbacks, should_retry, [verdict for batch in waiting for verdict in batch], made
        )

    def make(self, location: Location, batch: Sequence[Verdict]) -> list[Action]:
        """Make one change, or several closes in one file. The caller calls `finish`."""
        match change := batch[0].change:
            case Close():
                return self._close(location, batch)
            case Deactivate():
                return [self._deactivate(location, batch[0], change)]
            case Quarantine():
                return [self._quarantine(location, batch[0], change)]
            case Brake():
                return [self._brake(location, batch[0], change)]
            case None:
                return []
            case _:
                assert_never(change)

    def _new_action(
        self,
        location: Location,
        verdict: Verdict,
        subjects: Iterable[Subject],
        edits: Iterable[Edit] = (),
        cancel_signal: str | None = None,
    ) -> Action:
        action_id = self._journal.new_id()
        return Action(
            id=action_id,
            at=datetime.now(UTC),
            place=StoredLocation(**location._asdict()),
            kind=verdict.event,
            session_id=next(iter(verdict.sessions), None),
            target=verdict.target,
            subjects=tuple(subjects),
            event=redact_all(
                event_of(verdict, location.path or None, dry_run=False, action_id=action_id)
            ),
            edits=tuple(edits),
            cancel_signal=cancel_signal,
        )

    def _close(self, location: Location, batch: Sequence[Verdict]) -> list[Action]:
        wait_until_free(batch[0].path)
        document, now = read_object(batch[0].path, self._size_limit), datetime.now(UTC)
        actions, edits = [], []
        for verdict in batch:
            assert isinstance(verdict.change, Close)
            agent, status = verdict.change
            edit = closure(agent, status, verdict.reason.value, document, now)
            actions.append(self._new_action(location, verdict, [verdict.subject], [edit]))
            edits.append((edit, agent.record))
        self._carry_out(actions, lambda: self._apply(location, edits, batch))
        return actions

    def _deactivate(self, location: Location, verdict: Verdict, change: Deactivate) -> Action:
        # A stop is meant for a live loop, whose record moves all the time.
        edits = [(deactivation(m), None if change.cancel_for else m.record) for m in change.modes]
        for mode in change.modes:
            wait_until_free(mode.path)
        signal = change.cancel_for and cancel_signal_path(location.root, change.cancel_for)
        subjects = [mode.subject for mode in change.modes]
        action = self._new_action(location, verdict, subjects, [edit for edit, _ in edits], signal)

        def write() -> None:
            if signal:
                send_cancel_signal(location.root, signal, action.at, self._size_limit)
            self._apply(location, edits, [verdict])

        self._carry_out([action], write)
        return action

    def repeat(self, action: Action) -> bool:
        """Make a journaled action's edits again where they were overwritten; say if any were."""
        lost = list(filter(records_on_disk(self._size_limit).is_reverted, action.edits))
        if lost:
            self._apply(action.location, [(edit, None) for edit in lost], [])
        return bool(lost)

    def _apply(
        self,
        location: Location,
        edits: Sequence[tuple[Edit, Record | None]],
        verdicts: Sequence[Verdict],
    ) -> None:
        def change(documents: dict[str, Document]) -> None:
            records = Records(documents.__getitem__)
            if not all(records.apply(edit, expected) for edit, expected in edits):
                raise Outdated

        paths = list(dict.fromkeys(edit.path for edit, _ in edits))
        rewrite(location.root, paths, change, self._size_limit, lambda: _confirm(verdicts))

    def _quarantine(self, location: Location, verdict: Verdict, change: Quarantine) -> Action:
        files = [capture(file, self._settings.max_quarantine_move_bytes) for file in change.files]
        action = self._new_action(location, verdict, change.spares or [verdict.subject])
        self._carry_out(
            [action], lambda: take_away(location.root, files, lambda: _confirm([verdict])), files
        )
        return action

    def _brake(self, location: Location, verdict: Verdict, change: Brake) -> Action:
        check_hook()
        forget_markers()
        action = self._new_action(location, verdict, change.spares)
        action = action.model_copy(update={"marker": marker_path(change.process.pid)})
        if isinstance(verdict.reason, SessionPaused):
            action.event["command"] = shell("omcd", "unpause", short(change.process.session_id))
        self._carry_out([action], lambda: put_on(change, verdict.reason, action, self._settings))
        return action

    def _carry_out(
        self, actions: list[Action], write: Callable[[], None], files: Sequence[StoredFile] = ()
    ) -> None:
        self._journal.intend(actions, files)
        try:
            write()
        except (Outdated, OSError, Failure) as error:
            # Edits are called off before any file is replaced; files go one by one.
            if files or isinstance(error, OSError):
                settle(actions, self._journal, self._audit, self._settings)
            else:
                abandon(actions, self._journal, self._settings)
            raise


def _confirm(verdicts: Iterable[Verdict]) -> None:
    """Fresh evidence vetoes an action, up to the last moment."""
    for verdict in verdicts:
        for sign in verdict.signs:
            status = status_of(sign.path) if sign.path else None
            if status and modified_at(status) > sign.at:
                raise Outdated


def _is_passing(error: Exception) -> bool:
    return isinstance(error, Busy) or (
        isinstance(error, Unreadable) and error.reason is StateUnreadable.UNPARSABLE
    )


def _setback(verdict: Verdict, error: Exception) -> Verdict:
    assert verdict.change
    is_passing, planned = _is_passing(error), remedy(verdict.change)[0]
    outcome = f"will {planned} later" if is_passing else f"could not {planned}"
    identifying = {key: verdict.fields.get(key) for key in ("session_id", "agent_id", "mode")}
    return Verdict(
        reason=ActionDeferred.LOCKED if is_passing else ActionFailed.UNWRITABLE,
        subject=verdict.subject,
        message=f"{verdict.message}; {outcome}: {explain(error)}",
        path=verdict.path,
        fields={**identifying, "action": verdict.event},
        level="info" if is_passing else "error",
        command=None if is_passing else "omcd doctor",
    )


def place_of(scope: Scope, case: BaseCase) -> Location:
    """Where the journal files a scope's actions."""
    return scope if isinstance(scope, Location) else Location(case.project_path or "", scope.key)
