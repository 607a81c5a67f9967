"""Sessions whose transcript is here, while they run in a container or on another machine."""

import shutil
import sys

import pytest

from tests.support.codex import held, left_lock, rollout, script, turn
from tests.support.commands import kinds, omcd, sweep
from tests.support.records import call, prompt
from tests.support.world import Project

CRASHED = ["session.crashed died"]


def of_claude_code(project, minutes):
    project.register("a neighbour", cwd="/", status="idle")
    records = [prompt("Go", cwd=str(project.path)), call("1")]
    project.transcript(records, minutes)


def of_codex(project, minutes):
    rollout(project, [*turn(), script("make")], minutes)


def of_codex_with_its_lock(project, minutes):
    of_codex(project, minutes)
    left_lock()


def phases():
    rows = omcd("status", "--json").records
    return [row["phase"] for row in rows if row.get("task") == "Go"]


@pytest.fixture
def shop(home):
    return Project(home / "shop", git=False)


@pytest.mark.parametrize("write", [of_claude_code, of_codex, of_codex_with_its_lock])
class TestAnOpenTurnWhoseProcessWasNeverSeen:
    def test_has_crashed_if_its_folder_is_here(self, shop, write):
        write(shop, 6)
        assert kinds(sweep()) == CRASHED

    @pytest.mark.parametrize(
        ("minutes", "phase"), [(1, "working"), (6, "unknown"), (600, "unknown")]
    )
    def test_may_run_elsewhere_if_its_folder_is_not(self, shop, write, minutes, phase):
        write(shop, minutes)
        shutil.rmtree(shop.path)
        assert (sweep(), phases()) == ([], [phase])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a holder is found by name")
def test_a_codex_that_omcd_saw_has_crashed_though_its_folder_is_deleted(shop):
    of_codex(shop, 0)
    with held():
        sweep()
    shutil.rmtree(shop.path)
    assert kinds(sweep()) == CRASHED


def test_a_claude_code_that_registered_here_has_crashed_though_its_folder_is_deleted(shop):
    of_claude_code(shop, 6)
    shop.register(pid=2**22 + 1, status="busy")
    shutil.rmtree(shop.path)
    assert kinds(sweep()) == CRASHED
