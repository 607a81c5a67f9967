"""Undoing one action, in steps that can be finished after a crash."""

import os
from datetime import UTC, datetime

from omcd.act.change import Kind, Reversible
from omcd.base.errors import Failure, Refusal
from omcd.model.events import ActionUndone
from omcd.model.memory import Memory, UndoGrace
from omcd.observe.project import observe_project
from omcd.observe.snapshot import Snapshot
from omcd.rules.context import ProjectContext
from omcd.store.audit import Audit, entry
from omcd.store.journal import Action, State
from omcd.store.memory import save_undo_graces

_IDENTIFYING_FIELDS = ("account", "project", "session_id", "agent_id", "mode", "path")


class Undoing:
    def __init__(self, kind: Kind, audit: Audit, action: Action) -> None:
        if not isinstance(kind, Reversible):
            raise Refusal(f"cannot undo {action.id}: a {action.kind} cannot be taken back")
        self._kind = kind
        self._journal = kind.journal
        self._audit = audit
        self._action = action

    def run(self) -> None:
        kind, action = self._kind, self._action
        if problem := kind.why_not_revert(action):
            raise Refusal(f"cannot undo {action.id}: {problem}")
        # The grace comes first, so that no crash leaves the revert to be swept again at once.
        self._grant_grace({})
        self._journal.mark([action], State.UNDOING)
        try:
            kind.revert(action)
        except (OSError, Failure):
            if not kind.has_begun_to_revert(action):
                self._journal.mark([action], State.DONE)
            raise
        self._finish()

    def settle(self) -> bool:
        """Finish an interrupted undo if it had changed anything, and say whether it had."""
        kind, action = self._kind, self._action
        kind.clear_up_after([action])
        try:
            if not kind.has_begun_to_revert(action):
                self._journal.mark([action], State.DONE)
                return False
            kind.revert(action)
        except (OSError, Failure):
            return False  # The undo stays open until its files can be written.
        self._finish()
        return True

    def _finish(self) -> None:
        action = self._action
        self._grant_grace(self._last_activities() if os.path.isabs(action.location.root) else {})
        event = entry(
            "info",
            ActionUndone,
            f"undid {action.id}: {action.event['message']}",
            action=action.kind,
            action_id=action.id,
            **{key: action.event.get(key) for key in _IDENTIFYING_FIELDS},
            dry_run=False,
        )
        if (action.id, ActionUndone.event().name) not in self._audit.logged_actions():
            self._audit.record(event)
            self._audit.sync()
        self._journal.mark([action], State.UNDONE)

    def _last_activities(self) -> dict[str, datetime | None]:
        snapshot = Snapshot(self._kind.settings)
        project = observe_project(snapshot, self._action.location, Memory())
        ctx = ProjectContext(project, snapshot.settings, snapshot.now)
        agents: dict[str, datetime | None] = {
            agent.subject: agent.last_activity for agent in project.agents
        }
        signs = {mode.path: ctx.signs_of(mode) for mode in project.modes}
        return agents | {path: max(found).at for path, found in signs.items() if found}

    def _grant_grace(self, activities: dict[str, datetime | None]) -> None:
        now = datetime.now(UTC)
        undo_graces = {s: UndoGrace(now, activities.get(s) or now) for s in self._action.subjects}
        save_undo_graces(self._journal.database, self._action.location.root, undo_graces)
