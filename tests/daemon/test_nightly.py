import os
import signal
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import psutil
import pytest
from freezegun import freeze_time

from omcd.daemon.scheduler import is_reflect_due
from omcd.host.children import ChildProcess
from tests.support.commands import audit_log, eventually, kinds, omcd
from tests.support.reflecting import fake_claude, mistake_in
from tests.support.time_travel import travelling_daemon
from tests.support.world import Project, write, write_settings


@pytest.fixture(autouse=True)
def enabled(home, monkeypatch):
    monkeypatch.setenv("OMCD_REFLECT_ENABLED", "true")
    monkeypatch.setenv("OMCD_REFLECT_AT", "00:00")


@pytest.mark.parametrize(
    ("hour", "last_day", "expected"),
    [
        (2, None, False),
        (3, None, True),
        (2, 9, False),
        (3, 9, True),
        (23, 10, False),
        (1, 8, True),
        (9, 11, False),
        (9, 30, True),
    ],
)
def test_when_a_night_is_due(hour, last_day, expected):
    now = datetime(2026, 3, 10, hour, tzinfo=UTC)
    assert is_reflect_due(now, last_day and date(2026, 3, last_day), time(3)) is expected


@pytest.mark.parametrize("at", ["03:00", "02:30", "00:00"])
@pytest.mark.parametrize(
    "first_day", [date(2026, 3, 25), date(2026, 10, 21)], ids=["spring", "autumn"]
)
@pytest.mark.slow
def test_a_week_around_each_dst_change_with_a_missed_night(
    project, time_zone, monkeypatch, first_day, at
):
    """Berlin's clocks change on the fifth night, between 02:00 and 03:00."""
    berlin, starts = ZoneInfo("Europe/Berlin"), []
    time_zone(berlin.key)
    monkeypatch.setenv("OMCD_REFLECT_AT", at)
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", "1h")
    project.transcript()
    noon = datetime.combine(first_day, time(12), berlin).astimezone(UTC)
    run = ChildProcess.run

    def note_start(child, time_limit):
        if "omcd.reflect.night" in child._command:
            starts.append(datetime.fromtimestamp(datetime.now(UTC).timestamp(), berlin))
            run(child, time_limit)

    monkeypatch.setattr(ChildProcess, "run", note_start)
    with freeze_time(noon) as clock, travelling_daemon(clock, project) as world:
        events = world.run_for(days=1, hours=10)
        world.suspend(hours=11)
        events += world.run_for(days=5)
    assert [(start.date() - first_day).days for start in starts] == list(range(8))
    expected = ["12:00", at, "09:00", at, at, at, at, at]
    if at == "02:30" and first_day.month == 3:
        expected[4] = "03:00"  # That night has no 02:30.
    assert [f"{start:%H:%M}" for start in starts] == expected
    assert kinds(events).count("reflect.finished") == 8


def test_the_daemon_reflects_once_a_day_across_restarts(project, start_daemon):
    mistake_in(project, 3)
    daemon = start_daemon(project)
    finished = daemon.wait_for("reflect.finished")
    assert (finished["sessions_read"], finished["new"], finished["project"]) == (
        3,
        1,
        str(project.path),
    )
    assert "1 open finding" in omcd("status", project).out
    daemon.wait_for_children()
    daemon.stop()
    start_daemon(project, sweep_interval="100ms").wait_for_sweeps(10)
    assert kinds(audit_log()).count("reflect.started") == 1


@pytest.mark.parametrize("ending", ["timeout", "crashed", "daemon stops"])
@pytest.mark.slow
def test_sweeps_go_on_beside_a_stuck_run_which_is_ended(project, home, start_daemon, ending):
    mistake_in(project, 3)
    fake_claude(f"echo $$ > {home}/pid.new; mv {home}/pid.new {home}/pid; exec sleep 600")
    daemon = start_daemon(project, reflect_time_limit="8s" if ending == "timeout" else "1h")
    eventually((home / "pid").exists, "the analyser")
    analyser = psutil.Process(int((home / "pid").read_text()))
    project.agent("ghost", 99)
    daemon.wait_for("agent.closed")
    if ending == "daemon stops":
        daemon.stop()
        start_daemon(project).wait_for("reflect.started")
    else:
        assert "running" in omcd("reflect", "run", "--project", project).refusal
        if ending == "crashed":
            os.kill(analyser.ppid(), signal.SIGTERM)
        daemon.wait_for("reflect.failed", reason=ending)
    assert not analyser.is_running()
    assert len(omcd("reflect", "list", "--json", "--project", project).records) == 1


def test_a_new_exclude_ends_the_run_and_starts_it_without_that_project(project, home, start_daemon):
    other = Project(home / "web")
    for each in (project, other):
        mistake_in(each, 3)
    fake_claude(f"pwd > {home}/asked; exec sleep 600")
    daemon = start_daemon(sweep_interval="200ms")
    first = daemon.wait_for("reflect.started")["project"]
    [second] = {str(project.path), str(other.path)} - {first}
    eventually((home / "asked").exists, "the analyser")
    write_settings(f'exclude = ["{first}"]')
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("reflect.started", project=second)
    assert len(daemon.events("reflect.started", project=first)) == 1


@pytest.mark.slow
def test_one_slow_repository_does_not_use_up_the_night(home, project, start_daemon):
    other = Project(home / "web")
    for each in (project, other):
        mistake_in(each, 3)
    slow = write(home / "slow", "#!/bin/sh\nexec tail -f /dev/null\n")
    slow.chmod(0o755)
    project.commit({"CLAUDE.md": ""})
    project.git("config", "core.fsmonitor", str(slow))
    daemon = start_daemon(project, other, reflect_time_limit="16s")
    assert daemon.wait_for("reflect.failed", project=str(project.path))["reason"] == "timeout"
    assert daemon.wait_for("reflect.finished", project=str(other.path))["open"] == 1
