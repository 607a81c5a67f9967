"""The daemon follows an upgrade that works, and goes on watching and notifying after any other."""

import shutil
import signal
import socket
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from freezegun import freeze_time

from omcd import PACKAGE, __version__
from omcd.base.errors import Failure
from omcd.daemon import following
from omcd.daemon.wakeups import Wakeup
from tests.support.commands import OMCD, audit_log, eventually, kinds, omcd, omcd_process, sweep
from tests.support.endpoint import notification_service
from tests.support.isolation import require
from tests.support.records import call, costing, prompt, reply, result
from tests.support.time_travel import travelling_daemon
from tests.support.world import B, snapshot, waiting, write, write_settings

pytestmark = pytest.mark.slow

QUICK = {"reload_interval": "50ms", "sweep_interval": "100ms"}
COUNT_TRIALS = """
import atexit, os, sys
if "--check" in sys.orig_argv:
    atexit.register(lambda: open(os.path.expanduser("~/trials"), "a").write("x"))
"""


@pytest.fixture
def package(home, monkeypatch):
    """A copy of omcd, which the daemon runs in place of this one."""
    monkeypatch.setenv("PYTHONPATH", str(home / "packages"))
    copy = Path(shutil.copytree(PACKAGE, home / "packages" / "omcd"))
    plant(copy, COUNT_TRIALS)
    return copy


def plant(package, code):
    """Have each Python that starts from now on run this code first."""
    write(package.with_name("sitecustomize.py"), code)


def trials():
    path = Path.home() / "trials"
    return len(path.read_text()) if path.exists() else 0


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def upgrade(package):
    edit(package / "__init__.py", __version__, "99.0.0")


def service_check():
    checks = omcd("doctor", "--json").records
    return next(each["detail"] for each in checks if each["name"] == "service")


def titles(endpoint):
    return [message["title"] for message in endpoint.received]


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
    assert "another version" in service_check()  # It is not this command's package.
    assert daemon.stop() == 0


def test_a_signal_that_comes_while_the_new_daemon_starts_waits_for_it(package, start_daemon):
    daemon = start_daemon(**QUICK)
    plant(package, f"import os\nif os.getpid() == {daemon.process.pid}: os.kill(os.getpid(), 1)")
    upgrade(package)
    daemon.wait_for("daemon.started", version="99.0.0")
    assert daemon.wait_for("settings.reloaded")


def test_the_new_daemon_still_reports_to_systemd(package, start_daemon, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")  # A socket's path must be short, so it is relative.
        manager.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", "notify")
        start_daemon(reload_interval="50ms")
        upgrade(package)
        while not manager.recv(100).startswith(b"RELOADING=1"):
            pass
        assert manager.recv(100) == b"READY=1"


def test_the_handover_waits_for_a_notification_that_is_under_way(
    project, package, endpoint, start_daemon
):
    endpoint.may_answer.clear()
    project.deadlock()
    daemon = start_daemon(project, notify_urls=f"{endpoint.url}?rto=600", **QUICK)
    eventually(lambda: endpoint.received, "the message")
    upgrade(package)
    eventually(trials, "the trial")
    daemon.wait_for_sweeps(10)
    assert daemon.events("daemon.stopped") == []
    endpoint.may_answer.set()
    daemon.wait_for("daemon.started", version="99.0.0")
    daemon.wait_for_sweeps(3)
    assert len(endpoint.received) == 1


def test_a_daemon_that_is_told_to_stop_does_not_start_again():
    with freeze_time("2026-03-01") as clock, travelling_daemon(clock) as world:
        world.daemon._upgrade.end_trial(None)
        assert world.daemon.is_handing_over
        world.daemon.wakeups.request(Wakeup.STOP)
        assert not world.daemon.is_handing_over


def test_a_broken_upgrade_is_tried_once_and_notified_once_and_the_phone_still_works(
    project, package, endpoint, start_daemon
):
    daemon = start_daemon(project, notify_urls=endpoint.url, **QUICK)
    broken = package / "base" / "__init__.py"
    broken.write_text("import a_missing_library\n")
    assert "a_missing_library" in daemon.wait_for("upgrade.failed")["message"]
    eventually(lambda: endpoint.received, "the news of the upgrade")
    project.deadlock()
    eventually(lambda: len(endpoint.received) == 2, "the deadlock")
    eventually(lambda: "cannot follow its upgrade" in service_check())
    daemon.wait_for_sweeps(20)
    daemon.wait_for_children()
    assert trials() == 1

    broken.write_text("import another_missing_library\n")
    eventually(lambda: "another_missing_library" in service_check())
    upgrade(package)
    broken.write_text("")
    daemon.wait_for("daemon.started", version="99.0.0")
    assert len(daemon.events("upgrade.failed")) == 1
    assert [title.endswith("cannot follow its upgrade") for title in titles(endpoint)] == [
        True,
        False,
    ]


@pytest.fixture
def changed_upgrade(home, monkeypatch):
    """An `Upgrade` whose one file has changed, at the start of its trial."""
    monkeypatch.setattr(following, "PACKAGE", str(home / "package"))
    state = following.Upgrade(lambda _cause: None)
    write(home / "package" / "code.py", "new")
    state.poll(0)
    state.poll(0)
    assert state.is_trial_due
    state.begin_trial()
    return state


def test_a_broken_upgrade_is_tried_again_after_ten_minutes(changed_upgrade):
    with freeze_time("2026-03-01") as clock:
        changed_upgrade.end_trial(Failure("broken"))
        due = []
        for minutes in (9, 1):
            clock.tick(timedelta(minutes=minutes))
            changed_upgrade.poll(0)
            due.append(changed_upgrade.is_trial_due)
    assert due == [False, True]


@pytest.mark.parametrize("is_during_trial", [True, False])
def test_a_trial_does_not_vouch_for_files_that_changed_since(
    home, changed_upgrade, is_during_trial
):
    if is_during_trial:
        write(home / "package" / "code.py", "newer")
        changed_upgrade.end_trial(None)
    else:
        changed_upgrade.end_trial(None)
        write(home / "package" / "code.py", "newer")
        changed_upgrade.poll(0)
    assert not changed_upgrade.has_passed_trial


@pytest.mark.parametrize(
    ("file", "anchor"),
    [
        ("daemon/loop.py", "    def start(self) -> None:\n"),
        ("sweep/sweeper.py", "    def _work(self) -> None:\n"),
    ],
    ids=["at the start", "in a pass"],
)
def test_an_upgrade_that_imports_but_cannot_work_does_not_take_over(
    project, package, start_daemon, file, anchor
):
    daemon = start_daemon(project, **QUICK)
    edit(package / file, anchor, f"{anchor}        raise ValueError('planted')\n")
    assert "planted" in daemon.wait_for("upgrade.failed")["message"]
    project.deadlock()
    assert daemon.wait_for("deadlock.detected")


def test_an_upgrade_that_has_lost_apprise_does_not_take_over(package, endpoint, start_daemon):
    daemon = start_daemon(notify_urls=endpoint.url, **QUICK)
    plant(package, "import sys\nsys.modules['apprise'] = None")
    upgrade(package)
    assert "Apprise" in daemon.wait_for("upgrade.failed")["message"]


def test_an_upgrade_waits_for_a_settings_file_that_is_away(home, package, start_daemon):
    settings = write_settings('exclude = ["~/private"]')
    daemon = start_daemon(**QUICK)
    settings.rename(home / "away")
    upgrade(package)
    assert "cannot read settings" in daemon.wait_for("upgrade.failed")["message"]
    (home / "away").rename(settings)
    assert daemon.wait_for("daemon.started", version="99.0.0")


def test_the_trial_changes_nothing_and_notifies_nobody(project, home, endpoint, monkeypatch):
    project.transcript()
    sweep(project)
    project.agent("ghost", 99, B)
    project.deadlock()
    write_settings(f'notify_urls = ["{endpoint.url}"]\nmetrics_file = "~/omcd.prom"')
    (home / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(home / "tmp"))
    before = snapshot(home)
    assert omcd_process("run", "--check", project) == (0, "The daemon could start.\n", "")
    assert (snapshot(home), endpoint.received) == (before, [])


# Once ~/deleted exists, Python and everything installed in it behave as if they had been deleted.
DELETE_PYTHON = """
import os, sys, certifi, omcd
home = os.path.expanduser("~")
certifi.where = lambda: f"{home}/installed/certificate.pem"
installed = (sys.prefix, sys.base_prefix, omcd.PACKAGE)

def refuse(event, arguments):
    if event in ("open", "subprocess.Popen", "import"):
        path = str(arguments[event == "import"])
        if path.startswith(installed) and os.path.exists(f"{home}/deleted"):
            if event != "subprocess.Popen":
                with open(f"{home}/missed", "a") as file:
                    print(path, file=file)
            raise FileNotFoundError(2, "No such file or directory", path)

sys.addaudithook(refuse)
"""


def self_signed(folder):
    require(shutil.which("openssl"), "needs openssl")
    folder.mkdir()
    files = folder / "certificate.pem", folder / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(
        [*request, *names, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
    )
    return files


def test_once_python_is_deleted_the_daemon_still_sweeps_notifies_and_beats(
    project, home, package, monkeypatch, request
):
    """Homebrew deletes the old Python's folder. The daemon has had nothing to do before that."""
    certificate, key = self_signed(home / "installed")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    plant(package, DELETE_PYTHON)
    with notification_service(certificate, key) as endpoint:
        address = f"localhost:{endpoint.server_port}"
        settings = f"""
            notify_urls = ["jsons://me:secret@{address}/hook"]
            notify_details = true
            notify_gather_time = "0s"
            heartbeat_interval = "1ms"
            sweep_interval = "100ms"
            reload_interval = "50ms"
        """
        write_settings(settings)
        # Without --json it prints through rich, as it does under launchd.
        daemon = subprocess.Popen([*OMCD, "run", project], stdout=subprocess.DEVNULL)
        request.addfinalizer(daemon.kill)
        eventually(lambda: "daemon.started" in kinds(audit_log()))
        write(home / "missed", "")
        write(home / "deleted", "")
        shutil.rmtree(home / "installed")
        upgrade(package)
        eventually(lambda: endpoint.received, "the news of the upgrade")

        project.agent("ghost", 99, B)
        checked = [call("1", command="pytest | tail"), result("1"), costing(1), reply("Shall I?")]
        project.transcript([prompt("Ship 海象 ✅"), *checked, call("2", command="make deploy")], 9)
        project.register(name="海象", **waiting(9))
        write_settings(f'{settings}heartbeat_url = "https://{address}/ping"')
        eventually(lambda: "海象 waits for you" in titles(endpoint), lambda: audit_log()[-3:])
        eventually(lambda: endpoint.beats and "agent.closed timeout" in kinds(audit_log()))
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait() == 0
    assert "Last: make deploy" in endpoint.received[-1]["message"]
    assert (home / "missed").read_text() == ""
    assert "sweep.failed" not in kinds(audit_log())
