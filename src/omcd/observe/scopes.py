"""Observing and deciding: the steps that `run`, `sweep`, `status` and `why` share."""

from typing import assert_never

from omcd.host.clock import start_of_day
from omcd.host.mounts import silent_mount
from omcd.model.events import EvidenceLost
from omcd.model.facts import Obstacle
from omcd.model.memory import Memory
from omcd.model.subjects import WHOLE, Location, MachineScope, Part, Scope, SessionScope
from omcd.observe.project import observe_project
from omcd.observe.session_facts import Recall, observe_session
from omcd.observe.snapshot import Snapshot
from omcd.omc.scanner import Scanner
from omcd.omc.state import find_mode_files
from omcd.rules.decide import Assessment, decide
from omcd.rules.facts import Facts, Machine, Project
from omcd.store.outbox import failing_endpoints


def observe(snapshot: Snapshot, scope: Scope, memory: Memory, recall: Recall, part: Part) -> Facts:
    """Look at a scope. `part` counts for a project only."""
    match scope:
        case Location():
            if mount := silent_mount(scope.root):
                loss = Obstacle(mount, EvidenceLost.MOUNT, "is a mount that does not answer")
                return Project(scope, hidden=True, obstacles=(loss,), seen=memory.seen)
            return observe_project(snapshot, scope, memory, part)
        case SessionScope():
            return observe_session(snapshot, scope.id, memory, recall)
        case MachineScope():
            return _observe_machine(snapshot)
        case _:
            assert_never(scope)


def _observe_machine(snapshot: Snapshot) -> Machine:
    evidence = snapshot.evidence
    scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
    misplaced = (find_mode_files(scanner, account.folder) for account in evidence.reachable)
    return Machine(
        spent_today=snapshot.spent_today,
        recent=snapshot.sessions.recent,
        quotas=snapshot.quotas,
        day_ends_at=start_of_day(snapshot.now, days_back=-1),
        misplaced_modes=tuple(file for files in misplaced for file in files),
        obstacles=(
            *evidence.obstacles,
            *evidence.losses.found.values(),
            *filter(None, [snapshot.transcripts.usage.obstacle]),
        ),
        failing_endpoints=failing_endpoints(snapshot.settings, snapshot.now),
    )


def assess(snapshot: Snapshot, scope: Scope, recall: Recall, part: Part = WHOLE) -> Assessment:
    snapshot.transcripts.begin_look()
    memory = recall(scope)
    return decide(
        observe(snapshot, scope, memory, recall, part), memory, snapshot.settings, snapshot.now
    )
