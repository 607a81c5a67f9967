"""Observing and deciding: the steps that `run`, `sweep`, `status` and `why` share."""

from typing import assert_never

from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable
from omcd.model.conversation import Facts
from omcd.model.events import EvidenceLost
from omcd.model.facts import Machine, Obstacle, Project
from omcd.model.memory import Memory
from omcd.model.subjects import WHOLE, Location, MachineScope, Part, Scope, SessionScope
from omcd.omc.scanner import Scanner
from omcd.omc.state import find_mode_files
from omcd.rules.decide import Assessment, decide
from omcd.sessions.claude.home import claude_home
from omcd.store.outbox import failing_endpoints
from omcd.sweep.observe_project import observe_project
from omcd.sweep.observe_session import observe_session
from omcd.sweep.snapshot import Snapshot
from omcd.sweep.spending import spent_today


def observe(snapshot: Snapshot, scope: Scope, memory: Memory, part: Part = WHOLE) -> Facts:
    """Look at a scope. `part` counts for a project only."""
    match scope:
        case Location():
            if mount := silent_mount(scope.root):
                loss = Obstacle(mount, EvidenceLost.MOUNT, "is a mount that does not answer")
                return Project(scope, hidden=True, obstacles=(loss,), seen=memory.seen)
            return observe_project(snapshot, scope, memory, part)
        case SessionScope():
            return observe_session(snapshot, scope.id, memory)
        case MachineScope():
            return _observe_machine(snapshot)
        case _:
            assert_never(scope)


def _observe_machine(snapshot: Snapshot) -> Machine:
    evidence = snapshot.evidence
    scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
    obstacles, today = [*evidence.obstacles, *evidence.losses.found.values()], None
    try:
        today = spent_today(snapshot) if snapshot.settings.daily_budget else None
    except Unreadable as problem:
        obstacles.append(problem.obstacle())
    return Machine(
        spent_today=today,
        misplaced_modes=find_mode_files(scanner, claude_home()) if evidence.is_reachable else (),
        obstacles=tuple(obstacles),
        failing_endpoints=failing_endpoints(snapshot.settings.notify_urls),
    )


def assess(snapshot: Snapshot, scope: Scope, memory: Memory, part: Part = WHOLE) -> Assessment:
    return decide(observe(snapshot, scope, memory, part), memory, snapshot.settings, snapshot.now)
