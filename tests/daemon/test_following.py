"""The daemon follows its settings file, and its heartbeat says only what is true."""

import base64
import json
import signal
import socket

import pytest

from omcd.daemon.following import SettledChange
from tests.support.commands import eventually, omcd
from tests.support.endpoint import notification_service
from tests.support.world import B, waiting, write, write_settings

QUICK = {"reload_interval": "50ms", "sweep_interval": "100ms"}


def check_of(name):
    return next(each for each in omcd("doctor", "--json").records if each["name"] == name)


def test_a_change_counts_only_once_two_looks_agree(home):
    change = SettledChange(lambda: [home / "file"])
    looks = [change.poll(0)]
    for content in ("", "whole"):
        write(home / "file", content)
        looks.append(change.poll(0))
    looks.append(change.poll(0))
    change.accept()
    assert [*looks, change.poll(0)] == [False, False, False, True, False]


def test_an_edit_is_followed_and_a_broken_file_is_reported_once(project, endpoint, start_daemon):
    daemon = start_daemon(project, **QUICK)
    write_settings(f'notify_urls = ["{endpoint.url}"]')
    daemon.wait_for("settings.reloaded")
    for _save in range(2):
        write_settings("grace = 5")
        daemon.wait_for("settings.rejected")
        daemon.wait_for_sweeps(3)
    project.deadlock()
    eventually(lambda: endpoint.received, "a message by the last good settings")
    assert len(daemon.events("settings.rejected")) == 1


def test_a_file_that_is_moved_aside_keeps_its_settings(project, home, start_daemon):
    project.register()
    path = write_settings(f'exclude = ["{project.path}"]')
    project.agent("ghost", 99, B)
    daemon = start_daemon(**QUICK)
    path.rename(home / "away")
    assert "cannot read settings" in daemon.wait_for("settings.rejected")["message"]
    daemon.wait_for_sweeps(3)
    assert daemon.events("agent.closed") == []
    write_settings("")
    assert daemon.wait_for("agent.closed")


def test_a_daemon_that_never_had_a_file_reloads_without_one(start_daemon):
    daemon = start_daemon()
    daemon.process.send_signal(signal.SIGHUP)
    assert daemon.wait_for("settings.reloaded")


def test_a_heartbeat_sends_its_password_and_its_failure_is_told_once(endpoint, start_daemon):
    endpoint.is_up = False
    url = f"http://me:hunter%402@127.0.0.1:{endpoint.server_port}/ping"
    daemon = start_daemon(heartbeat_url=url, heartbeat_interval="1ms", **QUICK)
    assert "HTTP 503" in daemon.wait_for("heartbeat.failed")["message"]
    eventually(lambda: endpoint.beats > 2 and check_of("heartbeat")["result"] == "fail")
    endpoint.is_up = True
    daemon.wait_for("heartbeat.recovered")
    assert endpoint.login == f"Basic {base64.b64encode(b'me:hunter@2').decode()}"
    assert (len(daemon.events("heartbeat.failed")), "hunter" in str(daemon.events())) == (1, False)


@pytest.fixture
def monitor(monkeypatch):
    with notification_service() as server:
        monkeypatch.setenv("OMCD_HEARTBEAT_URL", server.url.replace("json", "http"))
        monkeypatch.setenv("OMCD_HEARTBEAT_INTERVAL", "1ms")
        yield server


def is_beating(daemon, monitor):
    daemon.wait_for_sweeps(5)  # A beat may still be on its way.
    beats = monitor.beats
    daemon.wait_for_sweeps(10)
    return monitor.beats > beats


@pytest.mark.parametrize("recovery", ["the endpoint", "the session"])
def test_the_heartbeat_stops_while_a_notification_cannot_get_through(
    project, endpoint, monitor, start_daemon, recovery
):
    endpoint.is_up = False
    project.register(**waiting(9))
    retries = {"notify_retry_delay": "200ms", "notify_max_retry_delay": "200ms"}
    daemon = start_daemon(notify_urls=endpoint.url, **retries, **QUICK)
    daemon.wait_for("notify.failed")
    assert not is_beating(daemon, monitor)
    if recovery == "the endpoint":
        endpoint.is_up = True
    else:
        project.register(status="idle")
    eventually(lambda: is_beating(daemon, monitor), "the heartbeat")


def test_the_heartbeat_goes_on_while_one_endpoint_works(project, endpoint, monitor, start_daemon):
    project.deadlock()
    daemon = start_daemon(project, notify_urls=json.dumps(["nonsense://", endpoint.url]), **QUICK)
    daemon.wait_for("notify.failed")
    assert is_beating(daemon, monitor)


def test_there_is_no_heartbeat_if_no_endpoint_could_ever_work(monitor, start_daemon):
    start_daemon(notify_urls="nonsense://", **QUICK).wait_for_sweeps(10)
    assert monitor.beats == 0


def test_a_monitor_that_never_answers_delays_neither_sweeps_nor_sigterm(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        daemon = start_daemon(heartbeat_url=url, notify_time_limit="1h", **QUICK)
        with silent.accept()[0]:
            daemon.wait_for_sweeps(3)
            assert (daemon.stop(), daemon.events("heartbeat.failed")) == (0, [])
