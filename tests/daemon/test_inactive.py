"""A look passes over the sessions that no rule has anything to say of, and misses nothing by it."""

from datetime import UTC, datetime

import pytest
from freezegun import freeze_time
from watchdog.events import FileModifiedEvent

from omcd.daemon.wakeups import Wakeups
from omcd.daemon.watches import _Handler
from tests.support.commands import kinds, omcd, sweep
from tests.support.looking import result_of
from tests.support.time_travel import travelling_daemon
from tests.support.world import DAY, KEY, B, Project, age, write


@pytest.fixture
def history(project):
    for name in ("old", "older"):
        project.agent("done", 2 * DAY, name, status="completed")
        write(project.state / f"agent-replay-{name}.jsonl", "{}", 2 * DAY)
    return project


def covered(project):
    """The sessions that a command's look takes in, before one more sweep."""
    sessions = set(result_of(project).ctx.project.sessions)
    sweep(project)
    return sessions


def test_a_later_look_covers_only_what_may_matter(history):
    history.register("live", minutes=5)
    history.mode("ralph", 1, "mode")
    history.agent("done", 5, "recent", status="completed")
    write(history.folder("secret") / "hud-state.json", {"key": KEY}, 2 * DAY)
    lasting = {"live", "mode", "recent", "secret"}
    assert [covered(history) for _ in range(2)] == [lasting | {"old", "older"}, lasting]
    age(history.tracking("old"), DAY)
    assert covered(history) == lasting | {"old"}


def test_an_inactive_session_that_is_resumed_is_covered_again(history):
    assert [covered(history) for _ in range(2)] == [{"old", "older"}, set()]
    history.register("old", minutes=30)
    history.agent("ghost", 99, "old")
    assert covered(history) == {"old"}
    assert history.statuses("old")["ghost"] == "failed"


def test_no_session_is_inactive_while_evidence_is_lost(history):
    history.transcripts.parent.mkdir(parents=True, exist_ok=True)
    history.transcripts.symlink_to(history.path / "unplugged")
    assert [covered(history) for _ in range(2)] == [{"old", "older"}] * 2


def test_why_still_explains_an_inactive_session(history):
    sweep(history)
    assert "state.pruned" in omcd("why", "older", "--project", history).out


def test_a_shorter_prune_age_wakes_those_that_are_now_due(history, monkeypatch):
    sweep(history)
    monkeypatch.setenv("OMCD_PRUNE_AGE", "1d")
    assert kinds(sweep(history)) == ["state.pruned silent"]


def test_a_sweep_finds_a_change_that_no_look_was_woken_for(history, home):
    """A write through a hard link raises no event in the watched folder."""
    other = Project(home / "other")
    other.folder("old").mkdir(parents=True)
    other.tracking("old").hardlink_to(history.tracking("old"))
    with freeze_time(datetime.now(UTC)) as clock, travelling_daemon(clock, history) as world:
        assert world.run_for(minutes=3, seconds=30) == []
        other.agent("ghost", 99, "old")
        assert kinds(world.run_for(minutes=1)) == ["agent.closed timeout"]


def test_a_write_in_place_wakes_an_inactive_session(history, start_daemon):
    daemon = start_daemon(history, sweep_interval="1h")
    history.agent("ghost", 99, "old")
    assert daemon.wait_for("agent.closed")["session_id"] == "old"


def test_without_a_watch_an_inactive_sessions_change_is_found(home, history, start_daemon):
    (busier := Project(home / "web")).mode("ralph", 0)
    age(history.state, DAY)
    daemon = start_daemon(history, busier, sweep_interval="100ms", max_watches=1)
    daemon.wait_for_sweeps()
    history.agent("ghost", 99, "old")
    assert daemon.wait_for("agent.closed")["session_id"] == "old"


def test_an_inactive_session_is_tidied_on_time(project, monkeypatch):
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", "7m")
    monkeypatch.setenv("OMCD_WRITE_DEBOUNCE", "1d")
    with freeze_time("2026-03-01") as clock:
        project.agent("done", 7 * DAY - 60, status="completed")
        project.mode("ralph", 30, B)
        with travelling_daemon(clock, project) as world:
            assert kinds(world.run_for(minutes=60)) == ["mode.expired timeout"]
            assert kinds(world.run_for(seconds=1)) == ["state.pruned silent"]


@pytest.mark.parametrize(
    ("name", "wakes"),
    [
        ("agent-replay-s.jsonl", False),
        ("hud-stdin-cache.json", False),
        ("sessions/s/hud-state.json", False),
        ("sessions/s/.hud-state.json.tmp.1f0c", False),
        ("sessions/s/ralph-state.json", True),
        ("sessions/s/subagent-tracking-state.json", True),
    ],
)
def test_a_file_that_shows_only_life_wakes_nothing(project, name, wakes):
    folder, wakeups = str(project.state), Wakeups()
    _Handler(folder, "key", wakeups).dispatch(FileModifiedEvent(f"{folder}/{name}"))
    assert bool(wakeups.take_changed(0)) == wakes
