"""Every config folder of Claude Code is supervised, and one that omcd does not know is spared."""

import shlex
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.records import call, costing, prompt, success
from tests.support.reflecting import findings, mistake_in, night
from tests.support.world import (
    DAY,
    GONE_PID,
    A,
    B,
    claude_home,
    data_folder,
    jsonl,
    read,
    waiting,
    write,
    write_settings,
)


@pytest.fixture
def account(home, project, monkeypatch):
    """Enters another account. The usual one has been used too."""
    project.transcript(session="earlier", minutes=9999)

    @contextmanager
    def entered(name=".claude-work"):
        with monkeypatch.context() as patch:
            patch.setenv("CLAUDE_CONFIG_DIR", str(home / name))
            yield home / name

    return entered


def rows(section, command="status", *arguments):
    return [row for row in omcd(command, "--json", *arguments).records if row["section"] == section]


@pytest.mark.parametrize("name", [".claude-work", ".claude_2", ".config/claude"])
def test_a_working_agent_of_another_account_is_spared(project, account, name):
    with account(name):
        project.register()
        project.transcript(success(), agent="a1")
    project.agent("a1", 70)
    project.mode("ralph", 70)
    assert sweep(project) == []


@pytest.mark.parametrize("way", ["settings", "sweep", "hook install", None])
def test_a_folder_anywhere_is_known_once_it_has_been_named_or_used(project, account, way):
    with account("logins/client") as folder:
        project.register(**waiting(45))
        if way == "settings":
            write_settings(f'claude_folders = ["{folder}"]')
        elif way:
            omcd(*way.split())
    assert [row["account"] for row in rows("attention")] == ([str(folder)] if way else [])
    assert ("api · client" in omcd("status").out) == bool(way)


def test_two_names_for_one_folder_and_a_backup_give_one_row(home, project):
    project.register(**waiting(45))
    project.transcript([costing(1), call("1")], 45)
    (home / ".claude-link").symlink_to(claude_home())
    shutil.copytree(claude_home(), home / ".claude-backup")
    assert (len(rows("attention")), rows("summary", "report")[0]["cost_usd"]) == (1, 1)
    project.register(statusUpdatedAt=waiting(0)["statusUpdatedAt"])
    assert rows("attention") == []


def test_a_sweep_from_another_account_clears_nothing(project, account):
    project.register(**waiting(45))
    sweep()
    with account():
        sweep()
    assert kinds(audit_log()) == ["session.waiting permission"]


def test_an_account_that_vanishes_is_lost_evidence(project, account):
    with account() as folder:
        project.register(pid=GONE_PID, status="idle")
    sweep()
    shutil.rmtree(folder)
    project.mode("ralph", 99)
    assert kinds(sweep(project)) == ["evidence.lost missing"]


def test_the_resume_selects_its_account(project, account):
    with account() as folder:
        project.register(pid=GONE_PID)
        project.transcript([call("1")], 5)
    project.register(B, GONE_PID + 1)
    project.transcript([call("1")], 5, B)
    assert [shlex.split(row["command"])[3:-3] for row in rows("attention")] == [
        ["env", f"CLAUDE_CONFIG_DIR={folder}"],
        ["env", "-u", "CLAUDE_CONFIG_DIR"],
    ]


def test_the_report_goes_by_account(project, account, monkeypatch):
    def shown(*arguments):
        return [(row["session_id"], row["state"]) for row in rows("session", "report", *arguments)]

    project.transcript([costing(2)], 60)
    with account() as folder:
        project.transcript([costing(1)], 60, B)
        assert shown() == [(B, "finished")]
    assert (shown(), shown("--account", folder)) == ([(A, "finished")], [(B, "finished")])
    assert "is not a folder" in omcd("report", "--account", "nowhere").refusal
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    assert shown() == shown("--account", "all") == [(A, "finished"), (B, "finished")]


def test_the_hook_is_installed_and_released_by_account(project, account, child):
    project.register()
    omcd("hook", "install")
    with account() as folder:
        project.register(B, child.pid)
    assert f"CLAUDE_CONFIG_DIR={folder} omcd hook install" in omcd("pause", B).refusal
    outcome = omcd("pause", "--all")
    assert (outcome.code, "Not paused: session bbbbbbbb" in outcome.out) == (1, True)
    with account():
        omcd("hook", "install")
        omcd("pause", B)
        omcd("hook", "uninstall")
    assert [row["session_id"] for row in rows("attention")] == [A]
    assert (data_folder() / "brake" / "brake.sh").exists()
    brakes = [
        check["detail"] for check in omcd("doctor", "--json").records if check["name"] == "brake"
    ]
    assert [("is installed" in each, str(folder) in each) for each in brakes] == [(True, False)]


def test_reflect_reads_every_account(project, account):
    project.commit({"scripts/run_tests.sh": ""})
    mistake_in(project, 1)
    with account():
        mistake_in(project, 2)
    night(project)
    assert [finding["status"] for finding in findings(project)] == ["open"]


def test_a_write_in_another_accounts_registry_wakes_the_daemon(project, account, start_daemon):
    with account():
        project.register()
    daemon = start_daemon(sweep_interval="1h")
    with account():
        project.register(**waiting(9))
    daemon.wait_for("session.waiting")


@pytest.mark.isolated
@pytest.mark.parametrize(
    ("program", "where", "is_spared"),
    [
        ("claude", "api", True),
        ("claude/versions/2.1.9", "api", True),
        ("claude", "", False),
        ("node", "api", False),
    ],
)
def test_a_claude_code_of_no_known_account_spares_what_is_unseen(
    home, project, monkeypatch, program, where, is_spared
):
    for name in ("AGENT_STALE_THRESHOLD", "STALE_MARKER_THRESHOLD", "GRACE"):
        monkeypatch.setenv(f"OMCD_{name}", "1ms")
    monkeypatch.setenv("OMCD_AGENT_TERMINATE_THRESHOLD", "2ms")
    (path := home / "bin" / program).parent.mkdir(parents=True)
    with subprocess.Popen(
        [shutil.copy(shutil.which("cat"), path)], cwd=home / where, stdin=subprocess.PIPE
    ):
        for session in (A, None):
            project.agent("a1", 0, session)
        modes = [project.mode("ralph", 0, session) for session in (A, None)]
        assert ("claude_folders" in omcd("status", project).out) == is_spared
        sweep(project)
    assert [project.statuses(each)["a1"] == "running" for each in (A, None)] == [is_spared] * 2
    assert [read(mode)["active"] for mode in modes] == [is_spared] * 2


@pytest.mark.parametrize(
    ("unused_for", "expected"), [(40 * DAY, "session.crashed died"), (60, "evidence.lost missing")]
)
def test_deleting_an_account_hides_a_crash_only_if_it_was_in_use(
    home, project, child, unused_for, expected
):
    other = home / ".claude-old"
    write(other / "projects" / "-elsewhere" / "old.jsonl", jsonl([prompt("Go")]), unused_for)
    project.register(pid=child.pid)
    project.transcript([prompt("Go"), call("1")], 2)
    sweep()
    shutil.rmtree(other)
    found = sweep()
    child.kill()
    child.wait()
    assert set(kinds(found + sweep())) == {expected}
