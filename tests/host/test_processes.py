import os
import subprocess
import sys

import psutil
import pytest

from omcd.host import platforms
from omcd.host.platforms import PLATFORM, MacOS, ProcessState
from omcd.host.processes import (
    is_foreign,
    probe,
    probe_registered,
    probe_remembered,
    start_of,
    with_descendants,
)
from tests.support.world import GONE_PID, ago


@pytest.fixture(autouse=True, params=[PLATFORM, MacOS()], ids=["this platform", "macos"])
def either_platform(request, monkeypatch):
    monkeypatch.setattr(platforms, "PLATFORM", request.param)


def test_a_process_runs_until_it_is_a_zombie(child):
    assert probe(child.pid, start_of(child.pid)) == "running"
    child.kill()
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert probe(child.pid) == "gone"


@pytest.mark.parametrize(
    ("start", "expected"), [(None, "running"), ("?", "running"), ("1", "gone")]
)
def test_only_a_start_time_that_provably_differs_counts(child, start, expected):
    other = str(int(start_of(child.pid)) + 60_000) if start == "1" else start
    assert probe(child.pid, other) == expected


@pytest.mark.parametrize("pid", [GONE_PID, 0, -1, 10**30])
def test_no_such_process(pid):
    assert probe(pid) == "gone"


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("Sun Mar  1 12:00:00 2026", False),
        ("Sun Mar  1 17:45:00 2026", False),
        ("Sun Mar  1 12:03:00 2026", True),
        ("1772366400000", False),
        ("dim. 1 mars", False),
    ],
)
def test_start_times_from_macos(start, expected):
    assert MacOS().start_differs(start, ProcessState(False, "", 1772366400.4)) is expected


@pytest.mark.parametrize(
    ("domain", "expected"),
    [(None, False), (sys.platform, False), ("win32", True), ("linux:other:pid:[1]", True)],
)
def test_pid_domains(domain, expected):
    assert is_foreign(domain) is expected


@pytest.mark.parametrize(
    ("registered", "expected"), [(0, "running"), (10, "gone"), (None, "running")]
)
def test_a_pid_is_reused_only_if_it_also_began_after_its_entry(child, registered, expected):
    other = str(int(start_of(child.pid)) + 60_000)
    at = None if registered is None else ago(registered)
    assert probe_registered(child.pid, other, at)[0] == expected


def test_a_start_time_stays_when_ntp_moves_the_boot_time(child, monkeypatch):
    start, (_, identity) = start_of(child.pid), probe_registered(child.pid, None, None)
    unshifted = psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda self: unshifted(self) + 5)
    assert (start_of(child.pid), probe_remembered(child.pid, identity)) == (start, "running")
    assert probe_remembered(child.pid, f"another boot{identity}") == "gone"


def test_a_process_that_cannot_be_inspected_costs_only_itself(child, monkeypatch):
    def connections(process):
        if process.pid == child.pid:
            raise RuntimeError("proc_pidinfo(PROC_PIDLISTFDS) 2/2 syscall failed")  # As on macOS.
        return []

    monkeypatch.setattr(psutil.Process, "net_connections", connections)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert [each.pid for each in with_descendants([child.pid, other.pid])] == [other.pid]
