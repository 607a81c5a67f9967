"""Each way of installing omcd gives a working command, far from this checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.claude.test_brake import answer, held
from tests.support.world import REPOSITORY, A, Project


@pytest.fixture
def clone(home):
    """The files as they are now, committed or not."""
    copy = Project(home / "a clône")
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listed, cwd=REPOSITORY, text=True).split("\0")
    for name in filter(lambda name: (REPOSITORY / name).is_file(), names):
        (copy.path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, copy.path / name, follow_symlinks=False)
    copy.git("add", "--all")
    copy.git("commit", "--quiet", "--message", "All of it")
    return copy.path


def assert_works(command):
    assert subprocess.check_output([command, "--version"], text=True).startswith("omcd ")
    assert "deadlock.detected" in subprocess.check_output([command, "demo"], text=True)
    for manager, mark in (("systemd", "Type=notify"), ("launchd", "KeepAlive")):
        arguments = ["service", "install", "--print", "--manager", manager]
        assert mark in subprocess.check_output([command, *arguments], text=True)


def test_the_launcher_sets_itself_up_quietly_even_through_a_link(clone, home, monkeypatch):
    (home / "omcd").symlink_to(clone / "daemon" / "omcd")
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    assert_works(home / "omcd")
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=clone)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_it_and_a_pause_holds_through_a_reinstall(clone, home, project, child, source):
    subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)
    pip, wanted = [home / "venv" / "bin" / "pip", "--quiet"], f"git+{clone.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [*pip, "wheel", "--no-deps", "--wheel-dir", home / "dist", clone], check=True
        )
        wanted = next((home / "dist").iterdir())
    subprocess.run(
        [*pip, "install", "--constraint", REPOSITORY / "constraints.txt", wanted], check=True
    )
    command = home / "venv" / "bin" / "omcd"
    project.register(pid=child.pid)
    for arguments in (("hook", "install"), ("pause", A)):
        subprocess.run([command, *arguments], check=True)
    hook = held(child)
    subprocess.run([*pip, "install", "--force-reinstall", "--no-deps", wanted], check=True)
    assert hook.poll() is None
    subprocess.run([command, "unpause", A], check=True)
    assert answer(hook)
    shutil.rmtree(clone)
    assert_works(command)
