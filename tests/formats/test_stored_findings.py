"""`4-findings` is what the release with ledger.db 3 found in three sessions of each lesson.

Each finding was then rejected, skipped or given a draft.

`12-findings` is what the release with ledger.db 4 found in the same sessions, with a model's answer
for ANSWERED. Its findings were in turn left alone, rejected, skipped and given a draft.
"""

import json

import pytest

from omcd.reflect.repository import Repository
from tests.reflect.test_lessons import misses, ran, said
from tests.support.formats import restore
from tests.support.records import failure
from tests.support.reflecting import findings, mistake_in, night, reflect, sessions_with, store

FILES = {"CLAUDE.md": "# Api\n\nRun scripts/run-tests.sh first.\n", "scripts/run_tests.sh": ""}
FAILED_THEN = [
    ("ls *.tmp", "zsh: no matches found: *.tmp"),
    ("/usr/bin/find . --deep", "find: unknown option --deep", "/usr/bin/find ."),
    ("command gh pr view --short", "unknown flag: --short", "command gh pr view"),
    ("frob x", "bash: frob: command not found", "brew install frob", "frob x"),
    ("python -m lint", "python: No module named lint", "pip install lint", "python -m lint"),
    ("npm test", "PreToolUse:Bash hook error: use pnpm", "pnpm test"),
]
ANSWERED = ("move the ticket to QA", "QA gets the ticket", "give QA the ticket")


def lessons_in(project, number):
    mistake_in(project, number)
    misses(project, "docs/plan.md", number)
    for text in ("update the changelog too", "address the review comments", "No, use make clean"):
        said(project, *[text] * number)
    for command, error, *then in FAILED_THEN:

        def records(command=command, error=error, then=then):
            return [*failure(error, command=command), *(r for each in then for r in ran(each))]

        sessions_with(project, number, records)


def decisions(project):
    return {
        each["id"]: (
            each["status"],
            each.get("skipped"),
            each.get("patch_drafted_at") and each["patch"],
        )
        for each in findings(project)
    }


@pytest.mark.parametrize("decision", ["rejected", "skipped", "drafted"])
def test_no_decision_is_lost_and_no_finding_is_doubled(project, decision):
    project.commit(FILES)
    restore(f"4-findings/{decision}", project)
    before = decisions(project)
    lessons_in(project, 4)
    for _ in range(2):
        night(project)
        after = decisions(project)
        assert {key: after[key] for key in before} == before
        new = [each["title"] for each in findings(project) if each["id"] not in before]
        assert (len(before), new) == (11, [])
    sessions = {len(each["sessions"]) for each in findings(project)}
    assert sessions == {3 if decision == "rejected" else 7}


def test_findings_are_migrated_on_the_first_night_only(project):
    project.commit(FILES)
    restore("4-findings/skipped", project)
    path = Repository.at(str(project.path)).store_folder / "findings.jsonl"
    as_released = path.read_text()
    night(project)
    old_pattern = '"refused:flag command gh pr'
    assert old_pattern in as_released
    assert old_pattern not in path.read_text()
    path.write_text(as_released)
    night(project)
    assert old_pattern in path.read_text()


def test_answered_and_decided_findings_open_whole_and_outlast_the_nights(project):
    project.commit(FILES)
    restore("12-findings", project)
    released = map(json.loads, (store(project) / "findings.jsonl").read_text().splitlines())
    assert {each["id"]: each for each in findings(project)} == {
        each["id"]: each for each in released
    }
    before = decisions(project)
    lessons_in(project, 4)
    said(project, *ANSWERED)
    for _ in range(2):
        night(project)
        assert decisions(project) == before
    [ticket] = [each for each in findings(project) if each["title"] == "Tickets go to QA"]
    assert (len(ticket["sessions"]), reflect(project, "apply", ticket["id"]).code) == (6, 0)
    assert project.git("show", "HEAD:CLAUDE.md").endswith("## Lessons\n\n- Move the ticket to QA.")
