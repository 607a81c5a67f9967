"""A mount whose server never answers. Any call on it would wait for ever."""

import ctypes
import os
import subprocess

import pytest

from tests.support import isolation
from tests.support.commands import kinds, omcd_process
from tests.support.world import A, B, claude_home, jsonl, write, write_settings

pytestmark = pytest.mark.isolated


@pytest.fixture
def dead_mount(home):
    if not isolation.is_inside():
        yield None
        return
    isolation.require(os.access("/dev/fuse", os.R_OK | os.W_OK), "needs /dev/fuse")
    (folder := home / "nas").mkdir()
    with open("/dev/fuse", "r+b", buffering=0) as server:
        options = f"fd={server.fileno()},rootmode=40000,user_id=0,group_id=0".encode()
        error = ctypes.CDLL(None).mount(b"nas", bytes(folder), b"fuse", 0, options)
        isolation.require(not error, "needs the right to mount FUSE")
        yield folder
    subprocess.run(["umount", "--lazy", "--no-canonicalize", folder], check=True)


@pytest.mark.parametrize("is_excluded", [False, True])
def test_it_holds_up_neither_the_daemon_nor_status_nor_stop(
    home, project, dead_mount, start_daemon, is_excluded
):
    (home / "link").symlink_to(dead_mount)
    for name, folder in (("direct", dead_mount / "work"), ("linked", home / "link" / "work")):
        write(claude_home() / "projects" / name / f"{name}.jsonl", jsonl([{"cwd": str(folder)}]))
    project.register(B, os.getppid(), cwd=str(dead_mount / "work"))
    write(project.path / ".git" / "worktrees" / "far" / "gitdir", f"{dead_mount}/far/.git\n")
    write_settings('exclude = ["~/nas", "~/link"]' if is_excluded else "")
    project.register()
    project.mode("ralph", 0)
    project.deadlock()
    daemon = start_daemon()
    daemon.wait_for("deadlock.detected")
    rows = omcd_process("status", "--json").records
    lost = [row["path"] for row in rows if row.get("event") == "evidence.lost"]
    assert lost == ([] if is_excluded else [str(dead_mount)])
    assert omcd_process("stop", A).out.startswith("stopped")
    assert daemon.stop() == 0


def test_claudes_own_folder_on_it_makes_every_session_unknown(project, dead_mount, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(dead_mount / "claude"))
    project.mode("ralph", 99)
    assert kinds(omcd_process("sweep", "--json", project).records) == ["evidence.lost mount"]
