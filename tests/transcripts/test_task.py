"""Which prompt is shown as a session's task."""

import pytest

from omcd.transcripts.prompts import names_task
from tests.support import records as make
from tests.support.commands import omcd
from tests.support.world import DAY

PLAN = "Implement the following plan:\n\n"


@pytest.mark.parametrize(
    ("prompt", "is_task"),
    [
        ("yes please", False),
        ("Sounds good, go ahead!", False),
        ("go with option 2", False),
        ("Let’s do it", False),
        ("👍", False),
        ("Sounds good to me, implement the plan", False),
        ("Continue from where you left off.", False),
        ("do #412", True),
        ("the first one please", False),
        ("one", True),
        ("/simplify", False),
        ("/oh-my-claudecode:ralph", False),
        ("/fix 412", True),
        ("/srv/shop/app.py", True),
        ("yes, and add a test", True),
        ("commit", True),
        ("修复登录", True),
    ],
)
def test_a_go_ahead_or_a_bare_command_names_no_task(prompt, is_task):
    assert names_task(prompt) is is_task


def tasks(project, *prompts):
    """The task in `status` and in `report`, given prompts with their ages in minutes."""
    project.register(status="idle")
    for number, (minutes, text) in enumerate(prompts):
        turn = [make.prompt(text), make.costing(1), make.TURN_END]
        project.transcript(turn, minutes, append=number > 0)
    found = (omcd(command, "--json").records for command in ("status", "report"))
    return [row["task"] for rows in found for row in rows if "task" in row]


@pytest.mark.parametrize(
    ("prompts", "in_status", "in_report"),
    [
        ([(9, "Ship it to staging")], "Ship it to staging", "Ship it to staging"),
        ([(90, "Fix the typo"), (9, "Move billing")], "Move billing", "Fix the typo"),
        ([(2 * DAY, "Old work"), (90, "Fix it"), (9, "Move billing")], "Move billing", "Fix it"),
        ([(2 * DAY, "Move billing"), (9, "yes please")], "Move billing", "Move billing"),
        ([(90, "ok"), (60, "Move billing"), (9, "yes")], "Move billing", "Move billing"),
        ([(9, "continue")], "continue", "continue"),
    ],
)
def test_status_has_the_task_in_hand_and_report_the_first_of_its_period(
    project, prompts, in_status, in_report
):
    assert tasks(project, *prompts) == [in_status, in_report]


@pytest.mark.parametrize(
    ("text", "task"),
    [
        (f"{PLAN}Context first.\n\n## Retry uploads\n\n# Later", "Retry uploads"),
        (f"{PLAN}```sh\n# a comment\n```\n# Retry uploads", "Retry uploads"),
        (f"{PLAN}Retry each upload twice.\nThen give up.", "Retry each upload twice."),
        ("Implement the following plan from PLAN.md", "Implement the following plan from PLAN.md"),
    ],
)
def test_a_plan_goes_by_its_heading_or_else_its_first_line(project, text, task):
    assert tasks(project, (9, text)) == [task, task]
