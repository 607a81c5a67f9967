"""Decides which old sessions a sweep may skip. These are called inactive.

No rule can find anything in such a session until one of its files changes, it runs again, or it is
due to be pruned. Each sweep stores the list, and the daemon and the commands use it.
"""

from collections.abc import Container, Mapping
from datetime import datetime

from omcd.config.settings import Settings
from omcd.model.subjects import InactiveSession
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import session_holding
from omcd.rules.facts import Project


def still_inactive(
    snapshot: Snapshot, stored: Mapping[str, InactiveSession], in_view: Container[str]
) -> dict[str, InactiveSession]:
    """The `stored` sessions to keep skipping: not running, not `in_view`, not due for pruning."""
    oldest = (snapshot.now - snapshot.settings.prune_age).timestamp()
    processes = snapshot.omc_runner.processes
    return {
        session_id: each
        for session_id, each in stored.items()
        if (each.silent_since or oldest) >= oldest
        and session_id not in processes
        and session_id not in in_view
    }


def inactive_in(project: Project, settings: Settings, now: datetime) -> dict[str, InactiveSession]:
    """The sessions to skip next time: those skipped in this sweep, and those now found idle."""
    inactive = dict(project.inactive)
    if project.hidden:
        return inactive
    troubled = _in_use_or_trouble(project)
    for session_id, signature in project.signatures.items():
        session = project.sessions.get(session_id)
        if session_id in troubled or (session and (session.processes or session.hidden)):
            continue
        since = session.silent_since if session else None
        if since is None:
            inactive[session_id] = InactiveSession(signature, None)
        elif settings.stale_marker_threshold < now - since <= settings.prune_age:
            inactive[session_id] = InactiveSession(signature, since.timestamp())
    return inactive


def _in_use_or_trouble(project: Project) -> set[str | None]:
    files = (*project.invalid_modes, *(each.file for each in project.secrets))
    paths = [each.path for each in files] + [each.path for each in project.read_errors]
    paths += [each.path for each in project.modes] + [each.path for each in project.agents]
    return {
        *(session_holding(project.location.root, path) for path in paths),
        *(mode.owner for mode in project.modes),
        *(possible for agent in project.agents for possible in agent.possible_sessions),
        *(team.leader for team in project.teams),
        *(owner for _, owner in project.workflows),
    }
