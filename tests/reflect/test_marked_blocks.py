"""A rule must outlast the programs that rewrite a block of an instruction file."""

import pytest

from omcd.reflect.marked_blocks import without_blocks
from tests.support.records import prompt
from tests.support.reflecting import findings, night, reflect, sessions_with

INSIDE = "# Tool\n\n## Rules\n\n- Update the docs with each change.\n"
MARKS = [
    ("<!-- OMC:START -->\n<!-- OMC:VERSION:5.5.0 -->", "<!-- OMC:END -->"),
    ("<!-- BEGIN TRACKER v:1 hash:ab12 -->", "<!-- END TRACKER -->"),
    ("<!-- nx configuration start-->", "<!-- nx configuration end-->"),
    ("<!-- tool-notes v2 -->", "<!-- /tool-notes -->"),
    ("<tool-guidelines>", "</tool-guidelines>"),
    ("# >>> tool >>>", "# <<< tool <<<"),
]


def applied_to(project, text):
    project.commit({"CLAUDE.md": text})
    for words in ("please update the docs too", "also update the README", "update the docs now"):
        sessions_with(project, 1, lambda words=words: [prompt(words)])
    night(project)
    [finding] = findings(project)
    assert reflect(project, "apply", finding["id"]).code == 0
    return finding["id"], (project.path / "CLAUDE.md").read_text()


@pytest.mark.parametrize(("opening", "closing"), MARKS)
def test_a_rule_goes_outside_the_block_which_is_no_rule_of_the_team(project, opening, closing):
    block = f"{opening}\n{INSIDE}{closing}\n"
    _, text = applied_to(project, block)
    assert text.startswith(block)
    assert "README" in text.removeprefix(block)


def test_no_patch_may_change_a_block(project):
    project.commit({"CLAUDE.md": f"<!-- OMC:START -->\n{INSIDE}<!-- OMC:END -->\n"})
    sessions_with(project, 3, lambda: [prompt("please update the docs too")])
    night(project)
    patch = ("--file", "CLAUDE.md", "--old-text", "## Rules", "--new-text", "## Rules\n- Mine")
    refusal = reflect(project, "set-patch", findings(project)[0]["id"], *patch).refusal
    assert "<!-- OMC:START -->" in refusal


@pytest.mark.parametrize(
    "text",
    [
        "<!-- Keep this short. -->\n- Be brief.\n<!-- Read to the end. -->\n",
        "<!-- OMC:START -->\n- Be brief.\n",
        "<rules>\n- Be brief.\n</rules>\n",
        "```\n<!-- A:START -->\n```\n- Be brief.\n```\n<!-- A:END -->\n```\n",
        "<!-- A:START -->\n<!-- A:END -->\n- Be brief.\n<!-- A:START -->\n<!-- A:END -->\n",
    ],
)
def test_what_only_looks_like_a_block_is_the_teams_own(text):
    assert "- Be brief." in without_blocks(text)
