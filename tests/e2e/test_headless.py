"""Real runs of `claude -p` that exit with nothing done, and the healthy ones most like them."""

import pytest

from tests.e2e.programs import bash, headless, require_peers
from tests.e2e.scripted_api import scripted_api
from tests.support.commands import eventually, omcd
from tests.support.world import Project, claude_home, write, write_settings

pytestmark = pytest.mark.isolated

SKILL = "---\nname: digest\ndescription: The digest\n---\n!`ls /no/such/export`\n\nSum that up.\n"
SCRIPT = {
    "Pull": [bash("cd /no/reports && git pull"), bash("cat /no/reports/README")],
    "Look": [bash("cat /no/reports/README"), bash("ls")],
    "Write": [{"text": "I see no request here. What would you like me to do?"}],
    "Multiply": [{"text": "It is 42. Is there anything else?"}],
}
DOES_NOTHING = {
    "/digest": True,
    "/cost": False,
    "Forbidden": True,
    "Pull": True,
    "Look": False,
    "Write": True,
    "Multiply": False,
}


def test_a_run_that_did_nothing_is_told_from_one_that_had_little_to_do(home):
    require_peers()
    write_settings('ended_threshold = "1s"\ngrace = "1s"\n')
    write(claude_home() / "skills/digest/SKILL.md", SKILL)
    refuses = {"type": "command", "command": "! grep -q Forbidden || exit 2"}
    write(claude_home() / "settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [refuses]}]}})
    with scripted_api(SCRIPT) as api:
        runs = {
            headless(Project(home / f"job{number}"), api, prompt): prompt
            for number, prompt in enumerate([*DOES_NOTHING, "Write it last"])
        }

    def alarms():
        rows = [row for row in omcd("status", "--json").records if row["section"] == "attention"]
        found = {runs[row["session_id"]]: (row["event"], row["reason"]) for row in rows}
        return found.pop("Write it last", None) and found  # By then all the others are due too.

    nothing_done = ("session.unfinished", "nothing_done")
    expected = {prompt: nothing_done for prompt, rings in DOES_NOTHING.items() if rings}
    assert eventually(alarms, "the last run's alarm") == expected
