"""The real Claude Code, with reflect's skill, from a finding to a commit."""

import pytest

from tests.e2e.programs import bash, require_peers
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.commands import eventually, omcd
from tests.support.reflecting import findings, open_finding

pytestmark = pytest.mark.isolated


def test_the_skill_loads_and_its_commands_reach_a_commit(project):
    require_peers()
    finding = open_finding(project)
    project.git("config", "user.name", "Test")
    project.git("config", "user.email", "test@example.com")
    omcd("reflect", "skill", "install")
    patch = "--file CLAUDE.md --old-text run-tests.sh --new-text 'run_tests.sh -q'"
    script = {
        "Take one finding at a time": [
            bash("omcd reflect list --json"),
            bash(f"omcd reflect set-patch {finding} {patch}"),
            {"text": "Shall I apply it?"},
        ],
        "Yes, go on": [bash(f"omcd reflect apply {finding}")],
    }
    with scripted_api(script) as api:
        pane = Tmux(api, project).claude(project)
        pane.type("/omcd-reflect please")
        pane.wait_for("Shall I apply it?")
        # The script knows the id beforehand. A model would have it only from the list.
        assert any(finding in sent and patch not in sent for sent in api.requests)
        pane.type("Yes, go on")
        eventually(lambda: findings(project)[0]["status"] == "applied", lambda: pane.text)
    assert "run_tests.sh -q first" in project.git("show", "HEAD:CLAUDE.md")
