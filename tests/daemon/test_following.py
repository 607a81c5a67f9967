"""The daemon follows its settings file and its package, and says when its heartbeat fails."""

import base64
import shutil
from pathlib import Path

import pytest

from omcd import PACKAGE, __version__
from omcd.daemon.following import SettledChange
from tests.support.commands import eventually, omcd
from tests.support.world import write, write_settings

QUICK = {"reload_interval": "50ms", "sweep_interval": "100ms"}


def check_of(name):
    return next(each for each in omcd("doctor", "--json").records if each["name"] == name)


def test_a_change_counts_only_once_two_looks_agree(home):
    change = SettledChange(lambda: [home / "file"])
    looks = [change.has_come(0)]
    for content in ("", "whole"):
        write(home / "file", content)
        looks.append(change.has_come(0))
    looks.append(change.has_come(0))
    change.accept()
    assert [*looks, change.has_come(0)] == [False, False, False, True, False]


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


@pytest.fixture
def package(home, monkeypatch):
    """A copy of omcd, which the daemon runs in place of this one."""
    monkeypatch.setenv("PYTHONPATH", str(home / "packages"))
    return Path(shutil.copytree(PACKAGE, home / "packages" / "omcd"))


def upgrade(package):
    path = package / "__init__.py"
    path.write_text(path.read_text().replace(__version__, "99.0.0"))


@pytest.mark.slow
def test_an_upgrade_is_followed_under_the_same_pid_and_loses_no_message(
    project, package, endpoint, start_daemon
):
    endpoint.is_up = False
    project.deadlock()
    daemon = start_daemon(project, notify_urls=endpoint.url, notify_retry_delay="1s", **QUICK)
    eventually(lambda: endpoint.refused, "a first try")
    upgrade(package)
    daemon.wait_for("daemon.started", version="99.0.0", pid=daemon.process.pid)
    endpoint.is_up = True
    eventually(lambda: endpoint.received, "the message")
    assert (len(endpoint.received), len(daemon.events("deadlock.detected"))) == (1, 1)
    assert "another version" in check_of("service")["detail"]  # It is not this command's package.
    assert daemon.stop() == 0


@pytest.mark.slow
def test_a_package_that_cannot_start_does_not_end_the_daemon(project, package, start_daemon):
    daemon = start_daemon(project, **QUICK)
    (package / "daemon" / "loop.py").rename(package / "away")
    daemon.wait_for("upgrade.failed")
    project.deadlock()
    daemon.wait_for("deadlock.detected")
    eventually(lambda: "cannot follow its upgrade" in check_of("service")["detail"])
    upgrade(package)
    (package / "away").rename(package / "daemon" / "loop.py")
    daemon.wait_for("daemon.started", version="99.0.0")
    assert len(daemon.events("upgrade.failed")) == 1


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
