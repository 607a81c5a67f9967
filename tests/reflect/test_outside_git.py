"""A folder that is no git repository, or that becomes one."""

import shutil
from pathlib import Path

import pytest

from omcd.reflect.repository import Repository
from tests.support.crashes import crashes
from tests.support.reflecting import findings, mistake_in, night, reflect, store
from tests.support.world import Project, write

RULES = "# Notes\n"


@pytest.fixture
def project(home):
    project = Project(home / "notes", git=False)
    write(project.path / "CLAUDE.md", RULES)
    mistake_in(project, 3)
    night(project)
    return project


@pytest.fixture
def finding_id(project):
    [finding] = findings(project)
    reflect(project, "set-patch", finding["id"], "--file", "CLAUDE.md", "--new-text", "Be kind.")
    return finding["id"]


def first_store(project):
    return project.path / ".omc" / "reflect"


def statuses(project):
    return {each["id"]: each["status"] for each in findings(project)}


@pytest.mark.parametrize("is_from_earlier_release", [False, True])
def test_a_later_repository_stages_nothing_of_the_store(project, is_from_earlier_release):
    if is_from_earlier_release:
        (first_store(project) / ".gitignore").unlink()
        night(project)
    project.git("init")
    project.git("add", "--all")
    assert project.git("ls-files") == "CLAUDE.md"


def test_decisions_and_backups_outlast_git_init_and_git_clean(project, finding_id):
    reflect(project, "apply", finding_id)
    project.git("init")
    assert statuses(project) == {finding_id: "applied"}
    assert night(project)["sessions_unchanged"] == 3
    project.git("clean", "-xdf")
    assert statuses(project) == {finding_id: "applied"}
    assert Path(findings(project)[0]["backup"]).read_text() == RULES


def test_sigkill_at_every_step_of_moving_the_store(project, finding_id, home):
    reflect(project, "reject", finding_id)
    project.git("init")
    for _ in crashes(home, "reflect", "run", "--project", project):
        assert statuses(project) == {finding_id: "rejected"}


def test_a_store_that_was_left_behind_gives_its_decisions_to_the_new_one(project, finding_id, home):
    reflect(project, "reject", finding_id)
    first_store(project).rename(home / "aside")
    project.git("init")
    night(project)
    [second_id] = statuses(project)
    (home / "aside").rename(first_store(project))
    mistake_in(project, 1)
    night(project)
    assert statuses(project) == {finding_id: "rejected", second_id: "closed"}
    assert not first_store(project).exists()


def test_a_store_that_git_tracks_is_left_alone_until_it_is_untracked(project, finding_id):
    project.git("init")
    project.git("add", "--force", ".omc")
    project.git("commit", "--message", "Add all")
    assert "git rm -r --cached" in reflect(project, "run").out
    assert finding_id not in statuses(project)
    assert project.git("status", "--short", ".omc") == ""
    project.git("rm", "-r", "--cached", ".omc")
    assert "git rm" not in reflect(project, "run").out
    assert statuses(project)[finding_id] == "open"


@pytest.mark.parametrize("place", [".git", "../.git"])
def test_an_empty_git_folder_is_no_repository(project, finding_id, place):
    (project.path / place).mkdir()
    night(project)
    assert "with no commit" in reflect(project, "apply", finding_id).out
    assert list((project.path / place).iterdir()) == []


def test_an_empty_git_folder_does_not_hide_the_repository_above_it(project):
    project.git("init")
    (project.path / "web" / ".git").mkdir(parents=True)
    assert Repository.at(f"{project.path}/web").top == str(project.path)


def test_a_store_that_an_earlier_release_put_in_an_empty_git_folder_is_kept(project, finding_id):
    shutil.move(first_store(project), store(project))
    assert statuses(project) == {finding_id: "open"}
    night(project)
    shutil.rmtree(project.path / ".git")
    assert statuses(project) == {finding_id: "open"}


@pytest.mark.parametrize("edit", ["", "My own line.\n"])
def test_sigkill_at_every_step_of_apply_adds_the_rule_once(project, finding_id, home, edit):
    path, seen = project.path / "CLAUDE.md", set()
    for _ in crashes(home, "reflect", "apply", finding_id, "--project", project):
        write(path, path.read_text() + edit)
        seen.add(status := statuses(project)[finding_id])
        assert (status == "applied") == ("Be kind." in path.read_text())
        reflect(project, "apply", finding_id)
        assert path.read_text().count("Be kind.") == 1
        assert not list(project.path.glob(".omcd-*"))
    assert seen == {"open", "applied"}
