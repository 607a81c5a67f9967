"""Observing and deciding: the steps that `run`, `sweep`, `status` and `why` share."""

from collections.abc import Collection
from typing import assert_never

from omcd.model.facts import Facts, Machine
from omcd.model.memory import Memory
from omcd.model.subjects import Location, MachineScope, Scope
from omcd.omc.scanner import Scanner
from omcd.omc.state import find_mode_files
from omcd.rules.decide import Assessment, decide
from omcd.sessions.claude.home import claude_home
from omcd.sweep.observe_project import observe_project
from omcd.sweep.snapshot import Snapshot


def observe(
    snapshot: Snapshot, scope: Scope, memory: Memory, only: Collection[str] | None = None
) -> Facts:
    """Look at a scope. With `only`, a project's other sessions are passed over."""
    match scope:
        case Location():
            return observe_project(snapshot, scope, memory, only)
        case MachineScope():
            scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
            return Machine(find_mode_files(scanner, claude_home()), snapshot.evidence.obstacles)
        case _:
            assert_never(scope)


def assess(
    snapshot: Snapshot, scope: Scope, memory: Memory, only: Collection[str] | None = None
) -> Assessment:
    return decide(observe(snapshot, scope, memory, only), memory, snapshot.settings, snapshot.now)
