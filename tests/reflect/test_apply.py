import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import OMCD, eventually, omcd_process
from tests.support.crashes import crashes
from tests.support.reflecting import (
    FIXED,
    INSTRUCTIONS,
    findings,
    mistake_in,
    night,
    open_finding,
    reflect,
    store,
)
from tests.support.world import KEY, Project, data_folder, read, snapshot, write, write_settings

pytestmark = pytest.mark.slow


def hook(project, name, script):
    write(project.path / ".git" / "hooks" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)


def everything(project):
    """All that a person could lose. git's loose objects may grow."""
    return {
        name: file
        for name, file in snapshot(project.path).items()
        if not name.startswith(".git/objects")
    }


def store_patch(project, **patch):
    path = store(project) / "findings.jsonl"
    write(
        path, json.dumps(read(path) | {"patch": {"old_text": "", "new_text": "x"} | patch}) + "\n"
    )


def test_apply_commits_one_file_and_leaves_other_work_alone(project):
    finding_id = open_finding(project, {"CLAUDE.md": INSTRUCTIONS, "a.py": "1", "b.py": "1"})
    write(project.path / "a.py", "staged")
    project.git("add", "a.py")
    write(project.path / "b.py", "unstaged")
    before = project.git("status", "--porcelain")
    outcome = reflect(project, "apply", finding_id[:4])
    assert project.git("show", "--name-only", "--format=") == "CLAUDE.md"
    assert f"Omcd-Finding: {finding_id}" in project.git("log", "-1")
    assert ((project.path / "CLAUDE.md").read_text(), project.git("status", "--porcelain")) == (
        FIXED,
        before,
    )
    assert f"git revert {project.git('rev-parse', '--short=12', 'HEAD')}" in outcome.out


@pytest.mark.parametrize(
    "target",
    [
        ".git/omcd/reflect/findings.jsonl",
        ".git/omcd/reflect/state.json",
        ".git/omcd/reflect/reflect.log",
        "scripts/../.git/omcd/reflect/state.json",
        ".GIT/OMCD/Reflect/State.json",
        "AGENTS.md",
        "linked/state.json",
        ".git/hooks/CLAUDE.md",
        ".omc/state/CLAUDE.md",
        ".omc/reflect/state.json",
        "{data}/audit.jsonl",
    ],
)
def test_the_audit_trail_is_never_a_target_whatever_the_setting(project, target):
    finding_id = open_finding(project)
    write_settings('[reflect]\ninstruction_files = ["**"]')
    (project.path / "AGENTS.md").symlink_to(store(project) / "state.json")
    (project.path / "linked").symlink_to(store(project))
    target = target.format(data=data_folder())
    store_patch(project, file=target)
    before = snapshot(project.path), snapshot(data_folder())
    for arguments in (
        ("apply", finding_id),
        ("set-patch", finding_id, "--file", target, "--new-text", "x"),
    ):
        assert "the audit trail is never a patch target" in reflect(project, *arguments).refusal
    assert (snapshot(project.path), snapshot(data_folder())) == before


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("../CLAUDE.md", "", "x", "outside the checkout"),
        ("scripts/run_tests.sh", "", "x", "not an instruction file"),
        ("CLAUDE.md", "absent", "x", "does not occur"),
        ("CLAUDE.md", "s", "x", "more than once"),
        ("CLAUDE.md", "Api", "Api", "the same"),
        ("CLAUDE.md", "", KEY, "credential"),
        ("AGENTS.md", "x", "y", "does not exist"),
    ],
)
def test_a_patch_that_does_not_fit_is_refused(project, file, old, new, cause):
    finding_id = open_finding(project)
    before = snapshot(project.path)
    arguments = ("--file", file, "--old-text", old, "--new-text", new)
    assert cause in reflect(project, "set-patch", finding_id, *arguments).refusal
    assert snapshot(project.path) == before


def test_a_claude_md_that_links_to_agents_md(project):
    (project.path / "CLAUDE.md").symlink_to("AGENTS.md")
    project.git("add", "CLAUDE.md")
    finding_id = open_finding(project, {"AGENTS.md": INSTRUCTIONS})
    store_patch(project, file="CLAUDE.md", old_text="run-tests", new_text="run_tests")
    assert reflect(project, "apply", finding_id).code == 0
    assert ((project.path / "CLAUDE.md").is_symlink(), project.git("show", "HEAD:AGENTS.md")) == (
        True,
        FIXED.strip(),
    )


@pytest.mark.parametrize(
    ("old_text", "expected"),
    [
        ("# Api\n\nRun", b"\xef\xbb\xbfone\r\ntwo x\xe9"),
        ("", b"\xef\xbb\xbf# Api\r\n\r\nRun x\xe9\r\none\r\ntwo\r\n"),
    ],
)
def test_crlf_a_bom_stray_bytes_and_the_mode_survive(project, old_text, expected):
    path = write(project.path / "CLAUDE.md", "")
    path.chmod(0o750)
    finding_id = open_finding(project, {"CLAUDE.md": b"\xef\xbb\xbf# Api\r\n\r\nRun x\xe9"})
    store_patch(project, file="CLAUDE.md", old_text=old_text, new_text="one\ntwo")
    reflect(project, "apply", finding_id)
    assert (path.read_bytes(), path.stat().st_mode & 0o777, project.git("status", "-s")) == (
        expected,
        0o750,
        "",
    )


def test_a_patch_may_make_a_new_file_with_any_name(project):
    finding_id = open_finding(project)
    store_patch(project, file=".claude/rules/[ž] *.md")
    assert (reflect(project, "apply", finding_id).code, project.git("status", "-s")) == (0, "")
    assert (project.path / ".claude" / "rules" / "[ž] *.md").read_text() == "x\n"


def stage_an_edit(project):
    write(project.path / "CLAUDE.md", INSTRUCTIONS + "mine")
    project.git("add", "CLAUDE.md")


def start_a_merge(project):
    project.git("switch", "--quiet", "--create", "side")
    project.commit({"side": ""})
    project.git("switch", "--quiet", "main")
    project.git("merge", "--no-ff", "--no-commit", "side")


OBSTACLES = {
    "uncommitted edits": (lambda p: write(p.path / "CLAUDE.md", INSTRUCTIONS + "mine"), 2),
    "has uncommitted edits": (stage_an_edit, 2),
    "a merge is in progress": (start_a_merge, 2),
    "index.lock": (lambda p: write(p.path / ".git" / "index.lock", ""), 2),
    "overlook": (lambda p: p.git("update-index", "--assume-unchanged", "CLAUDE.md"), 2),
    "lint says no": (
        lambda p: hook(p, "pre-commit", "echo lint says no; exit 1"),
        1,
    ),
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_an_obstacle_gives_a_clear_message_and_loses_nothing(project, cause):
    finding_id = open_finding(project)
    prepare, code = OBSTACLES[cause]
    prepare(project)
    before = everything(project)
    outcome = reflect(project, "apply", finding_id)
    assert (outcome.code, cause in outcome.err, everything(project)) == (code, True, before)


def test_outside_git_a_file_is_patched_with_a_backup(home):
    project = Project(home / "notes", git=False)
    write(project.path / "CLAUDE.md", INSTRUCTIONS)
    write(project.path / "scripts" / "run_tests.sh", "")
    mistake_in(project, 3)
    night(project)
    assert "with no commit" in reflect(project, "apply", findings(project)[0]["id"]).out
    assert (project.path / "CLAUDE.md").read_text() == FIXED
    assert Path(findings(project)[0]["backup"]).read_text() == INSTRUCTIONS


def test_a_repository_is_not_patched_without_the_git_program(project, monkeypatch):
    write(project.path / "CLAUDE.md", INSTRUCTIONS)
    write(project.path / "scripts" / "run_tests.sh", "")
    mistake_in(project, 3)
    monkeypatch.setenv("PATH", "/nowhere")
    night(project)
    before = snapshot(project.path)
    outcome = reflect(project, "apply", findings(project)[0]["id"])
    assert (bool(outcome.code), "git" in outcome.err, snapshot(project.path)) == (
        True,
        True,
        before,
    )


def test_a_hook_that_rewrites_the_message_does_not_lose_the_commit(project):
    finding_id = open_finding(project)
    hook(project, "commit-msg", 'echo docs > "$1"')
    reflect(project, "apply", finding_id)
    assert (findings(project)[0]["commit"], project.git("status", "-s")) == (
        project.git("rev-parse", "HEAD"),
        "",
    )


def agreement(project):
    """After the next command, whether the patch is applied; by every account alike."""
    [finding] = findings(project)
    log = store(project) / "reflect.log"
    accounts = {
        finding["status"] == "applied",
        log.exists() and log.read_text().count("APPLIED"),
        project.git("log").count("Omcd-Finding"),
        (project.path / "CLAUDE.md").read_text() == FIXED,
    }
    assert (len(accounts), project.git("status", "--porcelain")) == (1, "")
    return accounts.pop()


def test_sigkill_at_every_step_of_apply(project, home):
    finding_id = open_finding(project)
    outcomes = set()
    for _ in crashes(home, "reflect", "apply", finding_id, "--project", project):
        outcomes.add(is_applied := agreement(project))
        assert reflect(project, "apply", finding_id).code == (2 if is_applied else 0)
        assert agreement(project)
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["pre-commit", "post-commit"])
@pytest.mark.parametrize("victims", ["omcd alone", "git too"])
def test_sigkill_while_git_runs_a_hook(project, home, name, victims):
    finding_id = open_finding(project)
    hook(project, name, f"touch {home}/in-hook; while [ -e {home}/in-hook ]; do sleep 0.05; done")
    command = [*OMCD, "reflect", "apply", finding_id, "--project", project]
    with subprocess.Popen(command, start_new_session=True) as apply:
        eventually((home / "in-hook").exists, "the hook")
        (os.kill if victims == "omcd alone" else os.killpg)(apply.pid, signal.SIGKILL)
    (home / "in-hook").unlink()
    assert agreement(project) == (victims == "omcd alone" or name == "post-commit")


def test_sigkill_at_every_step_of_a_store_write(project, home):
    finding_id = open_finding(project)
    for _ in crashes(home, "reflect", "skip", finding_id, "--project", project):
        skips = findings(project)[0].get("skipped", {}).get("count", 0)
        log = store(project) / "reflect.log"
        assert skips == (log.exists() and log.read_text().count("SKIPPED"))
        assert not list(store(project).glob(".*"))


def test_sigkill_at_every_step_of_a_run(project, home):
    sessions = mistake_in(project, 3)
    for _ in crashes(home, "reflect", "run", "--project", project):
        assert night(project)["tool_errors"] == 3
        assert [sorted(finding["sessions"]) for finding in findings(project)] == [sorted(sessions)]


def test_ctrl_c_during_a_hook_puts_the_file_back_at_once(project, home):
    finding_id = open_finding(project)
    hook(project, "pre-commit", f"touch {home}/in-hook; sleep 600")
    command = [*OMCD, "reflect", "apply", finding_id, "--project", project]
    with subprocess.Popen(
        command,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as apply:
        eventually((home / "in-hook").exists, "the hook")
        os.killpg(apply.pid, signal.SIGINT)
    assert (apply.returncode, project.git("status", "--porcelain")) == (130, "")


@pytest.mark.parametrize("ending", ["exit 1", "kill -INT $OMCD_PID; exec sleep 60"])
def test_an_edit_that_is_made_while_the_hook_runs_is_kept(project, ending):
    finding_id = open_finding(project)
    parent = "OMCD_PID=$(ps -o ppid= -p $PPID)"
    hook(project, "pre-commit", f"echo mine >> CLAUDE.md; {parent}; {ending}")
    outcome = omcd_process("reflect", "apply", finding_id, "--project", project)
    assert (project.path / "CLAUDE.md").read_text() == FIXED + "mine\n"
    assert (bool(outcome.code), "is left as it is" in outcome.err) == (True, True)
    assert findings(project)[0]["status"] == "open"


def test_a_patch_that_someone_elses_commit_has_taken_is_not_rolled_back(project):
    finding_id = open_finding(project)
    theirs = "env -u GIT_INDEX_FILE git commit --quiet --no-verify --all --message theirs"
    hook(project, "pre-commit", f"{theirs}; exit 1")
    outcome = reflect(project, "apply", finding_id)
    assert ("another commit" in outcome.err, project.git("status", "--short")) == (True, "")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("git add a.py", "also holds a.py"),
        ("echo more >> CLAUDE.md; git add CLAUDE.md", "differs from the patched one"),
    ],
)
def test_what_a_hook_adds_to_the_commit_is_named(project, script, said):
    finding_id = open_finding(project, {"CLAUDE.md": INSTRUCTIONS, "a.py": "1"})
    write(project.path / "a.py", "unfinished")
    hook(project, "pre-commit", script)
    outcome = reflect(project, "apply", finding_id)
    assert (outcome.code, said in outcome.err) == (0, True)
    assert project.git("diff", "--cached") == ""


def test_a_hook_that_never_ends_is_given_up(project):
    finding_id = open_finding(project)
    hook(project, "pre-commit", "exec tail -f /dev/null")
    write_settings('[reflect]\ncommit_time_limit = "1s"')
    before = everything(project)
    assert "gave no answer in 1s" in reflect(project, "apply", finding_id).err
    assert everything(project) == before


def test_the_commit_says_what_changed_and_quotes_no_transcript(project):
    reflect(project, "apply", open_finding(project))
    subject, body = project.git("log", "-1", "--format=%B").split("\n", 1)
    assert (subject, "tests.sh" in body) == ("Correct 1 line in CLAUDE.md", False)
