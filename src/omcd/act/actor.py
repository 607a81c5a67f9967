"""Carries out verdicts: journal the intent, change the files, log the event.

Every method is called under omcd's own lock.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from omcd.act.brake import Braking
from omcd.act.change import Kind, Plan
from omcd.act.edit import ClosingAgents, Deactivating
from omcd.act.quarantine import Quarantining
from omcd.act.tell import Telling
from omcd.act.undo import Undoing
from omcd.base.errors import Failure, Refusal, explain, only_one
from omcd.base.wording import span
from omcd.config.settings import Settings
from omcd.host.reading import Unreadable
from omcd.host.writing import Busy
from omcd.model.events import ActionDeferred, StateUnreadable
from omcd.model.subjects import Location
from omcd.model.verdicts import Brake, Change, Close, Deactivate, Quarantine, Tell, Urgency, Verdict
from omcd.omc.writing import Outdated
from omcd.rules.context import Context
from omcd.store.audit import Audit, acting
from omcd.store.database import open_database
from omcd.store.journal import Action, Journal, State

_KIND_OF: dict[type[Change], type[Kind]] = {
    Close: ClosingAgents,
    Deactivate: Deactivating,
    Quarantine: Quarantining,
    Brake: Braking,
    Tell: Telling,
}
KINDS = {kind.name: kind for kind in _KIND_OF.values()}  # As the journal names them.


@dataclass
class Attempt:
    made: list[Verdict] = field(default_factory=list)
    failed: list[Verdict] = field(default_factory=list)  # On each change that could not be made.
    untried: list[Verdict] = field(default_factory=list)
    should_retry: bool = False

    def note_error(self, batch: Sequence[Verdict], error: Exception) -> None:
        if isinstance(error, Outdated | FileNotFoundError):
            self.should_retry = True
        else:
            self.failed += [_failed_action(verdict, error) for verdict in batch]
            self.should_retry = self.should_retry or _is_passing(error)


class _Planned(NamedTuple):
    batch: list[Verdict]
    kind: Kind
    plan: Plan


class Actor:
    def __init__(self, journal: Journal, audit: Audit, settings: Settings) -> None:
        self._journal = journal
        self._audit = audit
        self._settings = settings

    def perform(
        self,
        location: Location,
        verdicts: Iterable[Verdict],
        has_time: Callable[[], bool] = lambda: True,
        facts_hold: Callable[[], bool] = lambda: True,
    ) -> Attempt:
        """Make changes in groups that share their commits, since each waits for the disk.

        The first is made in any case. `facts_hold` is asked after each, `has_time` after a group.
        """
        batches: dict[str, list[Verdict]] = defaultdict(list)
        for verdict in verdicts:
            batches[self._kind_for(verdict).batch_of(verdict)].append(verdict)
        waiting, attempt = deque(batches.values()), Attempt()
        while waiting:
            group = self._plan_group(location, waiting, attempt)
            self._journal.intend(intent for each in group for intent in each.plan.intents)
            left = self._make_group(group, attempt, facts_hold)
            self._journal.discard(action for each in left for action in each.plan.actions)
            waiting.extendleft(each.batch for each in reversed(left))
            if not (has_time() and facts_hold()):
                break
        attempt.untried = [verdict for batch in waiting for verdict in batch]
        return attempt

    def _plan_group(
        self, location: Location, waiting: deque[list[Verdict]], attempt: Attempt
    ) -> deque[_Planned]:
        """Plan the next batches. An error ends the group, as it may have meant a wait."""
        group, settings, size = deque[_Planned](), self._settings, 0
        while waiting and len(group) < settings.changes_per_commit:
            kind = self._kind_for(waiting[0][0])
            if group and not (kind.shares_commit and group[0].kind.shares_commit):
                break
            batch = waiting.popleft()
            try:
                group.append(_Planned(batch, kind, kind.plan(location, batch)))
            except (Outdated, OSError, Failure) as error:
                attempt.note_error(batch, error)
                break
            size += sum(len(file.content) for file in group[-1].plan.files)
            if size > settings.max_quarantine_move_bytes:  # The copies are held in memory.
                break
        return group

    def _make_group(
        self, group: deque[_Planned], attempt: Attempt, facts_hold: Callable[[], bool]
    ) -> deque[_Planned]:
        """Make changes until one fails or the facts change, and return those that are left."""
        made: list[Action] = []
        while group and (not made or facts_hold()):
            batch, kind, plan = group.popleft()
            try:
                self._write(kind, plan)
            except (Outdated, OSError, Failure) as error:
                attempt.note_error(batch, error)
                break
            attempt.made += batch
            made += plan.actions
        self._mark_done(made)
        return group

    def _kind_for(self, verdict: Verdict) -> Kind:
        assert verdict.change is not None
        return _KIND_OF[type(verdict.change)](self._journal, self._settings)

    def make(self, location: Location, batch: Sequence[Verdict]) -> list[Action]:
        """Make one change, or several that are one write, and log it."""
        kind = self._kind_for(batch[0])
        plan = kind.plan(location, batch)
        self._journal.intend(plan.intents)
        self._write(kind, plan)
        self._mark_done(plan.actions)
        return plan.actions

    def _write(self, kind: Kind, plan: Plan) -> None:
        try:
            plan.write()
        except (Outdated, OSError, Failure) as error:
            # A write is called off before it changes anything, but files go one by one.
            if plan.files or isinstance(error, OSError):
                self._settle(kind, plan.actions)
            else:
                self._abandon(kind, plan.actions)
            raise
        self._log(plan.actions)

    def recover(self) -> list[str]:
        """Finish what a crash left half done, and return the undos among it.

        Under omcd's lock, any open intent is a dead process's.
        """
        unsettled, intended = self._journal.unsettled(), defaultdict(list)
        for action in unsettled:
            if action.state is State.INTENDED:
                intended[action.change].append(action)
        for name, actions in intended.items():
            self._settle(KINDS[name](self._journal, self._settings), actions)
        return [
            action.id
            for action in unsettled
            if action.state is State.UNDOING and self.undoing(action).settle()
        ]

    def undoing(self, action: Action) -> Undoing:
        return Undoing(KINDS[action.change](self._journal, self._settings), self._audit, action)

    def _settle(self, kind: Kind, actions: Sequence[Action]) -> None:
        """Find out whether interrupted actions happened, and say so."""
        kind.clear_up_after(actions)
        in_log = self._audit.logged_actions()
        logged, happened, never_made = [], [], []
        for action in actions:
            with suppress(Unreadable):  # The action stays open until its files can be read.
                if (action.id, action.kind) in in_log:
                    logged.append(action)
                elif made := kind.what_happened(action):
                    happened.append(made)
                else:
                    never_made.append(action)
        self._log(happened)
        self._mark_done([*logged, *happened])
        self._abandon(kind, never_made)

    def _log(self, actions: Sequence[Action]) -> None:
        for action in actions:
            self._audit.record(action.event)

    def _mark_done(self, actions: Sequence[Action]) -> None:
        if actions:
            self._audit.sync()
            self._journal.mark(actions, State.DONE)

    def _abandon(self, kind: Kind, actions: Sequence[Action]) -> None:
        for action in actions:
            kind.call_off(action)
        self._journal.discard(actions)


@contextmanager
def actor_of_command(audit: Audit, settings: Settings) -> Iterator[Actor]:
    """Take omcd's lock, and first finish whatever a crash has left."""
    with open_database() as database, acting(audit, settings):
        actor = Actor(Journal(database), audit, settings)
        actor.recover()
        yield actor


def undo_action(action_id: str, audit: Audit, settings: Settings) -> None:
    with open_database() as database, acting(audit, settings):
        actor = Actor(journal := Journal(database), audit, settings)
        finished = actor.recover()
        found = {action.id: action for action in journal.find(action_id.lower())}
        kept = span(settings.journal_retention)
        unknown = f"no action {action_id} is in the journal, which keeps {kept}"
        action = found[only_one(action_id.lower(), found, unknown)]
        if action.id in finished:
            return
        if action.state is State.UNDONE:
            raise Refusal(f"action {action.id} has been undone already")
        try:
            actor.undoing(action).run()
        except Busy as busy:
            raise Refusal(f"cannot undo {action.id} now: {busy}; try again") from None
        except Unreadable as problem:
            raise Refusal(f"cannot undo {action.id}: {problem}") from None


def _is_passing(error: Exception) -> bool:
    return isinstance(error, Busy) or (
        isinstance(error, Unreadable) and error.reason is StateUnreadable.UNPARSABLE
    )


def _failed_action(verdict: Verdict, error: Exception) -> Verdict:
    assert verdict.change is not None
    is_passing, planned = _is_passing(error), verdict.change.remedy.planned
    outcome = f"will {planned} later" if is_passing else f"could not {planned}"
    kind = _KIND_OF[type(verdict.change)]
    identifying = {key: verdict.fields.get(key) for key in ("session_id", "agent_id", "mode")}
    return Verdict(
        reason=ActionDeferred.LOCKED if is_passing else kind.failure,
        subject=verdict.subject,
        message=f"{verdict.message}; {outcome}: {explain(error)}",
        path=verdict.path,
        fields={**identifying, "action": verdict.event},
        level="info" if is_passing else "error",
        account=verdict.account,
        urgency=Urgency.LOGGED if is_passing else kind.failure_urgency,
        advice=None if is_passing else "see what omcd doctor says",
        command=None if is_passing else "omcd doctor",
    )


def place_of(ctx: Context) -> Location:
    """Where the journal files a scope's actions."""
    scope = ctx.scope
    return scope if isinstance(scope, Location) else Location(ctx.project_path or "", scope.key)
