"""Each way of installing omcd gives a working command, far from this checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from omcd import __version__
from tests.claude.test_brake import answer, held
from tests.e2e.programs import DELEGATE, LONG_CALL, ClaudeCode, ralph_script, require_peers
from tests.e2e.scripted_api import scripted_api
from tests.support import isolation
from tests.support.commands import eventually
from tests.support.world import REPOSITORY, A, Project, snapshot, write_settings


@pytest.fixture(autouse=True)
def no_compiling(monkeypatch):
    """pip would spend most of its time on modules that never run."""
    monkeypatch.setenv("PIP_COMPILE", "0")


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


def pip(venv, *arguments):
    subprocess.run([venv / "bin" / "pip", "--quiet", *arguments], check=True)


def installed(venv, wanted):
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip(venv, "install", "--constraint", REPOSITORY / "constraints.txt", wanted)
    return venv / "bin" / "omcd"


def test_pip_installs_it_from_git_and_a_pause_holds_through_a_reinstall(
    clone, home, project, child
):
    wanted = f"git+{clone.as_uri()}"
    command = installed(home / "venv", wanted)
    project.register(pid=child.pid)
    for arguments in (("hook", "install"), ("pause", A)):
        subprocess.run([command, *arguments], check=True)
    hook = held(child)
    pip(home / "venv", "install", "--force-reinstall", "--no-deps", wanted)
    assert hook.poll() is None
    subprocess.run([command, "unpause", A], check=True)
    assert answer(hook)
    shutil.rmtree(clone)
    assert_works(command)


def wheel_of(clone, folder):
    command = [sys.executable, "-m", "pip", "--quiet", "wheel", "--no-deps", "--wheel-dir", folder]
    subprocess.run([*command, clone], check=True)
    return next(folder.iterdir())


@pytest.fixture
def elsewhere(request, home):
    """A folder with omcd installed from a wheel, and the next release's wheel.

    It is made before the test loses the network, and found again from inside.
    """
    if isolation.is_inside():
        return Path(os.environ["INSTALLED_AT"])
    clone = request.getfixturevalue("clone")
    command = installed(home / "venv", f"{wheel_of(clone, home / 'now')}[notify]")
    version = clone / "src" / "omcd" / "__init__.py"
    version.write_text(version.read_text().replace(__version__, "99.0.0"))
    wheel_of(clone, home / "next")
    shutil.rmtree(clone)
    assert_works(command)
    request.getfixturevalue("monkeypatch").setenv("INSTALLED_AT", str(home))
    return home


SHORT = """
grace = "1s"
agent_stale_threshold = "2s"
agent_terminate_threshold = "4s"
sweep_interval = "500ms"
reload_interval = "500ms"
"""


@pytest.mark.isolated
def test_from_a_wheel_it_supervises_claude_code_through_an_edit_and_an_upgrade(
    elsewhere, project, endpoint, start_daemon
):
    def crashes_sent():
        return sum("crashed in" in each["message"].lower() for each in endpoint.received)

    require_peers()
    write_settings(SHORT)
    daemon = start_daemon(program=[elsewhere / "venv" / "bin" / "omcd"])
    with scripted_api(ralph_script([DELEGATE], [LONG_CALL])) as api:
        first, second, survivor = sessions = [ClaudeCode(project, api) for _ in range(3)]
        for each in sessions:
            eventually(each.is_in_a_long_call, "the subagent's Bash call")
            daemon.wait_for("agent.stale", session_id=each.session, reason="waiting")
        before = snapshot(project.folder(survivor.session))

        write_settings(f'{SHORT}notify_urls = ["{endpoint.url}"]')
        daemon.wait_for("settings.reloaded")
        first.process.kill()
        assert daemon.wait_for("agent.closed", session_id=first.session)["reason"] == "orphaned"
        eventually(lambda: crashes_sent() == 1, lambda: endpoint.received)

        pip(elsewhere / "venv", "install", "--no-index", *(elsewhere / "next").iterdir())
        daemon.wait_for("daemon.started", version="99.0.0", pid=daemon.process.pid)
        second.process.kill()
        assert daemon.wait_for("agent.closed", session_id=second.session)["reason"] == "orphaned"
        eventually(lambda: crashes_sent() == 2, lambda: endpoint.received)

        daemon.wait_for_sweeps()
        assert list(project.statuses(survivor.session).values()) == ["running"]
        assert snapshot(project.folder(survivor.session)) == before
        assert (len(daemon.events("session.crashed")), crashes_sent()) == (2, 2)
