"""What launchd, FSEvents and APFS need. None of it has run on a Mac."""

import resource
import subprocess

import pytest

from omcd.daemon.wakeups import Wakeups
from omcd.daemon.watches import Watches
from omcd.host import platforms
from omcd.host.platforms import MacOS
from omcd.model.subjects import Location
from tests.support.commands import eventually, kinds, omcd, sweep
from tests.support.isolation import require
from tests.support.world import read, write, write_settings

pytestmark = pytest.mark.slow


def test_bootstrap_is_tried_again_while_the_label_is_still_taken(home, monkeypatch):
    refusal = "echo 'Bootstrap failed: 5: Input/output error' >&2; exit 5"
    script = f'#!/bin/sh\n[ -e "$HOME/free" ] && exit 0\n: > "$HOME/free"; {refusal}\n'
    write(home / "bin" / "launchctl", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("OMCD_SERVICE_START_LIMIT", "1s")
    outcome = omcd("service", "install", "--manager", "launchd")
    assert (outcome.code, "the daemon has not come up" in outcome.err) == (1, True)


def test_bad_settings_end_launchds_agent_without_a_restart(monkeypatch):
    write_settings("grace = 1")
    monkeypatch.setenv("XPC_SERVICE_NAME", "dev.omcd")
    outcome = omcd("run")
    assert (outcome.code, "grace" in outcome.err) == (0, True)


def test_the_home_folder_is_never_watched_and_a_parents_change_wakes(home, project, monkeypatch):
    monkeypatch.setattr(platforms, "PLATFORM", MacOS())
    watches = Watches(wakeups := Wakeups(), print)
    try:
        places = [Location(str(path), f"{path}/.omc") for path in (home, project.path)]
        watches.cover(places, (), limit=9)
        (home / ".omc").mkdir()
        write(project.path / "file", "")
        assert set(eventually(lambda: wakeups.take_changed(0))) == {places[1].root}
    finally:
        watches.close()


def test_the_daemon_raises_a_low_limit_of_descriptors(project, start_daemon):
    daemon = start_daemon(project, prefix=["sh", "-c", 'ulimit -S -n 256; exec "$@"', "sh"])
    require(hasattr(resource, "prlimit"), "needs prlimit")
    assert resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)[0] > 256


@pytest.mark.isolated
def test_a_folder_under_two_spellings_is_one_project(home, project):
    """A bind mount gives a folder a second real path, as letter case does on APFS."""
    (home / "API").mkdir()
    subprocess.run(["mount", "--bind", project.path, home / "API"], check=True)
    mode = project.mode("ralph", 99, session=None)
    project.register(cwd=str(home / "API"))
    project.deadlock()
    assert kinds(sweep()).count("deadlock.detected cycle") == 1
    sweep(project)
    assert read(mode)["active"]
