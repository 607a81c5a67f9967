import json
import os
import re
import uuid
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.omc.locks import upstream_lock
from tests.support.commands import audit_log, eventually, kinds, omcd, sweep
from tests.support.world import GONE_PID, ago, proc_start, read, snapshot, stamp, write

ME = os.getpid()


def epoch_ms(minutes):
    return int(ago(minutes).timestamp() * 1000)


def mode_holder(pid, start):
    holder = {"version": 1, "pid": pid, "processStart": start}
    return holder | {"createdAt": stamp(999), "nonce": str(uuid.uuid4())}


def locked(project, dialect, content, minutes):
    """Put a ghost or an abandoned mode behind a lock, and return that lock."""
    if dialect == "old":
        lock = project.agent("ghost", 30, session=None).with_name("subagent-tracker.lock")
    elif dialect == "tracking":
        lock = project.agent("ghost", 30).with_suffix(".json.lock")
    elif dialect == "ultrapower":
        lock = project.mode("ralph", 90).with_suffix(".json.lock") / "lock.json"
    else:
        suffix = ".json.mutation.lock" if dialect == "mode" else ".json.emergency-journal.json"
        lock = project.mode("ralph", 90).with_suffix(suffix)
    return write(lock, content, minutes)


@pytest.mark.parametrize(
    ("dialect", "content", "minutes"),
    [
        ("old", f"{ME}:{epoch_ms(10)}", 10),
        ("old", "", 0),
        ("tracking", {"pid": ME, "timestamp": epoch_ms(10)}, 10),
        ("tracking", {"pid": GONE_PID, "timestamp": epoch_ms(0)}, 0),
        ("mode", lambda: mode_holder(ME, proc_start(ME) or "unknown"), 999),
        ("mode", "", 59),
        ("ultrapower", {"pid": ME, "timestamp": epoch_ms(10)}, 10),
        ("emergency", {}, 10),
    ],
    ids=range(8),
)
def test_a_held_lock_defers_the_action_until_it_is_released(project, dialect, content, minutes):
    lock = locked(project, dialect, content() if callable(content) else content, minutes)
    before = snapshot(project.state)
    assert kinds(sweep(project) + sweep(project)) == ["action.deferred locked"] * 2
    assert (snapshot(project.state), len(audit_log())) == (before, 1)
    lock.unlink()
    if dialect == "ultrapower":
        lock.parent.rmdir()
    assert "action_id" in sweep(project)[0]


@pytest.mark.parametrize(
    ("dialect", "content"),
    [
        ("old", f"{GONE_PID}:1"),
        ("old", "garbage"),
        ("tracking", {"pid": GONE_PID, "timestamp": 1}),
        ("tracking", ""),
        ("mode", mode_holder(GONE_PID, "1")),
        ("mode", mode_holder(ME, "1")),
        ("ultrapower", {"pid": GONE_PID, "timestamp": epoch_ms(10)}),
    ],
    ids=range(7),
)
def test_an_abandoned_lock_is_no_obstacle(project, dialect, content):
    locked(project, dialect, content, 10)
    [event] = sweep(project)
    assert "action_id" in event


def test_our_locks_are_in_upstreams_formats_and_are_released(project):
    flat, tracking, mode = (
        project.agent("a", 0, None),
        project.agent("a", 0),
        project.mode("ralph", 0),
    )
    before = snapshot(project.state)
    with upstream_lock(str(flat)), upstream_lock(str(tracking)), upstream_lock(str(mode)):
        assert re.fullmatch(rf"{ME}:\d{{13}}", flat.with_name("subagent-tracker.lock").read_text())
        assert read(tracking.with_suffix(".json.lock")).keys() == {"pid", "timestamp"}
        holder = read(mode.with_suffix(".json.mutation.lock"))
    assert (holder["version"], holder["pid"], len(holder["nonce"])) == (1, ME, 36)
    assert holder["processStart"] == (proc_start(ME) or holder["processStart"])
    assert snapshot(project.state) == before


def test_a_lock_that_was_taken_from_us_is_not_released(project):
    flat = project.agent("a", 0, session=None)
    with upstream_lock(str(flat)):
        lock = write(flat.with_name("subagent-tracker.lock"), "1:1")
    assert lock.read_text() == "1:1"


@pytest.mark.parametrize("content", ["", "{", json.dumps({"version": 1})])
def test_a_broken_mode_lock_goes_after_an_hour_and_can_come_back(project, content):
    lock = write(project.state / "ralph-state.json.mutation.lock", content, 61)
    [event] = sweep(project)
    assert (kinds([event]), lock.exists()) == (["lock.removed malformed"], False)
    omcd("undo", event["action_id"])
    assert (sweep(project), lock.read_text()) == ([], content)


def test_our_lock_on_a_tracking_file_stays_just_short_of_old_however_long_it_is_held(project):
    tracking = project.agent("a1", 0)
    lock = tracking.with_suffix(".json.lock")

    def is_nearly_old():
        return 29.5 < datetime.now(UTC).timestamp() - lock.stat().st_mtime < 30

    with freeze_time(datetime.now(UTC), ignore=[]) as clock, upstream_lock(str(tracking)):
        assert is_nearly_old()
        clock.tick(5)
        eventually(is_nearly_old, "the lock to be renewed")
