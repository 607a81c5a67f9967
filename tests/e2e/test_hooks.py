"""omcd against the real hooks, library and command line of OMC 5.5.0 and 4.4.4."""

import os
import re
import shlex
import signal
import subprocess
import sys

import pytest

from omcd.host.reading import FileCache
from omcd.omc.locks import upstream_lock
from omcd.omc.roots import RootFinder
from tests.e2e.programs import MODULES, Hooks, peer_environment, require_peers
from tests.support.commands import kinds, omcd, sweep
from tests.support.world import A, B, Project, age, read, stamp, write

pytestmark = pytest.mark.isolated
both_versions = pytest.mark.parametrize("package", ["omc5", "omc4"])


@pytest.fixture(autouse=True)
def peers():
    require_peers()


def abandon(project, minutes):
    for path in project.state.rglob("*.json*"):
        write(path, re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", stamp(minutes), path.read_text()))
        age(path, minutes)


@both_versions
def test_stop_blocks_on_an_abandoned_ralph_passes_once_it_expires_and_blocks_after_undo(
    project, package
):
    hooks = Hooks(package, project)
    hooks.start_mode("ralph")
    assert hooks.stop_is_blocked()
    abandon(project, 90)
    assert hooks.stop_is_blocked()
    abandon(project, 90)
    events = sweep(project)
    assert (set(kinds(events)), hooks.stop_is_blocked()) == ({"mode.expired timeout"}, False)
    omcd("undo", next(event["action_id"] for event in events if event["mode"] == "ralph"))
    assert hooks.stop_is_blocked()


@both_versions
@pytest.mark.parametrize("mode", ["ralph", "autopilot"])
def test_after_omcd_stop_the_hook_passes_for_that_session_alone(project, package, mode):
    stopped, other = Hooks(package, project, A), Hooks(package, project, B)
    for hooks in (stopped, other):
        hooks.start_mode(mode)
    project.register()
    said = omcd("stop", A, "--mode", mode).out
    assert (stopped.stop_is_blocked(), other.stop_is_blocked()) == (False, True)
    omcd("undo", said.split()[-1])
    assert stopped.stop_is_blocked()


def test_the_cancel_signal_holds_even_if_the_mode_is_written_back(project):
    hooks = Hooks("omc5", project)
    hooks.start_mode("ralph")
    path = project.folder(A) / "ralph-state.json"
    active = path.read_bytes()
    omcd("stop", A, "--project", project)
    write(path, active)
    assert not hooks.stop_is_blocked()


def test_omc_5_honours_our_locks(project):
    hooks, mode = Hooks("omc5", project), project.folder(A) / "ralph-state.json"
    hooks.subagent("Start", "a1")
    with upstream_lock(str(project.tracking())), upstream_lock(str(mode)):
        hooks.subagent("Stop", "a1")
        hooks.start_mode("ralph")
    assert (project.statuses(), mode.exists()) == ({"a1": "running"}, False)


@both_versions
def test_the_locks_of_a_killed_omcd_block_no_hook(project, package):
    hooks, session = Hooks(package, project), A if package == "omc5" else None
    hooks.subagent("Start", "a1")
    project.folder(A).mkdir(parents=True, exist_ok=True)
    paths = [project.tracking(session), project.folder(A) / "ralph-state.json"]
    program = """if True:
        import os, sys
        from omcd.omc.locks import upstream_lock
        with upstream_lock(sys.argv[1]), upstream_lock(sys.argv[2]):
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", program, *paths]).returncode == -signal.SIGKILL
    hooks.subagent("Stop", "a1")
    hooks.start_mode("ralph")
    assert (project.statuses(session), read(paths[1])["active"]) == ({"a1": "completed"}, True)


def configure_team(project):
    workers = [
        {"name": f"worker-{n}", "index": n, "role": "executor", "assigned_tasks": []}
        for n in (1, 2, 3)
    ]
    config = {
        "name": "demo",
        "task": "demo",
        "agent_type": "claude",
        "worker_launch_mode": "interactive",
    }
    config |= {"worker_count": 3, "max_workers": 20, "workers": workers, "created_at": stamp(0)}
    config |= {"tmux_session": "omc-team-demo", "next_task_id": 4, "leader_pane_id": None}
    write(project.state / "team" / "demo" / "config.json", config)


def run_in_omc_5(project, command):
    program = shlex.join(["node", str(MODULES / "omc5" / "bridge" / "cli.cjs")])
    script = f'omc() {{ {program} "$@"; }}; {command}'
    subprocess.run(["sh", "-c", script], cwd=project.path, env=peer_environment(), check=True)


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ({"status": "failed", "error": "It broke"}, "failed_dependency"),
        (
            {"status": "in_progress", "claim": {"leased_until": "2026-01-01T00:00:00Z"}},
            "lease_expired",
        ),
        (None, "missing_dependency"),
    ],
)
def test_the_command_that_why_offers_really_frees_the_tasks(project, first, reason):
    configure_team(project)
    fields = {"subject": "It's a part", "description": "d", "version": 1, "created_at": stamp(0)}
    if first:
        project.task(1, **fields | first)
    project.task(2, 1, **fields)
    [event] = sweep(project)
    [story] = omcd(*event["command"].split()[1:], "--json", "--project", project).records
    run_in_omc_5(project, story["command"])
    assert kinds(sweep(project)) == [f"incident.cleared {reason}"]
    waits = read(project.state / "team" / "demo" / "tasks" / "task-2.json")["depends_on"]
    assert waits == (["4"] if first else [])


def test_the_suggested_command_really_breaks_a_deadlock(project):
    configure_team(project)
    project.deadlock(subject="s", description="d", version=1, created_at=stamp(0))
    [event] = sweep(project)
    run_in_omc_5(project, event["command"])
    assert kinds(sweep(project)) == ["incident.cleared cycle"]


def test_state_roots_are_those_that_omc_resolves(project, home, monkeypatch):
    project.commit({"src/a": ""})
    project.git("worktree", "add", "--quiet", home / "feature")
    remote = Project(home / "žluť 😀")
    remote.commit({"a": ""})
    remote.git("remote", "add", "origin", "git@example.invalid:shop.git")
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", remote.path, "lib"
    )
    write(home / "plain" / ".omc-workspace", "")
    write(home / "named" / ".omc-workspace", {"id": " my shop "})
    folders = [
        project.path,
        project.path / "src",
        project.path / "lib",
        home / "feature",
        remote.path,
    ]
    folders += [Project(home / name / "web").path for name in ("plain", "named")]
    folders += [Project(home / "notes", git=False).path]
    module = (MODULES / "omc5" / "dist" / "lib" / "worktree-paths.js").as_uri()
    command = [
        "node",
        "--input-type=module",
        "-e",
        f"console.log((await import('{module}')).getOmcRoot())",
    ]
    for variables in ({}, {"OMC_DISABLE_MULTIREPO": "1"}, {"OMC_STATE_DIR": str(home / "central")}):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            for folder in folders:
                theirs = subprocess.check_output(
                    command, cwd=folder, env=peer_environment(**variables)
                )
                assert (
                    RootFinder(FileCache()).locate(str(folder))[0].root
                    == os.fsdecode(theirs).strip()
                )


@pytest.mark.parametrize("is_active", [True, False])
def test_stop_frees_a_session_from_a_workflow_that_fails_its_integrity_check(project, is_active):
    hooks = Hooks("omc5", project)
    hooks.start_mode("autopilot")
    path = project.folder(A) / "autopilot-state.json"
    write(path, read(path) | {"workflowRunId": "stray", "active": is_active})
    assert hooks.stop_is_blocked()
    said = omcd("stop", A, "--project", project).out
    assert (said.startswith("stopped"), hooks.stop_is_blocked()) == (True, False)
    omcd("undo", said.split()[-1])
    assert hooks.stop_is_blocked()
