import json
import re
import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.host import children
from omcd.notify.messages import MAX_LENGTH
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from tests.support.commands import audit_log, eventually, kinds, omcd, omcd_process, sweep
from tests.support.records import call, costing, overload, prompt, reply, result, success, tick
from tests.support.world import DAY, KEY, A, B, ago, data_folder, snapshot, write


def wait_for_deliveries(daemon):
    def is_delivering():
        with open_database(read_only=True) as database:
            return database.execute("SELECT 1 FROM retries").fetchone()

    daemon.wait_for_sweeps(3)
    daemon.wait_for_children()
    eventually(lambda: not is_delivering(), "the deliveries")


@pytest.mark.slow
def test_nineteen_old_ghosts_and_one_live_deadlock_give_one_notification(
    project, endpoint, start_daemon
):
    url, received = endpoint.url, endpoint.received
    for number in range(19):
        project.agent(f"ghost-{number}", 6 * DAY, f"session-{number}")
    project.mode("ralph", 6 * DAY, B, prompt=KEY)
    project.deadlock()
    status = omcd("status", project).out
    assert "Needs you\n  ~/api\n    team " in status
    assert ("19 stale agent records" in status, "ghost-1" in status) == (True, False)
    for _restart in range(2):
        daemon = start_daemon(project, notify_urls=url, sweep_interval="100ms")
        wait_for_deliveries(daemon)
        daemon.stop()
    [message] = received
    assert message["title"] == "api has a deadlocked team"
    assert "wait on each other" in message["message"]


def test_a_dry_run_notifies_nobody(project, endpoint, start_daemon):
    project.deadlock()
    daemon = start_daemon(project, "--dry-run", notify_urls=endpoint.url, sweep_interval="100ms")
    wait_for_deliveries(daemon)
    assert (len(daemon.events("deadlock.detected")), endpoint.received) == (1, [])


def test_a_dead_endpoint_delays_nothing_and_its_url_reaches_no_log(project, endpoint, start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [f"json://127.0.0.1:{silent.getsockname()[1]}/hunter2?rto=600", endpoint.url]
        project.deadlock()
        daemon = start_daemon(project, notify_urls=json.dumps(urls), notify_time_limit="10m")
        with silent.accept()[0]:
            project.agent("ghost", 99)
            daemon.wait_for("agent.closed")
            eventually(lambda: endpoint.received, "the other endpoint's message")
            at_a_prompt(project)
            eventually(lambda: len(endpoint.received) == 2, "a later message")
    eventually(lambda: "notify.failed not_delivered" in kinds(audit_log()), "notify.failed")
    assert len(endpoint.received) == 2
    assert not any(b"hunter2" in content for content, _ in snapshot(data_folder()).values())


def test_a_change_that_could_not_be_made_is_notified(project, endpoint, start_daemon):
    write(project.state / "ralph-state.json", '{"active": true, "n": 1e999}', 99)
    wait_for_deliveries(start_daemon(project, notify_urls=endpoint.url, sweep_interval="100ms"))
    [message] = endpoint.received
    assert "could not expire it" in message["message"]


def at_a_prompt(project, minutes=9):
    since = int(ago(minutes).timestamp() * 1000)
    waiting = {"status": "waiting", "waitingFor": "permission prompt", "statusUpdatedAt": since}
    project.register(name="db-choice", tmux="work:@0.%7", **waiting)
    records = [prompt("Ship the walrus"), call("1", command="make deploy")]
    project.transcript([record | {"gitBranch": "next"} for record in records], minutes)


def test_a_message_names_the_session_once_and_its_pane_and_nothing_that_was_typed_or_run(
    project, endpoint, start_daemon
):
    at_a_prompt(project)
    wait_for_deliveries(start_daemon(notify_urls=endpoint.url, sweep_interval="100ms"))
    [message] = endpoint.received
    assert message["title"] == "db-choice waits for you"
    story, place = message["message"].splitlines()
    assert re.fullmatch(
        r"Has waited 9m \d+s for permission to use Bash; answer in tmux pane %7 \(work\)", story
    )
    assert (place.startswith("api (next) on "), message["type"]) == (True, "warning")
    kept = b"".join(content for content, _ in snapshot(data_folder()).values())
    assert not re.search(b"walrus|make deploy", kept + json.dumps(message).encode())
    assert "> make deploy" in omcd("status").out


@pytest.mark.slow
def test_a_failed_message_shows_and_is_sent_again_after_a_restart(
    project, endpoint, start_daemon, monkeypatch
):
    def doctors_verdict():
        return [
            c["result"] for c in omcd("doctor", "--json").records if c["name"] == "notifications"
        ]

    monkeypatch.setenv("OMCD_NOTIFY_URLS", endpoint.url)
    endpoint.is_up = False
    at_a_prompt(project)
    daemon = start_daemon(notify_retry_delay="100ms", notify_max_retry_delay="1s")
    eventually(lambda: len(endpoint.refused) >= 3, "three tries")
    daemon.stop()
    assert ("notify.failed" in omcd("status", "--json").out, doctors_verdict()) == (True, ["fail"])
    assert kinds(audit_log()).count("notify.failed not_delivered") == 1
    endpoint.is_up = True
    start_daemon()
    eventually(lambda: "notify.failed" not in omcd("status", "--json").out, "the failure to clear")
    assert (len(endpoint.received), doctors_verdict()) == (1, ["ok"])


def test_the_delay_doubles_up_to_its_limit(project, endpoint, monkeypatch):
    monkeypatch.setenv("OMCD_NOTIFY_URLS", endpoint.url)
    monkeypatch.setenv("OMCD_NOTIFY_MAX_RETRY_DELAY", "4m")
    # No Python can be started, so each try fails at once and on this clock.
    monkeypatch.setattr(children, "PYTHON", ("/nowhere/python",))
    with freeze_time("2026-03-01") as clock, open_database() as database:
        at_a_prompt(project)
        waits = []
        for _ in range(5):
            sweep()
            due = Outbox(database, load_settings()).due_at(endpoint.url, datetime.now(UTC))
            waits.append((due - datetime.now(UTC)).total_seconds())
            clock.move_to(due)
    assert waits == [30, 60, 120, 240, 240]


def test_a_dead_endpoint_does_not_delay_sigterm(project, start_daemon, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=600"
        at_a_prompt(project)
        daemon = start_daemon(notify_urls=url, notify_gather_time="0s", notify_time_limit="1h")
        with silent.accept()[0]:
            assert daemon.stop() == 0
    # The next daemon tries again after the usual delay, not after the time limit.
    with open_database() as database:
        assert Outbox(database, load_settings()).due_at(url, ago(0)) < ago(-1)
    assert "notify.failed not_delivered" not in kinds(audit_log())


def test_an_endpoint_that_never_answers_fails_at_the_time_limit(project, endpoint, start_daemon):
    endpoint.may_answer.clear()
    at_a_prompt(project)
    daemon = start_daemon(notify_urls=f"{endpoint.url}?rto=600", notify_time_limit="1s")
    assert "did not answer in time" in daemon.wait_for("notify.failed")["message"]


@pytest.mark.slow
def test_omcd_sweep_does_not_wait_for_an_endpoint_and_no_other_omcd_sends_meanwhile(
    project, endpoint, start_daemon, monkeypatch
):
    monkeypatch.setenv("OMCD_NOTIFY_URLS", f"{endpoint.url}?rto=600")
    monkeypatch.setenv("OMCD_NOTIFY_TIME_LIMIT", "1h")
    endpoint.may_answer.clear()
    at_a_prompt(project)
    assert omcd_process("sweep").code == 0
    eventually(lambda: endpoint.received, "the message")
    daemon = start_daemon(sweep_interval="100ms")
    daemon.wait_for_sweeps(3)
    endpoint.may_answer.set()
    daemon.wait_for_sweeps(10)
    assert len(endpoint.received) == 1


def test_a_daemon_that_is_killed_in_mid_try_leaves_the_next_try_for_later(
    project, start_daemon, monkeypatch
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=600"
        monkeypatch.setenv("OMCD_NOTIFY_URLS", url)
        at_a_prompt(project)
        daemon = start_daemon(notify_gather_time="0s")
        with silent.accept()[0]:
            daemon.process.kill()
    with open_database() as database:
        now = datetime.now(UTC)
        assert Outbox(database, load_settings()).due_at(url, now) > now


def test_a_message_is_withdrawn_if_its_trouble_ends_first(project, endpoint, start_daemon):
    endpoint.is_up = False
    at_a_prompt(project)
    daemon = start_daemon(notify_urls=endpoint.url, notify_retry_delay="1h")
    eventually(lambda: endpoint.refused, "the first try")
    project.register(status="idle")
    daemon.wait_for("incident.cleared", incident="session.waiting")
    with open_database(read_only=True) as database:
        outbox = Outbox(database, load_settings())
        eventually(lambda: not outbox.unsent(endpoint.url, datetime.now(UTC)), "an empty outbox")


def test_notify_test_says_which_endpoint_took_the_message(endpoint, monkeypatch):
    assert "notify_urls = " in omcd("notify", "test").refusal
    monkeypatch.setenv("OMCD_NOTIFY_URLS", json.dumps([endpoint.url, "nonsense://hunter2"]))
    outcome = omcd_process("notify", "test")
    assert (outcome.code, len(endpoint.received), "hunter2" in str(outcome)) == (1, 1, False)
    assert outcome.out.splitlines() == [
        "entry 1 of notify_urls: delivered",
        "entry 2 of notify_urls: failed: Apprise does not understand it",
    ]


@pytest.fixture
def letters(monkeypatch):
    """Sweep with no endpoint, and take what one that was then set up would be sent."""

    def take():
        sweep()
        with open_database() as database, database:
            outbox = Outbox(database, load_settings())
            found = outbox.unsent("json://phone", datetime.now(UTC))
            outbox.note_success("json://phone", found)
        return [each.event for each in found.values()]

    return take


def test_a_prompt_that_comes_back_is_sent_once_and_a_new_one_again(project, letters):
    at_a_prompt(project)
    entry = project.register(status="waiting").read_text()
    assert (letters(), letters()) == (["session.waiting"], [])
    path = project.register(status="busy")
    assert letters() == []
    path.write_text(entry)
    assert letters() == []
    project.transcript([result("1"), call("2")], 6, append=True)
    assert letters() == ["session.waiting"]


def test_muted_trouble_stays_in_status_and_is_sent_when_the_mute_ends(project, letters):
    at_a_prompt(project)
    assert "--for" in omcd("mute", "db-choice", "--for", "soon").refusal
    assert "not muted" in omcd("unmute", A).refusal
    omcd("mute", "db-choice", "--for", "2h")
    assert (letters(), "muted" in omcd("status").out) == ([], True)
    omcd("mute", "--all")
    with freeze_time(ago(-121)):
        assert (letters(), "Everything is muted" in omcd("status").out) == ([], True)
        omcd("unmute", "--all")
        assert letters() == ["session.waiting"]


def test_a_skipped_event_is_not_sent(project, letters, monkeypatch):
    monkeypatch.setenv("OMCD_NOTIFY_SKIP", "session.waiting")
    at_a_prompt(project)
    assert letters() == []


@pytest.mark.parametrize("is_lifted", [False, True])
def test_a_pause_is_told_only_while_it_stands(project, child, letters, monkeypatch, is_lifted):
    monkeypatch.setenv("OMCD_PAUSE_ON", "spend_rate")
    omcd("hook", "install")
    project.register(pid=child.pid)
    project.transcript([costing(30)])
    sweep()
    sweep()
    if is_lifted:
        omcd("unpause", A)
    with freeze_time(ago(-2)):
        assert ("session.paused" in letters()) != is_lifted


def test_details_are_sent_if_asked_for_and_mention_nobody(project, endpoint, start_daemon):
    project.register(status="waiting", name="@everyone")
    project.transcript([prompt(f"Ask <!channel> for {KEY}"), call("1", command="make deploy")], 9)
    wait_for_deliveries(
        start_daemon(notify_urls=endpoint.url, notify_details=True, sweep_interval="100ms")
    )
    text = json.dumps(endpoint.received, ensure_ascii=False)
    assert ("Task: Ask <" in text, "Last: make deploy" in text) == (True, True)
    assert not re.search(f"@everyone|<!channel|{KEY}", text)


@pytest.mark.slow
def test_a_thousand_troubles_are_one_message(project, endpoint, start_daemon):
    for team in range(1000):
        for one, other in ("12", "21"):
            task = {"id": one, "status": "pending", "owner": f"w{one}", "depends_on": [other]}
            write(project.state / f"team/t{team}/tasks/task-{one}.json", task)
    start_daemon(project, notify_urls=endpoint.url, notify_gather_time="2s")
    [message] = eventually(lambda: endpoint.received)
    assert message["title"].startswith("1,000 things")
    assert len(message["message"]) <= MAX_LENGTH
    assert message["message"].endswith("more; see omcd status")


@pytest.mark.slow
def test_the_summary_goes_once_a_day_and_holds_nothing_that_was_typed(
    project, endpoint, start_daemon
):
    at_a_prompt(project)
    omcd("mute", "--all")
    for _restart in range(2):
        daemon = start_daemon(notify_urls=endpoint.url, report_at="00:00", sweep_interval="100ms")
        eventually(lambda: endpoint.received, "the summary")
        wait_for_deliveries(daemon)
        daemon.stop()
    [message] = endpoint.received
    assert "db-choice: needs you" in message["message"]
    assert not re.search("walrus|make deploy", str(message))


@pytest.mark.isolated
def test_a_full_disk_reaches_the_phone_and_stops_the_heartbeat(project, endpoint, start_daemon):
    data_folder().mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", data_folder()], check=True)
    beating = {"heartbeat_url": endpoint.url.replace("json", "http"), "heartbeat_interval": "1s"}
    daemon = start_daemon(notify_urls=endpoint.url, grace="3s", sweep_interval="200ms", **beating)
    eventually(lambda: endpoint.beats, "a heartbeat")
    assert endpoint.received == []
    with suppress(OSError):
        (data_folder() / "ballast").write_bytes(bytes(5 << 20))
    at_a_prompt(project)
    [message] = eventually(lambda: endpoint.received, "the alarm")
    assert (message["title"].endswith("cannot sweep"), message["type"]) == (True, "failure")
    beats = endpoint.beats
    daemon.wait_for_sweeps(10)
    assert (endpoint.beats, len(endpoint.received)) == (beats, 1)
    assert omcd("status").out.startswith("The daemon cannot sweep")
    assert "omcd_daemon_healthy 0" in omcd("metrics").out
    (data_folder() / "ballast").unlink()
    eventually(lambda: endpoint.beats > beats and len(endpoint.received) == 2, "the recovery")


@pytest.mark.parametrize("is_seen_between", [True, False])
@pytest.mark.parametrize(
    ("status", "trouble", "between", "is_sent"),
    [
        ("busy", lambda: call("hang"), lambda: [result("hang")], True),
        ("idle", overload, lambda: [*tick(), *success()], True),
        ("idle", overload, lambda: [*tick(), reply("Still red.")], True),
        ("idle", overload, tick, False),
    ],
)
def test_trouble_that_comes_again_is_sent_again_only_after_real_work(
    project, status, trouble, between, is_sent, is_seen_between
):
    def deliver():
        sweep(project)
        with open_database() as database, database:
            outbox = Outbox(database, load_settings())
            letters = outbox.unsent("json://phone", datetime.now(UTC))
            outbox.note_success("json://phone", letters)
        return len(letters)

    with freeze_time(datetime.now(UTC)) as clock:
        project.register(status=status)
        project.transcript([prompt("Go"), trouble()], 31)
        assert deliver() == 1
        project.transcript(between(), append=True)
        if is_seen_between:
            assert deliver() == 0
        project.transcript([trouble()], append=True)
        clock.tick(31 * 60)
        assert (deliver(), deliver()) == (is_sent, 0)
