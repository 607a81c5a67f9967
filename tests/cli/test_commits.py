"""What git says of a session's work, in real repositories."""

import os
import subprocess
from datetime import timedelta

import pytest

from omcd.config.loading import load_settings
from omcd.observe.snapshot import Snapshot
from omcd.queries import commits
from omcd.queries.commits import GitWork, work_in_git
from tests.support.records import call, prompt, result, success
from tests.support.world import DAY, A, B, Project, ago, snapshot, stamp, write


def ran(project, command, minutes=30):
    """Really run a command, as a session did some minutes ago, and give its two records."""
    date = f"{int(ago(minutes).timestamp())} +0000"
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), date)
    options = {"cwd": project.path, "env": os.environ | dates, "text": True}
    output = subprocess.check_output(command, shell=True, **options)
    began, ended = ({"timestamp": stamp(minutes + slack)} for slack in (0.1, -0.1))
    return [call("c", command=command) | began, result("c", output) | ended]


def edits(project, name, text):
    write(project.path / name, text)
    return success("Write", file_path=str(project.path / name))


def work(project, *steps, session=A):
    records = [prompt("Go", timestamp=stamp(60)), *(record for step in steps for record in step)]
    project.transcript(records, 10, session)
    return work_in_git([Snapshot(load_settings()).sessions[session]], ago(DAY))[session]


def head(project):
    return project.git("rev-parse", "--short", "HEAD")


@pytest.fixture(autouse=True)
def history(project):
    write(project.path / "old.py", "1\n2\n")
    ran(project, "git add -A && git commit -qm start", 3 * DAY)


@pytest.mark.parametrize("flags", ["-m", "-qm"])
def test_a_commit_is_found_and_measured_whether_or_not_git_names_it(project, flags):
    steps = [edits(project, "old.py", "1\n3\n4\n"), ran(project, f"git commit -a {flags} fix")]
    left = edits(project, "new.py", "x\n")
    write(project.path / "someone-elses.py", "x\n")
    assert work(project, *steps, left) == GitWork([head(project)], 2, 1, 1)


@pytest.mark.parametrize("flags", ["", "-q"])
def test_an_amended_commit_counts_once(project, flags):
    steps = [edits(project, "a.py", "1\n"), ran(project, "git add -A && git commit -m a", 40)]
    steps += [edits(project, "a.py", "1\n2\n"), ran(project, f"git commit -a --amend {flags} -m a")]
    assert work(project, *steps) == GitWork([head(project)], 2, 0, 0)


def test_a_commit_that_another_made_between_its_calls_is_not_the_sessions(project):
    write(project.path / "old.py", "")
    ran(project, "git commit -qam theirs", 35)
    steps = [ran(project, "git commit -qm none || true", 40), ran(project, "git log --oneline", 35)]
    assert work(project, *steps) == GitWork([], 0, 0, 0)


def test_a_commit_in_another_repository_is_named_and_not_measured(project, home):
    other = Project(home / "other")
    step = ran(project, f"git -C {other.path} commit --allow-empty -m there")
    assert work(project, step) == GitWork([head(other)], None, None, 0)


def test_a_file_that_was_edited_through_a_link_to_the_checkout_counts(project, home):
    (home / "link").symlink_to(project.path)
    linked = Project(home / "link", git=False)
    assert work(linked, edits(linked, "old.py", "")).uncommitted_files == 1


def test_git_is_not_asked_of_a_session_that_only_read(project):
    assert work(project, success(command="git status"), session=B) == GitWork([])


def test_no_program_of_the_repository_runs_and_nothing_in_it_changes(project, home):
    program = write(home / "program", f"#!/bin/sh\ntouch {home}/ran\ncat\n")
    program.chmod(0o755)
    steps = [edits(project, "a.py", "1\n"), ran(project, "git add -A && git commit -qm a")]
    write(project.path / ".git/info/attributes", "* filter=own diff=own\n")
    for key in ("core.fsmonitor", "diff.external", "diff.own.textconv", "filter.own.clean"):
        project.git("config", key, str(program))
    project.git("config", "filter.own.required", "true")
    steps.append(edits(project, "a.py", "2\n"))  # Of the same size, so git must read it.
    before = snapshot(project.path)
    assert work(project, *steps)[1:] == (1, 0, 1)
    assert (snapshot(project.path), (home / "ran").exists()) == (before, False)


def test_a_partial_clone_fetches_nothing(project, home):
    steps = [edits(project, "old.py", "1\n"), ran(project, "git commit -am less")]
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", f"file://{project.path}", str(home / "part"))
    clone = Project(home / "part", git=False)
    before = snapshot(clone.path)
    assert work(clone, *steps)[:3] == ([head(project)], None, None)
    assert snapshot(clone.path) == before


def test_a_repository_that_is_damaged_or_slow_gives_nulls(project, home, monkeypatch):
    steps = [edits(project, "a.py", "1\n"), ran(project, "git add -A && git commit -m a")]
    expected = GitWork([head(project)])
    with monkeypatch.context() as slow:
        write(home / "bin/git", "#!/bin/sh\nexec sleep 600\n").chmod(0o755)
        slow.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
        slow.setattr(commits, "_TIME_FOR_ALL", timedelta(seconds=0.2))
        assert work(project, *steps) == expected
    write(project.path / ".git/config", "[broken")
    assert work(project, *steps) == expected


@pytest.mark.parametrize("path", ["/tmp/probe.py", "/private/tmp/a.py", "/u/.claude-2/plans/a.md"])
def test_a_plan_or_a_temporary_file_is_no_edit(project, path):
    assert work(project, success("Write", file_path=path)) == GitWork([])
