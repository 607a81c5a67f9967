"""A look passes over the sessions that no rule has anything to say of, and misses nothing by it."""

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.model.subjects import Location
from omcd.store.audit import Audit
from omcd.sweep.sweeper import Sweeper
from tests.support.commands import kinds
from tests.support.time_travel import travelling_daemon
from tests.support.world import DAY, KEY, B, Project, age, write


@pytest.fixture
def history(project):
    for name in ("old", "older"):
        project.agent("done", 2 * DAY, name, status="completed")
        write(project.state / f"agent-replay-{name}.jsonl", "{}", 2 * DAY)
    return project


def test_a_later_look_covers_only_what_may_matter(history):
    history.register("live", minutes=5)
    history.mode("ralph", 1, "mode")
    write(history.folder("secret") / "hud-state.json", {"key": KEY})
    sweeper, covered = Sweeper(load_settings(), Audit(), dry_run=False, repeats=False), []
    sweeper.on_assessed = lambda _, assessment: covered.append(
        set(assessment.case.project.sessions)
    )
    location = Location(str(history.path), f"{history.path}/.omc")
    for touched in ([], [], ["old"]):
        sweeper.dormancy.wake(location.root, touched)
        sweeper.wake(sweeper.tools.snapshot(), [location])
        sweeper.finish()
    lasting = {"live", "mode", "secret"}
    assert covered == [lasting | {"old", "older"}, lasting, lasting | {"old"}]


def test_a_write_in_place_wakes_a_dormant_session(history, start_daemon):
    daemon = start_daemon(history, sweep_interval="1h")
    history.agent("ghost", 99, "old")
    assert daemon.wait_for("agent.closed")["session_id"] == "old"


def test_without_a_watch_no_session_is_dormant(home, history, start_daemon):
    (busier := Project(home / "web")).mode("ralph", 0)
    age(history.state, DAY)
    daemon = start_daemon(history, busier, sweep_interval="100ms", max_watches=1)
    daemon.wait_for_sweeps()
    history.agent("ghost", 99, "old")
    assert daemon.wait_for("agent.closed")["session_id"] == "old"


def test_a_dormant_session_is_tidied_on_time(project, monkeypatch):
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", "7m")
    monkeypatch.setenv("OMCD_FULL_SWEEP_INTERVAL", "1d")
    monkeypatch.setenv("OMCD_WRITE_DEBOUNCE", "1d")
    with freeze_time("2026-03-01") as clock:
        project.agent("done", 7 * DAY - 60, status="completed")
        project.mode("ralph", 30, B)
        with travelling_daemon(clock, project) as world:
            assert kinds(world.run_for(minutes=60)) == ["mode.expired timeout"]
            assert kinds(world.run_for(seconds=1)) == ["state.pruned silent"]
