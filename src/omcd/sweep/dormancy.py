"""The sessions that a look at a project may pass over, so that its cost is not that of history.

A session is dormant if nothing of it runs, nothing is wrong with it, and its files are not yet due
to be tidied. No rule has anything to say of it until one of its files changes or that day comes.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from omcd.observe.snapshot import Snapshot
from omcd.omc.names import session_holding
from omcd.rules.case import ProjectCase
from omcd.rules.facts import Project


class _Dormant(NamedTuple):
    sessions: set[str]
    until: datetime | None  # When the first of them is due to be tidied.


class Dormancy:
    def __init__(self) -> None:
        self._by_root: dict[str, _Dormant] = {}

    def forget(self, root: str | None = None) -> None:
        """Have the next look at a project, or at each, cover all its sessions."""
        if root is None:
            self._by_root.clear()
        else:
            self._by_root.pop(root, None)

    def wake(self, root: str, session_ids: Iterable[str]) -> bool:
        """Have the next look cover these sessions, and say whether any was dormant."""
        sessions = self._by_root[root].sessions if root in self._by_root else set()
        woken = sessions.intersection(session_ids)
        sessions -= woken
        return bool(woken)

    def passed_over(self, root: str, snapshot: Snapshot) -> Collection[str]:
        self.wake(root, snapshot.evidence.processes)
        dormant = self._by_root.get(root)
        if dormant is None or (dormant.until and snapshot.now > dormant.until):
            self.forget(root)
            return ()
        return dormant.sessions

    def note(self, case: ProjectCase) -> datetime | None:
        """Add those that a look has shown to be dormant, and say when the first is due."""
        project, age = case.project, case.settings.prune_age
        root = project.location.root
        sessions, until = self._by_root.get(root, _Dormant(set(), None))
        if not project.hidden:
            troubled = _in_use_or_trouble(project)
            for session in project.sessions.values():
                since = session.silent_since if session.old_files else None
                is_due = since is not None and case.now > since + age
                if not (session.id in troubled or session.processes or session.hidden or is_due):
                    sessions.add(session.id)
                    until = min(filter(None, (until, since and since + age)), default=None)
            sessions.update(project.other_sessions)
        self._by_root[root] = _Dormant(sessions, until)
        return until


def _in_use_or_trouble(project: Project) -> set[str | None]:
    files = (
        *project.invalid_modes,
        *project.broken_locks,
        *(each.file for each in project.secrets),
    )
    paths = [each.path for each in files] + [each.path for each in project.obstacles]
    paths += [each.path for each in project.modes] + [each.path for each in project.agents]
    return {
        *(session_holding(project.location.root, path) for path in paths),
        *(mode.owner for mode in project.modes),
        *(holder for agent in project.agents for holder in agent.holders),
        *(team.leader for team in project.teams),
        *(owner for _, owner in project.workflows),
    }
