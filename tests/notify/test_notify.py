import json
import re
import socket
from datetime import UTC, datetime, timedelta

from freezegun import freeze_time

from omcd.host import children
from omcd.store.database import open_database
from omcd.store.outbox import Outbox
from tests.support.commands import audit_log, eventually, kinds, omcd, omcd_process, sweep
from tests.support.records import call, prompt
from tests.support.world import DAY, KEY, B, ago, data_folder, snapshot, write


def wait_for_deliveries(daemon):
    daemon.wait_for_sweeps(3)
    daemon.wait_for_children()


def test_nineteen_old_ghosts_and_one_live_deadlock_give_one_notification(
    project, endpoint, start_daemon
):
    url, received = endpoint.url, endpoint.received
    for number in range(19):
        project.agent(f"ghost-{number}", 6 * DAY, f"session-{number}")
    project.mode("ralph", 6 * DAY, B, prompt=KEY)
    project.deadlock()
    status = omcd("status", project).out
    assert status.startswith("Needs you\n  deadlock.detected")
    assert ("19 ghost agents" in status, "ghost-1" in status) == (True, False)
    for _restart in range(2):
        daemon = start_daemon(project, notify_urls=url, sweep_interval="100ms")
        wait_for_deliveries(daemon)
        daemon.stop()
    [message] = received
    assert message["title"] == "api has a deadlocked team"
    assert "Next: omc team api update-task" in message["message"]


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
    eventually(lambda: "notify.failed not_delivered" in kinds(audit_log()), "notify.failed")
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


def test_a_message_names_the_session_and_its_pane_and_nothing_that_was_typed_or_run(
    project, endpoint, start_daemon
):
    at_a_prompt(project)
    wait_for_deliveries(start_daemon(notify_urls=endpoint.url, sweep_interval="100ms"))
    [message] = endpoint.received
    assert message["title"] == "db-choice waits for you"
    parts = ("permission to use Bash", f"{project.path} (next)", "Pane: work:@0.%7", "attach -t %7")
    assert [part for part in parts if part not in message["message"]] == []
    kept = b"".join(content for content, _ in snapshot(data_folder()).values())
    assert not re.search(b"walrus|make deploy", kept + json.dumps(message).encode())
    assert "> make deploy" in omcd("status").out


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
    assert ("notify.failed" in omcd("status").out, doctors_verdict()) == (True, ["fail"])
    assert kinds(audit_log()).count("notify.failed not_delivered") == 1
    endpoint.is_up = True
    start_daemon()
    eventually(lambda: "notify.failed" not in omcd("status").out, "the failure to clear")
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
            due = Outbox(database).next_due([endpoint.url])
            waits.append((due - datetime.now(UTC) - timedelta(minutes=1)).total_seconds())
            clock.move_to(due)
    assert waits == [30, 60, 120, 240, 240]


def test_a_message_is_withdrawn_if_its_trouble_ends_first(project, endpoint, start_daemon):
    endpoint.is_up = False
    at_a_prompt(project)
    daemon = start_daemon(notify_urls=endpoint.url, notify_retry_delay="1h")
    eventually(lambda: endpoint.refused, "the first try")
    project.register(status="idle")
    daemon.wait_for("incident.cleared", incident="session.waiting")
    with open_database(read_only=True) as database:
        eventually(lambda: Outbox(database).next_due([endpoint.url]) is None, "an empty outbox")


def test_notify_test_says_which_endpoint_took_the_message(endpoint, monkeypatch):
    assert "notify_urls = " in omcd("notify", "test").refusal
    monkeypatch.setenv("OMCD_NOTIFY_URLS", json.dumps([endpoint.url, "nonsense://hunter2"]))
    outcome = omcd_process("notify", "test")
    assert (outcome.code, len(endpoint.received), "hunter2" in str(outcome)) == (1, 1, False)
    assert outcome.out.splitlines() == [
        "entry 1 of notify_urls: delivered",
        "entry 2 of notify_urls: failed: Apprise does not understand it",
    ]
