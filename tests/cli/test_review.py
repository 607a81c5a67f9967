import pytest

from tests.support.records import prompt
from tests.support.reflecting import (
    INSTRUCTIONS,
    findings,
    mistake_in,
    night,
    open_finding,
    reflect,
    sessions_with,
)
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow


def test_review_in_a_real_terminal(project):
    finding_id = open_finding(project)
    reflect(project, "skip", finding_id)
    reflect(project, "skip", finding_id)
    for said in ("never use [red]tabs\x1b[2J here", "don't mock that database"):
        sessions_with(project, 3, lambda said=said: [prompt(said)])
    night(project)
    editor = "sh -c 'echo Mind the name. >> \"$0\"'"
    with Terminal("reflect", "review", "--project", project, rows=100, EDITOR=editor) as terminal:
        terminal.wait_for("[q]uit?")
        assert "deferred 2× already" in terminal.text
        assert (terminal.colour_of("-Run scripts"), terminal.colour_of("+Run scripts")) == (
            "red",
            "green",
        )
        for keys, answer in [
            ("e\n", "+Mind the name."),
            ("a\n", "Finding 2 of 3"),
            ("?\n", "reject it for good"),
            ("a\nr not ours\n", r"[red]tabs\x1b[2J"),
            ("s\n", "Skipped"),
        ]:
            terminal.type(keys)
            terminal.wait_for(answer)
        assert terminal.exit_code() == 0
    assert [finding["status"] for finding in findings(project)] == ["open", "applied", "rejected"]
    assert findings(project)[2]["history"][-1]["note"] == "not ours"
    assert project.git("show", "HEAD:CLAUDE.md").endswith("run_tests.sh first.\nMind the name.")


def test_a_finding_with_no_patch_can_be_given_one(project):
    project.commit({"AGENTS.md": INSTRUCTIONS})
    mistake_in(project, 3)
    night(project)
    with Terminal(
        "reflect", "review", "--project", project, EDITOR="sh -c 'echo Look first. >> \"$0\"'"
    ) as terminal:
        terminal.type("e\n\nq\n")
        assert terminal.exit_code() == 0
    assert findings(project)[0]["patch"]["file"] == "AGENTS.md"


def test_a_run_shows_a_progress_bar_only_on_a_terminal(project):
    mistake_in(project, 3)
    with Terminal("reflect", "run", "--project", project) as terminal:
        terminal.wait_for("Next: omcd reflect review")
        assert b"Reflecting" in terminal.raw
    assert reflect(project, "run").err == ""
