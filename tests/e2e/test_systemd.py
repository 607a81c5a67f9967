"""A real `systemd --user`, in namespaces of its own."""

import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import OMCD, audit_log, eventually, kinds, omcd_process
from tests.support.isolation import is_inside, require, unprivileged
from tests.support.world import REPOSITORY, Project, write

pytestmark = pytest.mark.isolated

SYSTEMD = Path("/lib/systemd/systemd")
# Only the waits differ from the shipped unit.
SHORTER_WAITS = "[Service]\nWatchdogSec=6\nRestartSec=200ms\nTimeoutAbortSec=2\n"


@pytest.fixture(autouse=True)
def systemd_is_there():
    require(SYSTEMD.exists(), "needs systemd")


def start_manager(home, monkeypatch):
    """Give systemd stand-ins for /run and the cgroup tree, and return a `systemctl`."""
    assert is_inside()
    for folder in ("/run", "/sys/fs/cgroup"):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)
    Path("/run/systemd/system").mkdir(parents=True)
    for group in ("", "init.scope", "app.slice", "app.slice/omcd.service"):
        Path("/sys/fs/cgroup/systemd", group).mkdir(exist_ok=True)
        Path("/sys/fs/cgroup/systemd", group, "cgroup.procs").symlink_to("/dev/null")
    units = home / ".config" / "systemd" / "user"
    for target in ("default", "basic", "shutdown"):
        write(units / f"{target}.target", "[Unit]\n")
    write(units / "omcd.service.d" / "waits.conf", SHORTER_WAITS)
    monkeypatch.setenv("SYSTEMD_UNIT_PATH", str(units))
    # A socket's path must be short.
    Path("/run/user").mkdir(mode=0o700)
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user")
    manager = subprocess.Popen([*unprivileged(), SYSTEMD, "--user", "--log-target=console"])
    eventually(Path("/run/user/systemd/private").exists, "systemd's socket")
    as_user = ["nsenter", "--user", "--preserve-credentials", f"--target={manager.pid}"]

    def systemctl(*arguments):
        return subprocess.check_output(
            [*as_user, "systemctl", "--user", *arguments], text=True
        ).strip()

    return systemctl, as_user, units


def main_pid(systemctl):
    is_running = systemctl("show", "--value", "--property=SubState", "omcd") == "running"
    return int(systemctl("show", "--value", "--property=MainPID", "omcd")) if is_running else 0


def test_the_shipped_unit_starts_reloads_and_is_restarted_after_sigkill_and_sigstop(
    project, home, monkeypatch
):
    systemctl, _, units = start_manager(home, monkeypatch)
    write(home / ".local" / "bin" / "omcd", f'#!/bin/sh\nexec {shlex.join(OMCD)} "$@"\n').chmod(
        0o755
    )
    shutil.copy(REPOSITORY / "systemd" / "omcd.service", units)
    project.transcript()
    project.agent("ghost", 99, session=None)
    systemctl("daemon-reload")
    systemctl("start", "omcd")
    eventually(lambda: "agent.closed timeout" in kinds(audit_log()), "the ghost to be closed")
    systemctl("reload", "omcd")
    eventually(lambda: "settings.reloaded" in kinds(audit_log()), "the reload")
    for number in (signal.SIGKILL, signal.SIGSTOP):
        pid = eventually(lambda: main_pid(systemctl))
        os.kill(pid, number)
        eventually(lambda pid=pid: main_pid(systemctl) not in (0, pid), "the restart")
    systemctl("stop", "omcd")
    assert (kinds(audit_log()).count("daemon.started"), kinds(audit_log())[-1]) == (
        3,
        "daemon.stopped",
    )


def test_service_install_and_uninstall_with_awkward_paths(home, monkeypatch):
    systemctl, as_user, units = start_manager(home, monkeypatch)
    folder = home / 'my "100%" & $more'
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder))
    project = Project(home / "api")
    project.transcript()
    project.agent("ghost", 99, session=None)
    config = write(folder / "omcd.toml", "")
    assert omcd_process("service", "install", "--config", config, prefix=as_user).code == 0
    eventually(lambda: "agent.closed timeout" in kinds(audit_log()), "the ghost to be closed")
    assert systemctl("is-enabled", "omcd") == "enabled"
    assert omcd_process("service", "uninstall", prefix=as_user).code == 0
    assert (list(units.rglob("omcd.service")), kinds(audit_log())[-1]) == ([], "daemon.stopped")
