"""`4-findings` is what the release with ledger.db 3 found in three sessions of each lesson.

Each finding was then rejected, skipped or given a draft.
"""

import pytest

from omcd.reflect.repository import Repository
from tests.reflect.test_lessons import misses, ran, said
from tests.support.formats import restore
from tests.support.records import failure
from tests.support.reflecting import findings, mistake_in, night, sessions_with

FILES = {"CLAUDE.md": "# Api\n\nRun scripts/run-tests.sh first.\n", "scripts/run_tests.sh": ""}
FAILED_THEN = [
    ("ls *.tmp", "zsh: no matches found: *.tmp"),
    ("/usr/bin/find . --deep", "find: unknown option --deep", "/usr/bin/find ."),
    ("command gh pr view --short", "unknown flag: --short", "command gh pr view"),
    ("frob x", "bash: frob: command not found", "brew install frob", "frob x"),
    ("python -m lint", "python: No module named lint", "pip install lint", "python -m lint"),
    ("npm test", "PreToolUse:Bash hook error: use pnpm", "pnpm test"),
]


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
