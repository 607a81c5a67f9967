"""The real scheduler's jobs on a frozen clock. Nothing here sleeps."""

import shutil
import sys
from itertools import count

import pytest
from freezegun import freeze_time

from omcd.host.clock import clock_offset
from omcd.store.daemon_record import only_daemon
from tests.support.commands import kinds, omcd, sweep
from tests.support.time_travel import travelling_daemon
from tests.support.world import B, claude_home, read, write


@pytest.fixture
def clock():
    with freeze_time("2026-03-01 09:00:00") as frozen:
        yield frozen


@pytest.fixture(params=["60s", "47m"])
def any_sweep_interval(request, monkeypatch):
    """Thresholds are met on time by a job of their own, wherever the periodic sweep falls."""
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", request.param)


@pytest.mark.slow
def test_an_agent_is_reported_just_after_5_minutes_and_closed_just_after_10(
    clock, project, any_sweep_interval
):
    project.agent("a1", 0)
    with travelling_daemon(clock, project) as world:
        assert world.run_for(minutes=5) == []
        [warning] = world.run_for(milliseconds=1)
        assert (kinds([warning]), warning["level"]) == (["agent.stale silent"], "warning")
        assert world.run_for(minutes=5, milliseconds=-1) == []
        assert project.statuses() == {"a1": "running"}
        closed, cleared = world.run_for(milliseconds=1)
        assert kinds([closed, cleared]) == ["agent.closed timeout", "incident.cleared silent"]
        assert closed["timestamp"] == "2026-03-01T09:10:00.001Z"
        assert (project.statuses(), world.run_for(hours=2)) == ({"a1": "failed"}, [])


def test_a_mode_is_untouched_at_6_and_60_minutes_and_expired_just_after(
    clock, project, any_sweep_interval
):
    path = project.mode("ralph", 0)
    with travelling_daemon(clock, project) as world:
        assert (world.run_for(minutes=6), read(path)["active"]) == ([], True)
        assert (world.run_for(minutes=54), read(path)["active"]) == ([], True)
        assert kinds(world.run_for(milliseconds=1)) == ["mode.expired timeout"]
        assert read(path)["active"] is False


def test_a_suspend_causes_no_event_about_a_session_that_then_shows_life(clock, project):
    project.agent("a1", 0)
    project.mode("ralph", 0)
    project.agent("ghost", 0, B)
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=1)
        world.suspend(hours=8)
        assert kinds(world.run_for(minutes=4)) == ["clock.jumped forward"]
        held = omcd("sweep", "--json", project)
        assert (held.records, "3 verdicts must wait" in held.err) == ([], True)
        project.transcript(agent="a1")
        assert [event["agent_id"] for event in world.run_for(minutes=2)] == ["ghost"]


def test_a_hold_neither_clears_nor_repeats_an_incident(clock, project):
    project.register()
    project.mode("ralph", 99)
    with travelling_daemon(clock, project) as world:
        assert kinds(world.run_for(minutes=1)) == ["mode.stale idle"]
        world.suspend(hours=8)
        assert kinds(world.run_for(minutes=10)) == ["clock.jumped forward"]


def test_sweeps_go_on_after_the_clock_is_set_back_an_hour(clock, project):
    project.agent("a1", 0)
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=1)
        world.suspend(hours=-1)
        assert kinds(world.run_for(seconds=1)) == ["clock.jumped back"]
        project.deadlock()
        assert kinds(world.run_for(minutes=1)) == ["deadlock.detected cycle"]
        assert world.run_for(minutes=30) == []


def test_a_sweep_that_comes_before_the_daemon_has_woken_holds_too(project):
    project.agent("a1", 480)
    with only_daemon(dry_run=False) as record_writer:
        record_writer.update(clock_offset=clock_offset() - 8 * 3600)
        assert kinds(sweep(project)) == ["clock.jumped forward"]


def test_an_idle_sweep_opens_no_file_that_is_unchanged(clock, project):
    project.register()
    project.mode("ralph", 0, iteration=50)
    project.agent("a1", 6)
    project.transcript()
    project.transcript(minutes=6, agent="a1")
    project.deadlock()
    opened, folders = [], (str(project.path), str(claude_home()))

    def note_opening(event, arguments):
        if event == "open" and str(arguments[0]).startswith(folders):
            opened.append(arguments[0])

    with travelling_daemon(clock, project) as world:
        sys.addaudithook(note_opening)
        world.run_for(seconds=1)
        assert len(set(opened)) == 6  # The main transcript was read at the start.
        opened.clear()
        world.run_for(minutes=3)
        assert opened == []


def test_a_restart_logs_no_incident_again(clock, project):
    project.deadlock()
    for expected in (["deadlock.detected cycle"], []):
        with travelling_daemon(clock, project) as world:
            assert kinds(world.run_for(minutes=5)) == expected


def test_a_file_is_unreadable_only_after_two_seconds(clock, project):
    write(project.tracking(), "")
    with travelling_daemon(clock, project) as world:
        assert world.run_for(seconds=2) == []
        assert kinds(world.run_for(milliseconds=1)) == ["state.unreadable unparsable"]


def test_a_project_deleted_during_the_wake_hold_leaves_no_job_behind(clock, project):
    project.agent("a1", 0)
    project.transcript(agent="a1")
    project.transcript()
    with travelling_daemon(clock) as world:
        world.run_for(minutes=1)
        world.suspend(hours=8)
        world.run_for(minutes=1)
        shutil.rmtree(project.path)
        steps = count()

        def give_up_on_a_busy_loop():
            assert next(steps) < 30

        world.after_each_step = give_up_on_a_busy_loop
        assert "project.dropped" in kinds(world.run_for(minutes=10))
