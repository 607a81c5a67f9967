import shutil

import pytest

from tests.support.commands import omcd, sweep
from tests.support.world import DAY, GONE_PID, A, B, Project, write, write_settings


def haunted(path, **options):
    project = Project(path, **options)
    project.agent("ghost", 99)
    return project


def swept(*arguments):
    return {event["project"].rpartition("/")[2] for event in sweep("--dry-run", *arguments)}


@pytest.fixture
def scattered(home, monkeypatch):
    haunted(home / "registered").register(B, GONE_PID)
    haunted(home / "recent").transcript(minutes=29 * DAY, session=B)
    haunted(home / "forgotten").transcript(minutes=31 * DAY, session=B)
    haunted(home / "never-used")
    haunted(home / "listed" / "one")
    monkeypatch.chdir(haunted(home / "current").path)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", {"current", "registered", "recent"}),
        ('projects = ["~/listed/*"]', {"current", "registered", "recent", "one"}),
        ('exclude = ["~/re*"]', {"current"}),
        (
            'projects = ["~/listed/*"]\nexclude = ["~/listed", "~/current/"]',
            {"registered", "recent"},
        ),
        ("discover = false", {"current"}),
        ('discover = false\nprojects = ["~/listed/one", "~/deleted"]', {"one"}),
    ],
)
def test_what_is_found(scattered, settings, expected):
    write_settings(settings)
    assert swept() == expected


def test_settings_that_name_no_folder_are_refused():
    write_settings('projects = ["~/deleted"]')
    assert "deleted is not a folder" in omcd("sweep").refusal


def test_worktrees_come_with_their_repository_even_when_the_sessions_is_deleted(project, home):
    project.commit({"README": ""})
    project.agent("ghost", 99)
    for path in (home / "feature", project.path / ".worktrees" / "old"):
        project.git("worktree", "add", "--quiet", path)
    haunted(home / "feature", git=False)
    Project(project.path / ".worktrees" / "old", git=False).transcript(session=B)
    shutil.rmtree(project.path / ".worktrees")
    assert swept() == {"api", "feature"}


def test_a_subfolder_leads_to_its_checkout_and_to_a_root_of_its_own(project):
    project.agent("ghost", 99)
    haunted(project.path / "src", git=False).transcript(session=B)
    assert swept() == {"api", "src"}


def test_outside_git_the_root_in_the_home_folder_is_used(home):
    haunted(home, git=False)
    notes = Project(home / "notes", git=False)
    assert (swept(notes), swept(haunted(home / "own", git=False))) == ({"home"}, {"own"})


def test_a_live_session_elsewhere_protects_a_shared_root(home):
    Project(home, git=False).mode("ralph", 99, session=None)
    Project(home.parent / "elsewhere", git=False).register(A)
    assert [event["event"] for event in sweep()] == ["mode.stale"]


def test_a_workspace_marker_above_the_checkout(home):
    write(haunted(home / "space", git=False).path / ".omc-workspace", "")
    assert swept(Project(home / "space" / "api")) == {"space"}
