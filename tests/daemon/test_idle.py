"""A periodic sweep finds what no file event has woken the daemon for."""

import gc
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.daemon import loop
from omcd.host.children import ChildProcess
from omcd.observe.snapshot import Snapshot
from tests.support.commands import kinds, omcd
from tests.support.records import call
from tests.support.time_travel import travelling_daemon
from tests.support.world import A, B, Project, ago, claude_home, data_folder, write

pytestmark = pytest.mark.slow


@pytest.fixture
def world(project, child, monkeypatch):
    """A daemon that has found all quiet, and that no file event ever wakes."""
    monkeypatch.setenv("OMCD_WRITE_DEBOUNCE", "1d")
    with freeze_time("2026-03-01 09:00:00") as clock:
        project.register(pid=child.pid, minutes=30)
        project.agent("waiting", 20)
        project.transcript([call("1")], 20, agent="waiting")
        project.mode("team", 20, B, team_name="elsewhere")
        with travelling_daemon(clock) as traveller:
            assert kinds(traveller.run_for(minutes=3)) == ["agent.stale waiting"]
            yield traveller


def end(process):
    process.kill()
    process.wait()


def new_project(project, _child):
    other = Project(project.path.with_name("web"))
    other.transcript(session="other")
    other.agent("ghost", 99, "other")


def tasks_in_claudes_folder(_project, _child):
    task = {"id": "1", "status": "pending", "blockedBy": ["9"]}
    write(claude_home() / "tasks" / "elsewhere" / "1.json", task)


CHANGES = {
    "a state file is rewritten": (lambda p, _: p.agent("ghost", 99), "agent.closed orphaned"),
    "a session appears": (lambda p, _: p.mode("ralph", 99, "new"), "mode.expired timeout"),
    "a process dies": (lambda _, child: end(child), "agent.closed orphaned"),
    "an agent finishes": (
        lambda p, _: p.meta("waiting", 20, finished=True),
        "agent.closed finished",
    ),
    "a transcript grows": (lambda p, _: p.transcript(agent="waiting"), "incident.cleared waiting"),
    "a session ends": (lambda p, _: p.end(20, B), "mode.expired session_ended"),
    "a project appears": (new_project, "agent.closed timeout"),
    "tasks appear": (tasks_in_claudes_folder, "task.stalled missing_dependency"),
    "the statistics are replaced": (
        lambda *_: (claude_home() / ".session-stats.json").mkdir(),
        "state.unreadable not_regular",
    ),
    "the database is damaged": (
        lambda *_: write(data_folder() / "omcd.db", b"not a database" * 100),
        "store.damaged",
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_next_sweep_notices(world, project, child, change):
    make, expected = CHANGES[change]
    make(project, child)
    assert expected in kinds(world.run_for(minutes=1))


def test_what_no_stat_shows_is_found_by_the_next_sweep(project, child):
    with freeze_time("2026-03-01 09:00:00") as clock:
        write(project.folder(A) / "ralph-state.json.mutation.lock", {"pid": child.pid}, 99)
        with travelling_daemon(clock, project) as world:
            assert world.run_for(minutes=3) == []
            end(child)
            assert kinds(world.run_for(minutes=1)) == ["lock.removed malformed"]


def snapshots_alive():
    return [each for each in gc.get_objects() if type(each) is Snapshot]


def test_no_look_is_left_for_the_collector_which_comes_too_seldom(project, child):
    project.register(A, child.pid)
    project.transcript()
    project.agent("a1", 0)
    project.agent("ghost", 99, B)
    write(project.state / "ralph-state.json", "{torn")
    gc.collect()
    of_earlier_tests = snapshots_alive()
    gc.disable()
    try:
        with freeze_time(datetime.now(UTC)) as clock, travelling_daemon(clock) as world:
            world.run_for(minutes=3)
            assert len(snapshots_alive()) == len(of_earlier_tests)
    finally:
        gc.enable()


def test_a_transcript_that_was_left_to_the_child_is_judged_by_the_next_pass(project, monkeypatch):
    monkeypatch.setattr(loop, "_BYTES_PER_LOOK", 1)
    monkeypatch.setattr(ChildProcess, "run", lambda *_: None)  # So that the test sets its time.
    project.register()
    project.transcript([call("1")], 99)
    with freeze_time(ago(-1)) as clock, travelling_daemon(clock) as traveller:
        assert traveller.run_for(minutes=3) == []
        assert omcd("report").code == 0  # It reads the history, as the child does.
        assert kinds(traveller.run_for(minutes=1)) == ["session.stuck tool"]
