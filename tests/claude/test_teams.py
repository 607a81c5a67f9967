"""The config files of Claude Code's own teams."""

from tests.support.commands import kinds, sweep
from tests.support.world import claude_home, waiting, write


def test_a_team_whose_members_have_an_unknown_shape_hides_no_session(project):
    members = [{"name": f"worker-{number}", "backendType": None} for number in range(20)]
    write(claude_home() / "teams" / "large" / "config.json", {"members": members})
    project.register(**waiting(45))

    assert kinds(sweep(project)) == ["session.waiting permission"]
