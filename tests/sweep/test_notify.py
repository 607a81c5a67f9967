import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.commands import audit_log, eventually, kinds, omcd
from tests.support.world import DAY, KEY, B, data_folder, snapshot, write


@pytest.fixture
def endpoint():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"json://127.0.0.1:{server.server_port}/hook", received
        server.shutdown()


def wait_for_deliveries(daemon):
    daemon.wait_for_sweeps(3)
    daemon.wait_for_children()


def test_nineteen_old_ghosts_and_one_live_deadlock_give_one_notification(
    project, endpoint, start_daemon
):
    url, received = endpoint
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
    assert message["title"] == "omcd: deadlock.detected"
    assert "Next: omc team api update-task" in message["message"]


def test_a_dry_run_notifies_nobody(project, endpoint, start_daemon):
    project.deadlock()
    daemon = start_daemon(project, "--dry-run", notify_urls=endpoint[0], sweep_interval="100ms")
    wait_for_deliveries(daemon)
    assert (len(daemon.events("deadlock.detected")), endpoint[1]) == (1, [])


def test_a_dead_endpoint_delays_nothing_and_its_url_reaches_no_log(project, endpoint, start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [f"json://127.0.0.1:{silent.getsockname()[1]}/hunter2?rto=600", endpoint[0]]
        project.deadlock()
        daemon = start_daemon(project, notify_urls=json.dumps(urls), notify_time_limit="10m")
        with silent.accept()[0]:
            project.agent("ghost", 99)
            daemon.wait_for("agent.closed")
            eventually(lambda: endpoint[1], "the other endpoint's message")
    eventually(lambda: "notify.failed not_delivered" in kinds(audit_log()), "notify.failed")
    assert not any(b"hunter2" in content for content, _ in snapshot(data_folder()).values())


def test_a_change_that_could_not_be_made_is_notified(project, endpoint, start_daemon):
    write(project.state / "ralph-state.json", '{"active": true, "n": 1e999}', 99)
    wait_for_deliveries(start_daemon(project, notify_urls=endpoint[0], sweep_interval="100ms"))
    [message] = endpoint[1]
    assert "could not expire it" in message["message"]
