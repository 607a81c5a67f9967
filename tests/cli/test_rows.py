"""One session is one row and one count, on every screen and on the phone."""

from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.notify.messages import compose
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from omcd.store.short_status import daemons_short_status
from tests.support.commands import eventually, omcd, sweep
from tests.support.records import call, failure, overload, prompt, reply
from tests.support.world import GONE_PID, A, B, ago, jsonl, write


def message():
    sweep()
    sweep()
    now = datetime.now(UTC)
    with open_database() as database:
        unsent = Outbox(database, load_settings()).unsent("json://phone", now)
    return compose(unsent.values(), now, with_details=False)


def paused_loop(project, child):
    omcd("hook", "install")
    project.register(pid=child.pid, name="lint")
    project.transcript([each for _ in range(14) for each in failure("1 error", command="lint")])


def unreadable(project, child):
    project.register(pid=child.pid)
    project.mode("ralph", 1)
    write(project.transcripts / f"{A}.jsonl", jsonl([prompt("Go")] * 2).encode("utf-16"), 1)


def at_work_beside_a_deadlock(project, child):
    project.register(pid=child.pid)
    project.mode("ralph", 1, B)
    project.deadlock()


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        (paused_loop, "1 needs you · 0 working"),
        (unreadable, "1 working · 1 unseen"),
        (at_work_beside_a_deadlock, "1 needs you · 1 working"),
    ],
)
def test_the_daemon_counts_as_status_does(
    project, child, start_daemon, monkeypatch, scene, expected
):
    monkeypatch.setenv("OMCD_PAUSE_ON", "repeating")
    scene(project, child)
    assert omcd("status", "--short").out == f"no daemon · {expected}\n"
    start_daemon(sweep_interval="100ms").wait_for_sweeps()
    assert str(eventually(daemons_short_status)) == expected


def test_a_paused_loop_is_one_row_and_one_line(project, child, monkeypatch):
    monkeypatch.setenv("OMCD_PAUSE_ON", "repeating")
    paused_loop(project, child)
    sweep()
    with freeze_time(ago(-2)):
        title, text, _ = message()
    story = text.splitlines()[0]
    assert title == "lint has run away, and is being paused"
    assert ("nothing new" in story, "pause" in story) == (True, True)
    assert omcd("status").out.count("lint ") == 1
    assert 'omcd_sessions{state="needs_you"} 1.0' in omcd("metrics").out


def test_each_of_many_sessions_keeps_its_reason(project):
    login = reply("API Error", isApiErrorMessage=True, error="authentication_failed")
    for number, error in enumerate([login, overload(), overload(), overload()]):
        project.transcript([prompt("Go", entrypoint="cli"), error], 3, f"s{number}")
        project.register(f"s{number}", GONE_PID + number, name=f"job{number}")
    project.transcript([prompt("Go"), call("1")], 3, "s0")
    first, *others = message().text.splitlines()
    assert (first.startswith("job0 in api (main): crashed in Bash"), len(others)) == (True, 3)


def test_a_mode_that_names_no_session_is_shown_with_the_one_that_may_be_using_it(project):
    project.register()
    project.mode("autopilot", 1, session=None)
    rows = [row for row in omcd("status", "--json").records if "modes" in row]
    assert [(row["session_id"], row["modes"]) for row in rows] == [(A, ["autopilot"])]
