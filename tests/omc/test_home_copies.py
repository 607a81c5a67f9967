"""The copies of its modes that ultrapower keeps in ~/.omc/state."""

import pytest

from tests.support.commands import kinds, omcd, sweep
from tests.support.records import prompt, reply
from tests.support.world import KEY, A, Project, read


@pytest.fixture
def copies(home, tmp_path, monkeypatch):
    monkeypatch.chdir(Project(tmp_path / "other").path)
    return Project(home, git=False)


@pytest.mark.parametrize("owner", [{}, {"session_id": A}])
def test_a_stale_copy_expires_and_its_secret_is_found(copies, owner):
    path = copies.mode("ralph", 300, None, prompt=f"deploy with {KEY}", **owner)
    assert sorted(each["event"] for each in sweep()) == ["mode.expired", "state.secret"]
    assert read(path)["active"] is False


@pytest.mark.parametrize("owner", [{}, {"session_id": A}])
def test_a_session_anywhere_spares_a_copy_and_is_not_told_of_it(copies, tmp_path, owner):
    project = Project(tmp_path / "outside the home folder")
    project.register(status="idle")
    project.transcript([prompt("Go"), reply("Done.")], 200)
    path = copies.mode("ralph", 300, None, iteration=1, **owner)
    assert (kinds(sweep()), read(path)["active"]) == ([], True)
    assert "ralph" not in omcd("status").out


def test_a_session_that_began_later_spares_no_copy(copies, project):
    project.register(status="idle", minutes=5)
    copies.mode("ralph", 300, None)
    assert kinds(sweep()) == ["mode.expired timeout"]


def test_a_sweep_of_one_project_leaves_them(copies, project):
    copies.mode("ralph", 300, None)
    assert sweep(project) == []
