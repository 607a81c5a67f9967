import os
import sys

import pytest

from omcd.host.processes import is_foreign, probe, start_differs, start_identity
from tests.support.world import GONE_PID


def test_a_process_runs_until_it_is_a_zombie(child):
    assert probe(child.pid, start_identity(child.pid)) == "running"
    child.kill()
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert probe(child.pid) == "gone"


@pytest.mark.parametrize(
    ("start", "expected"), [(None, "running"), ("?", "running"), ("1", "gone")]
)
def test_only_a_start_time_that_provably_differs_counts(child, start, expected):
    assert probe(child.pid, start) == expected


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
    assert start_differs(start, 1772366400.4) is expected


@pytest.mark.parametrize(
    ("domain", "expected"),
    [(None, False), (sys.platform, False), ("win32", True), ("linux:other:pid:[1]", True)],
)
def test_pid_domains(domain, expected):
    assert is_foreign(domain) is expected
