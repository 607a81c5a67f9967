"""Each threshold of the session rules, crossed by the real daemon on a travelling clock."""

import pytest
from freezegun import freeze_time

from omcd.store.database import open_database
from tests.support.commands import eventually, kinds, omcd
from tests.support.records import REQUEST, WILL_GO_ON, api_error, call, prompt, reply, result
from tests.support.time_travel import travelling_daemon
from tests.support.world import A, ago, stamp, write

pytestmark = pytest.mark.slow


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", "7m")
    monkeypatch.setenv("OMCD_WRITE_DEBOUNCE", "1d")
    with freeze_time("2026-03-01 09:00:00") as frozen:
        yield frozen


def usage_limit():
    limit = {"apiError": "usage_limit_reached", "quotaLimits": {"resetsAt": ago(-60).timestamp()}}
    return [api_error() | limit, WILL_GO_ON]


TROUBLES = {
    "session.waiting permission": ("waiting", lambda: [call("1")], 5),
    "session.halted rate_limit": ("idle", lambda: [api_error()], 1),
    "session.halted usage_limit": ("idle", usage_limit, 65),
    "session.stuck tool": ("busy", lambda: [call("1")], 30),
    "session.stuck no_reply": ("busy", lambda: [prompt("A skill", isMeta=True)], 10),
    "session.stuck retrying": (
        "busy",
        lambda: [prompt("A skill", isMeta=True), REQUEST, REQUEST],
        30,
    ),
}


def alarms(events):
    return kinds(event for event in events if event["level"] != "info")


@pytest.mark.parametrize("trouble", TROUBLES)
def test_it_is_reported_once_on_time_and_clears(clock, project, trouble):
    status, last_records, minutes = TROUBLES[trouble]
    project.register(status=status)
    project.transcript(last_records())
    with travelling_daemon(clock, project) as world:
        assert alarms(world.run_for(minutes=minutes)) == []
        assert alarms(world.run_for(seconds=1)) == [trouble]
        assert world.run_for(hours=26) == []
        project.register(status="idle")
        project.transcript([result("1"), reply("Done.")], append=True)
        assert kinds(world.run_for(minutes=7)) == [f"incident.cleared {trouble.split()[1]}"]


@pytest.mark.parametrize("trouble", [name for name in TROUBLES if "rate" not in name])
def test_a_suspend_raises_no_false_alarm(clock, project, trouble):
    status, last_records, minutes = TROUBLES[trouble]
    project.register(status=status)
    project.transcript(last_records())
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


def test_a_long_turns_end_is_told_once_for_each_prompt(clock, project, endpoint, monkeypatch):
    monkeypatch.setenv("OMCD_NOTIFY_URLS", endpoint.url)
    project.register(status="idle")
    project.transcript([prompt("Go", timestamp=stamp(11)), reply("Done.")])
    with travelling_daemon(clock, project) as world:
        assert world.run_for(minutes=5) == []
        assert kinds(world.run_for(seconds=1)) == ["session.finished reply"]
        eventually(lambda: endpoint.received, "the message")
        project.transcript([prompt("<task-notification>"), reply("Noted.")], append=True)
        assert world.run_for(minutes=30) == []
        project.transcript([prompt("More", timestamp=stamp(11)), reply("Shall I?")], append=True)
        assert kinds(world.run_for(minutes=14)) == [
            "session.finished question",
            "incident.cleared reply",
        ]


def test_a_mode_that_is_left_on_is_one_row_and_one_message(clock, project, endpoint, monkeypatch):
    def rows():
        return kinds(
            row for row in omcd("status", "--json").records if row["section"] == "attention"
        )

    monkeypatch.setenv("OMCD_NOTIFY_URLS", endpoint.url)
    project.register(status="idle")
    project.mode("ralph", 0)
    project.transcript([prompt("Go", timestamp=stamp(40)), reply("Two of nine are done.")])
    with travelling_daemon(clock, project) as world:
        assert (kinds(world.run_for(minutes=59)), rows()) == (["session.unfinished mode"],) * 2
        assert (kinds(world.run_for(minutes=20)), rows()) == (["mode.stale idle"],) * 2
        eventually(lambda: endpoint.received, "the message")
        with open_database() as database:
            assert database.execute("SELECT count(notification) FROM incidents").fetchall() == [
                (1,)
            ]
    assert {message["title"] for message in endpoint.received} == {
        "api aaaaaaaa has stopped unfinished"
    }


def test_a_crash_outlasts_its_registry_entry_and_keeps_its_name(clock, project, child):
    entry = project.register(pid=child.pid, name="orders")
    project.transcript([call("1")])
    with travelling_daemon(clock, project) as world:
        world.run_for(minutes=1)
        child.kill()
        child.wait()
        entry.unlink()
        assert [(e["reason"], e["name"]) for e in world.run_for(hours=2)] == [("died", "orders")]
