"""The real Claude Code, with reflect's skill, from one typed command to a commit."""

import json

import pytest

from tests.e2e.programs import bash, require_peers
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.reflect.test_lessons import said
from tests.support.commands import eventually
from tests.support.reflecting import findings, lesson

pytestmark = pytest.mark.isolated

SAID = ("move the ticket to QA", "QA gets the ticket now", "gib das Ticket an die QS")


def test_it_asks_for_no_permission_until_a_rule_is_to_be_applied(project):
    require_peers()
    project.commit({"CLAUDE.md": "- Be brief.\n"})
    project.git("config", "user.name", "Test")
    project.git("config", "user.email", "test@example.com")
    said(project, *SAID)
    ticket = lesson(*SAID, rule="Move the ticket to `QA` when it's done.")
    answer = json.dumps({"findings": [ticket]}, indent=1).replace("'", r"\u0027")
    commands = ("run --analyser rules", "list --all", "said --page 1", "failed --page 1")
    script = {
        "Look for new lessons": [
            *(bash(f"omcd reflect {each}") for each in commands),
            bash(f"omcd reflect add - <<< '{answer}'"),
            {"text": "Shall I apply it?"},
        ],
    }
    with scripted_api(script) as api:
        tmux = Tmux(api, project)
        shell = tmux.window(project.path)
        shell.type("omcd reflect skill install")
        shell.wait_for("in Claude Code, type")
        pane = tmux.claude(project, tools="Skill")
        pane.type("/omcd-reflect please")
        pane.wait_for("Shall I apply it?")
        # The script knows the ids beforehand. A model would have them only from the list.
        assert any(ticket["ids"][2] in sent and ticket["rule"] not in sent for sent in api.requests)
        [finding] = findings(project)
        script["Yes, go on"] = [bash(f"omcd reflect apply {finding['id']}")]
        pane.type("Yes, go on")
        pane.wait_for_status("waiting")
        pane.approve()
        eventually(lambda: findings(project)[0]["status"] == "applied", lambda: pane.text)
    assert (
        project.git("show", "HEAD:CLAUDE.md") == f"- Be brief.\n\n## Lessons\n\n- {ticket['rule']}"
    )
