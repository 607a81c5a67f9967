"""A person who reads only the message knows whether to get up."""

from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.model.memory import Notification
from omcd.notify.delivery import service_at, silenced
from omcd.notify.messages import MAX_LENGTH, compose
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from tests.support.commands import audit_log, eventually, kinds, omcd, sweep
from tests.support.night import GAVE_UP, checked, run
from tests.support.records import blocked_stop, call, costing, prompt, reply, success
from tests.support.time_travel import travelling_daemon
from tests.support.world import GONE_PID, A, B, data_folder, write

PUSHOVER = f"pover://{'u' * 30}@{'a' * 30}"
TELEGRAM = "tgram://123456789:abcdefg_hijklmnop/12345"


@pytest.mark.parametrize(
    ("url", "setting", "expected"),
    [
        ("ntfy://127.0.0.1/night", "priority", "low"),
        ("ntfys://127.0.0.1/night?priority=max&mode=private", "priority", "low"),
        ("https://ntfy.sh/night", "priority", "low"),
        ("gotifys://127.0.0.1/token?priority=high", "priority", 0),
        (PUSHOVER, "priority", -1),
        (f"{PUSHOVER}?priority=emergency&retry=60", "priority", -1),
        (TELEGRAM, "silent", True),
        (f"{TELEGRAM}?silent=no", "silent", True),
    ],
)
def test_apprise_reads_each_silenced_url_as_silent(url, setting, expected):
    """The URLs are only parsed."""
    [usual], [silent] = service_at(url), service_at(silenced(url))
    assert getattr(silent, setting) == expected != getattr(usual, setting)
    assert silent.url_identifier == usual.url_identifier


@pytest.mark.parametrize("url", ["json://127.0.0.1/hook?x=1", "nonsense://x"])
def test_the_url_of_any_other_service_is_left_as_it_is(url):
    assert silenced(url) == url


def test_news_is_silent_and_an_alarm_goes_as_the_url_says(project, endpoint, start_daemon):
    project.transcript([prompt("Port it")], 60)
    project.transcript([*success(), reply("Ported.")], 6, append=True)
    project.register(status="idle")
    url = f"ntfy://127.0.0.1:{endpoint.server_port}/night?mode=private&priority=max"
    start_daemon(notify_urls=url)
    eventually(lambda: endpoint.received, "the news")
    project.transcript([prompt("Go"), call("1")], 8, B)
    project.register(B, GONE_PID)
    eventually(lambda: len(endpoint.received) == 2, "the crash")
    assert endpoint.priorities == ["low", "max"]


@pytest.fixture
def runaway(project, child, endpoint, monkeypatch):
    """A daemon on a frozen clock, and a session that spends fast enough for it to pause."""
    monkeypatch.setenv("OMCD_PAUSE_ON", "spend_rate")
    monkeypatch.setenv("OMCD_NOTIFY_URLS", endpoint.url)
    with freeze_time(datetime.now(UTC)) as clock:
        omcd("hook", "install")
        project.register(pid=child.pid, name="job")
        project.transcript([costing(30)])
        with travelling_daemon(clock) as daemon:
            yield daemon


def test_a_pause_is_one_message_that_goes_when_the_hook_holds(runaway, child, endpoint):
    runaway.run_for(seconds=20)
    assert endpoint.received == []
    [action] = [event["action_id"] for event in audit_log() if "action_id" in event]
    write(data_folder() / f"brake/{action}.receipts/{child.pid}/held", "")
    runaway.run_for(seconds=5)
    [message] = endpoint.received
    assert message["title"] == "job has run away, and has been paused"
    assert "it has cost $30.00 at list prices; it is held until you unpause" in message["message"]
    runaway.run_for(minutes=2)
    assert len(endpoint.received) == kinds(audit_log()).count("session.runaway spend_rate") == 1


def test_with_no_receipt_the_message_goes_after_a_minute_and_says_so(runaway, endpoint):
    runaway.run_for(seconds=58)
    assert endpoint.received == []
    runaway.run_for(seconds=5)
    [message] = endpoint.received
    assert message["title"] == "job has run away, and is being paused"
    assert "the hook has not held it yet" in message["message"]


def test_a_runaway_that_cannot_be_paused_waits_for_no_receipt(runaway, endpoint):
    write(data_folder().parents[1] / ".claude/settings.json", {})
    runaway.run_for(seconds=5)
    assert any("as spent $30.00" in message["message"] for message in endpoint.received)


@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize(("cause", "words"), [("daily", "its budget"), ("repeating", "went round")])
def test_a_pause_for_the_machines_or_a_projects_trouble_shares_its_message(
    project, child, endpoint, monkeypatch, cause, words, is_held
):
    monkeypatch.setenv("OMCD_PAUSE_ON", cause)
    monkeypatch.setenv("OMCD_NOTIFY_URLS", endpoint.url)
    monkeypatch.setenv("OMCD_NOTIFY_GATHER_TIME", "10s")
    with freeze_time(datetime.now(UTC)) as clock:
        omcd("hook", "install")
        project.register(pid=child.pid)
        project.transcript([prompt("Go"), costing(3)])
        if cause == "daily":
            monkeypatch.setenv("OMCD_DAILY_BUDGET", "2")
        else:
            project.mode("ralph", 0, iteration=30)
            rounds = [each for _ in range(20) for each in (reply("Waiting."), blocked_stop())]
            project.transcript(rounds, append=True)
        with travelling_daemon(clock) as daemon:
            daemon.run_for(seconds=30)
            if is_held:
                [action] = [event["action_id"] for event in audit_log() if "action_id" in event]
                write(data_folder() / f"brake/{action}.receipts/{child.pid}/held", "")
            daemon.run_for(seconds=5)
            assert len(endpoint.received) == is_held
            daemon.run_for(seconds=40)
    [text] = [each["message"] for each in endpoint.received]
    assert (words in text, "it is held" in text, "not held" in text) == (True, is_held, not is_held)


def test_a_crash_does_not_wait_for_another_sessions_receipt(runaway, project, endpoint):
    project.transcript([prompt("Go"), call("1")], 8, B)
    project.register(B, GONE_PID, name="other")
    runaway.run_for(seconds=30)
    assert [each["title"] for each in endpoint.received] == ["other has crashed"]


def message(*, with_details=False):
    sweep()
    now = datetime.now(UTC)
    with open_database() as database:
        unsent = Outbox(database, load_settings()).unsent("json://phone", now)
    return compose(unsent.values(), now, with_details=with_details)


def test_the_details_keep_the_end_of_a_long_reply(project):
    run(project, A, *checked("3 passed", GAVE_UP))
    text = message(with_details=True).text
    assert ("Last: Here is what" in text, "could not port the other six" in text) == (True, True)


def test_a_session_without_a_name_gives_its_project_and_branch(project):
    project.transcript([prompt("Go"), call("1")], 8)
    project.register(A, GONE_PID, name=None)
    assert message().text.splitlines()[-1].startswith("api (main) on ")


@pytest.mark.parametrize(
    ("sessions", "places", "lasts", "tasks"), [(4, 4, 4, 4), (10, 10, 10, 0), (16, 11, 0, 0)]
)
def test_several_sessions_keep_their_projects_and_details_while_they_fit(
    project, sessions, places, lasts, tasks
):
    for number in range(sessions):
        records = [prompt("Move the old rows to the new table"), call("1", command="make migrate")]
        project.transcript(records, 8, f"s{number}")
        project.register(f"s{number}", GONE_PID + number, name=f"job{number}")
    text = message(with_details=True).text
    assert (text.count("crashed in Bash"), len(text) <= MAX_LENGTH) == (sessions, True)
    found = [text.count(part) for part in (" in api (main): ", "Last: make", "Task: Move")]
    assert found == [places, lasts, tasks]


@pytest.mark.parametrize("length", range(90, 104))
def test_a_message_never_outgrows_its_limit_and_counts_what_it_leaves_out(length):
    now = datetime.now(UTC)
    one = Notification(event="e", written_at=now, who="a", headline="h", story="x" * length)
    lines = compose([one] * 10, now, with_details=False).text.split("\n")
    left_out = int(lines.pop().split()[1]) if lines[-1].startswith("and ") else 0
    assert (len(lines) + left_out, bool(left_out)) == (10, 10 * (length + 4) - 1 > MAX_LENGTH)
