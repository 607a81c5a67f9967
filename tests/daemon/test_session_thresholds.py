"""Each threshold of the session rules, crossed by the real daemon on a travelling clock."""

import pytest
from freezegun import freeze_time

from tests.support.commands import kinds
from tests.support.records import api_error, call, prompt, reply, result
from tests.support.time_travel import travelling_daemon
from tests.support.world import A, ago, write


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", "7m")
    monkeypatch.setenv("OMCD_WRITE_DEBOUNCE", "1d")
    with freeze_time("2026-03-01 09:00:00") as frozen:
        yield frozen


def usage_limit():
    limit = {"apiError": "usage_limit_reached", "quotaLimits": {"resetsAt": ago(-60).timestamp()}}
    return api_error() | limit


TROUBLES = {
    "session.waiting permission": ("waiting", lambda: call("1"), 5),
    "session.halted rate_limit": ("idle", api_error, 1),
    "session.halted usage_limit": ("idle", usage_limit, 65),
    "session.stuck tool": ("busy", lambda: call("1"), 30),
    "session.stuck no_reply": ("busy", lambda: prompt("Go"), 10),
}


def alarms(events):
    return kinds(event for event in events if event["level"] != "info")


@pytest.mark.parametrize("trouble", TROUBLES)
def test_it_is_reported_once_on_time_and_clears(clock, project, trouble):
    status, last_record, minutes = TROUBLES[trouble]
    project.register(status=status)
    project.transcript([last_record()])
    with travelling_daemon(clock, project) as world:
        assert alarms(world.run_for(minutes=minutes)) == []
        assert alarms(world.run_for(seconds=1)) == [trouble]
        assert world.run_for(hours=26) == []
        project.register(status="idle")
        project.transcript([result("1"), reply("Done.")], append=True)
        assert kinds(world.run_for(minutes=7)) == [f"incident.cleared {trouble.split()[1]}"]


@pytest.mark.parametrize("trouble", [name for name in TROUBLES if "rate" not in name])
def test_a_suspend_raises_no_false_alarm(clock, project, trouble):
    status, last_record, minutes = TROUBLES[trouble]
    project.register(status=status)
    project.transcript([last_record()])
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=2)
        world.suspend(hours=8)
        assert alarms(world.run_for(minutes=minutes % 60)) == ["clock.jumped forward"]
        assert alarms(world.run_for(seconds=1)) == [trouble]


def test_a_crash_lasts_for_the_debris_age(clock, project, child):
    project.register(pid=child.pid)
    project.transcript([call("1")])
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=1)
        child.kill()
        child.wait()
        assert kinds(world.run_for(hours=23, minutes=59)) == ["session.crashed died"]
        assert kinds(world.run_for(seconds=1)) == ["incident.cleared died"]


def test_a_team_has_half_an_hour_to_begin(clock, project):
    project.register(status="idle")
    project.task(1)
    write(project.state / "team" / "demo" / "config.json", {"leader_session_id": A})
    with travelling_daemon(clock, project) as world:
        assert world.run_for(minutes=30) == []
        assert kinds(world.run_for(seconds=1)) == ["task.stalled never_started"]
