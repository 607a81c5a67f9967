"""omcd closes stale agent records while OMC's real hooks race each other in the same file.

Racing hooks can drop or overwrite each other's events with no omcd there. So each loss is traced
to its cause, and none is fired again.
"""

import json
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from tests.e2e.programs import MODULES, peer_environment, require_peers
from tests.support.commands import eventually
from tests.support.world import A, write

pytestmark = pytest.mark.isolated
# OMC 5 holds its lock for long and waits for it briefly, so more lanes would starve each other.
LANES = {"omc5": 2, "omc4": 4}
AGENTS = [f"{'g' if number % 5 == 4 else 'l'}{number}" for number in range(250)]
GHOSTS = {name for name in AGENTS if name.startswith("g")}  # Their stop never comes.
SESSIONS = {"omc5": A, "omc4": None}


def race(project, package, names):
    """Start and stop agents in several lanes at once, and return what their hooks met."""
    require_peers()
    tracking, log = project.tracking(SESSIONS[package]), project.path / "race.jsonl"
    lock = f"{tracking}.lock" if SESSIONS[package] else project.state / "subagent-tracker.lock"
    given = {
        "tracker": (MODULES / package / "dist/hooks/subagent-tracker/index.js").as_uri(),
        "tracking": tracking,
        "lock": lock,
        "replay": write(project.state / f"agent-replay-{A}.jsonl", ""),
        "log": log,
        "metas": project.meta("first").parent,
        "payload": {"session_id": A, "cwd": project.path, "agent_type": "executor"},
    }
    command = ["node", Path(__file__).with_name("hook_lane.mjs")]
    shares = [names[n :: LANES[package]] for n in range(LANES[package])]
    arguments = (json.dumps(given | {"names": share}, default=str) for share in shares)
    lanes = [subprocess.Popen([*command, each], env=peer_environment()) for each in arguments]
    assert {lane.wait() for lane in lanes} == {0}
    return [json.loads(line) for line in log.read_text().splitlines()]


def running(project, package):
    statuses = project.statuses(SESSIONS[package])
    return {name for name, status in statuses.items() if status == "running"}


def changed_between_hooks(notes):
    """What a hook read under the lock, where that is not what the last one had written.

    After a hook has broken another's lock, two may be in the file at once for a few steps.
    """
    doubted = {n + step for n, note in enumerate(notes) if "broke" in note for step in range(-9, 9)}
    seen = [
        (n, note.get("wrote", note.get("read")), "read" in note) for n, note in enumerate(notes)
    ]
    pairs = pairwise(each for each in seen if each[1] is not None)
    return [
        now
        for (_, last, _), (n, now, is_read) in pairs
        if is_read and now != last and n not in doubted
    ]


def test_without_the_daemon_every_ghost_stays(project):
    notes = race(project, "omc5", AGENTS[:25])
    has_dropped = any("dropped" in note for note in notes)
    assert has_dropped or running(project, "omc5") == GHOSTS.intersection(AGENTS[:25])
    assert changed_between_hooks(notes) == []


@pytest.mark.parametrize("package", SESSIONS)
def test_200_agents_start_and_stop_while_ghosts_are_closed_in_the_same_file(
    project, start_daemon, package
):
    project.register()
    daemon = start_daemon(
        project, grace="0s", write_debounce="10ms", retry_delay="100ms", sweep_interval="1s"
    )
    notes = race(project, package, AGENTS)
    closed_meanwhile = len(daemon.events("agent.closed"))
    eventually(lambda: GHOSTS.isdisjoint(running(project, package)), "the last ghosts")
    daemon.stop()

    ours, drops = daemon.process.pid, [note for note in notes if "dropped" in note]
    assert closed_meanwhile > len(GHOSTS) / 2
    statuses = project.statuses(SESSIONS[package])
    last = ",".join(name if name in GHOSTS else name + status for name, status in statuses.items())
    assert changed_between_hooks([*notes, {"read": last}]) == []
    # No hook may take omcd's lock for abandoned. OMC 4 can still remove it by accident: a hook
    # whose own lock another hook has broken releases whichever lock is there by then.
    assert [note for note in notes if note.get("judged") == ours] == []
    # OMC 4 gives up if a lock is released between its two looks at it, which no holder can help.
    assert [note for note in drops if ours in note["met"] and not note["vanished"]] == []
    assert not daemon.events("state.unreadable") + daemon.events("action.failed")
    assert not list(project.state.rglob("*.lock")) + list(project.state.rglob(".omcd-*"))
    closed = {event["agent_id"] for event in daemon.events("agent.closed")}
    assert closed <= GHOSTS
    if not drops and not any("broke" in note for note in notes):  # No hook has harmed another.
        assert (closed, set(statuses.values())) == (GHOSTS, {"completed"})
        # OMC 4 keeps every record, and OMC 5 the last 100.
        assert package == "omc5" or set(statuses) == set(AGENTS)
