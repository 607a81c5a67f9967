import os
import plistlib
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from omcd.daemon.service import service_for
from tests.support.commands import omcd, omcd_process
from tests.support.isolation import require, unprivileged
from tests.support.records import prompt, reply
from tests.support.world import (
    GONE_PID,
    REPOSITORY,
    claude_home,
    data_folder,
    snapshot,
    write,
    write_settings,
)

pytestmark = pytest.mark.slow

AWKWARD = ["my state 100%z & more", 'a "b" \\ $HOME']


def assert_systemd_accepts(unit):
    require(shutil.which("systemd-analyze"), "needs systemd-analyze")
    command = ["systemd-analyze", "--user", "verify", "--recursive-errors=no", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_shipped_files_are_valid(home):
    write(home / ".local" / "bin" / "omcd", "#!/bin/sh\n").chmod(0o755)
    assert_systemd_accepts(REPOSITORY / "systemd" / "omcd.service")
    assert plistlib.loads((REPOSITORY / "daemon" / "dev.omcd.plist").read_bytes())["RunAtLoad"]


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_paths_give_a_valid_unit_and_plist(home, monkeypatch, name):
    config = write(home / name / "omcd.toml", "")
    (home / name / "venv").symlink_to(sys.prefix)
    python = home / name / "venv" / "bin" / "python"
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "src"))
    monkeypatch.setenv("OMC_STATE_DIR", name)
    monkeypatch.setenv("OMCD_NOTIFY_URLS", "json://localhost/hunter2")
    before = snapshot(home / ".config")

    def printed(manager):
        command = [python, "-m", "omcd", "service", "install", "--print", "--config", config]
        return subprocess.check_output([*command, "--manager", manager])

    assert_systemd_accepts(write(home / "omcd.service", printed("systemd")))
    agent = plistlib.loads(printed("launchd"))
    assert (agent["ProgramArguments"][0], agent["ProgramArguments"][-1]) == (
        str(python),
        str(config),
    )
    variables = agent["EnvironmentVariables"]
    assert (variables["OMC_STATE_DIR"], variables["CLAUDE_CONFIG_DIR"]) == (
        str(home / name),
        str(claude_home()),
    )
    assert ("PATH" in variables, "hunter2" in str(variables), snapshot(home / ".config")) == (
        True,
        False,
        before,
    )


def test_launchd_is_asked_to_load_and_unload_the_agent(home, monkeypatch):
    monkeypatch.setenv("OMCD_SERVICE_START_LIMIT", "1s")
    write(home / "bin" / "launchctl", f'#!/bin/sh\necho "$@" >> {home}/calls\n').chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))
    agent, domain = home / "Library" / "LaunchAgents" / "dev.omcd.plist", f"gui/{os.getuid()}"
    # This launchctl starts no daemon, so the agent is taken away again.
    assert (omcd("service", "install", "--manager", "launchd").code, agent.exists()) == (1, False)
    write(agent, "")
    assert (omcd("service", "uninstall", "--manager", "launchd").code, agent.exists()) == (0, False)
    calls = (home / "calls").read_text().splitlines()
    assert calls == [
        f"enable {domain}/dev.omcd",
        f"bootstrap {domain} {agent}",
        *[f"bootout {domain}/dev.omcd"] * 2,
    ]


LAUNCHCTL_WITH_A_DISABLED_LABEL = """#!/bin/sh
case $1 in
enable) : > "$HOME/enabled" ;;
bootstrap)
    [ -e "$HOME/enabled" ] || { echo "Bootstrap failed: 5: Input/output error" >&2; exit 5; } ;;
esac
"""


def test_an_agent_whose_label_was_disabled_is_loaded(home, monkeypatch):
    write(home / "bin" / "launchctl", LAUNCHCTL_WITH_A_DISABLED_LABEL).chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"))
    service = service_for("launchd")
    service.install(None, comes_up=lambda: True)
    assert service.path.exists()


@pytest.mark.parametrize("before", [None, "an earlier unit"])
def test_without_a_service_manager_install_says_so_and_leaves_things_as_they_were(
    home, monkeypatch, before
):
    monkeypatch.setenv("PATH", "/nowhere")
    unit = home / ".config/systemd/user/omcd.service"
    if before:
        write(unit, before)
    outcome = omcd("service", "install", "--manager", "systemd")
    assert (outcome.code, "systemctl --user daemon-reload" in outcome.err) == (1, True)
    assert (unit.read_text() if unit.exists() else None) == before


def test_doctor_passes_a_sound_set_up(project, start_daemon, monkeypatch):
    assert "no endpoint is set" in omcd("doctor").out
    monkeypatch.setenv("OMCD_NOTIFY_URLS", "json://127.0.0.1:1")
    project.register()
    project.transcript()
    project.mode("ralph", 0)
    start_daemon()
    checks = omcd("doctor", "--json").records
    assert {check["result"] for check in checks} == {"ok"}
    assert {check["name"] for check in checks} >= {
        "settings",
        "permissions",
        "evidence",
        "service",
        "notifications",
    }


AILMENTS = {
    "analyser": lambda _: write_settings(
        '[reflect]\nanalyser = "claude"\nclaude_path = "/nowhere"'
    ),
    "notifications": lambda _: write_settings('notify_urls = ["hunter2"]'),
    "projects": lambda project: project.state.chmod(0o500),
    "evidence": lambda project: project.transcripts.chmod(0),
    "journal": lambda _: write(data_folder() / "omcd.db", "garbage" * 99),
    "permissions": lambda _: write(data_folder(), "a file"),
    "service": lambda _: write(Path.home() / ".config" / "systemd" / "user" / "omcd.service", ""),
}


@pytest.mark.parametrize("name", AILMENTS)
def test_doctor_gives_each_failure_its_cure(project, name):
    project.register()
    project.transcript()
    project.mode("ralph", 0)
    AILMENTS[name](project)
    outcome = omcd_process("doctor", "--json", prefix=unprivileged())
    [failure] = [check for check in outcome.records if check["result"] == "fail"]
    assert (failure["name"], bool(failure["cure"]), "hunter2" in outcome.out) == (name, True, False)


def test_doctor_goes_on_past_bad_settings():
    write_settings("grace = 1")
    outcome = omcd("doctor")
    assert (outcome.code, "fail  settings" in outcome.out, "analyser" in outcome.out) == (
        2,
        True,
        True,
    )


def test_bash_completes_commands(monkeypatch):
    monkeypatch.setenv("PATH", f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}")
    script = """
        source <(omcd --show-completion)
        COMP_WORDS=(omcd reflect re); COMP_CWORD=2
        _omcd_completion omcd; echo "${COMPREPLY[@]}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [
        "review",
        "reject",
    ]


def test_the_demo_shows_it_all_and_touches_only_a_temporary_folder(project, home, monkeypatch):
    write_settings("not even TOML")
    project.agent("ghost", 99)
    (project.path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(project.path / "tmp"))
    before = snapshot(home)
    outcome = omcd_process("demo")
    shown = [
        "agent.closed",
        "b27e9aa is running",
        "mode.expired",
        "deadlock.detected",
        "+Run scripts/",
        "release (7c1e40b2) has waited 42m",
        "ended on an API error",
        "session.finished",
        "4 sessions, 1 in need of you",
    ]
    assert (outcome.code, [part for part in shown if part not in outcome.out]) == (0, [])
    assert snapshot(home) == before


@pytest.mark.parametrize("what", ["registry", "transcript"])
def test_doctor_fails_on_formats_of_which_it_understands_none(project, what):
    if what == "registry":
        write(claude_home() / "sessions" / f"{GONE_PID}.json", {"session": {"id": "new"}})
    else:
        project.transcript([{"type": "turn", "speaker": "person"}])
    [failure] = [c for c in omcd("doctor", "--json").records if c["result"] == "fail"]
    assert ("understands none" in failure["detail"], what in failure["detail"]) == (True, True)


def test_no_help_shows_a_python_type_or_braces():
    def helps(*route):
        text = omcd(*route, "--help").out
        yield text
        for name in re.findall(r"(?m)^  ([a-z-]+)  ", re.split("Commands:|Daily use:|$", text)[1]):
            yield from helps(*route, name)

    texts = list(helps())
    assert len(texts) > 25
    assert re.findall(r"<(?:str|list|Path)\S*|\{\w+\}|\[\[", "".join(texts)) == []


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "warns"),
    [(0o644, 0o755, True), (0o600, 0o755, False), (0o644, 0o700, False)],
)
def test_doctor_warns_of_urls_only_if_others_can_reach_them(file_mode, folder_mode, warns):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = write(Path(folder, "omcd.toml"), 'notify_urls = ["json://127.0.0.1:9"]')
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        assert ("others can read" in omcd("doctor", "--config", path).out) is warns


def test_doctor_has_no_complaint_of_someone_without_omc():
    checks = omcd("doctor", "--json").records
    assert [check["result"] for check in checks if check["name"] == "projects"] == []


@pytest.mark.parametrize(
    ("status", "record", "named"),
    [
        ("suspended", reply("Done."), "suspended"),
        ("busy", {"type": "model"}, "model"),
        ("busy", reply({"type": "action"}), "assistant/action"),
        ("shell", reply({"type": "thinking"}, {"type": "web_search_tool_result"}), None),
        ("idle", {"type": "system", "subtype": "anything"}, None),
    ],
)
def test_doctor_names_the_shapes_that_omcd_does_not_know(project, status, record, named):
    project.register(status=status)
    project.transcript([prompt("Go"), record])
    checks = omcd("doctor", "--json").records
    unknown = [
        each["detail"].rpartition(": ")[2] for each in checks if "not know" in each["detail"]
    ]
    assert unknown == ([named] if named else [])
