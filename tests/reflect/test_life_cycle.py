import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reflecting import (
    INSTRUCTIONS,
    findings,
    mistake,
    mistake_in,
    night,
    open_finding,
    reflect,
    sessions_with,
    store,
)
from tests.support.world import claude_home, read, snapshot, write

DRAFT = ("--file", "CLAUDE.md", "--old-text", "", "--new-text", "Mind the name.")


def test_a_pattern_is_watched_and_opens_at_three_sessions(project):
    ids = set()
    for expected in ("watch", "watch", "open"):
        mistake_in(project, 1)
        night(project)
        [finding] = findings(project)
        ids.add(finding["id"])
        assert (finding["status"], len(ids)) == (expected, 1)
        assert len(reflect(project, "list", "--json").records) == (expected == "open")


def test_a_draft_and_its_skips_outlast_the_night_until_a_new_patch_comes(project):
    finding_id = open_finding(project)
    for arguments in (
        ("set-patch", finding_id, *DRAFT),
        ("skip", finding_id),
        ("skip", finding_id),
    ):
        reflect(project, *arguments)
    [drafted] = findings(project)
    mistake_in(project, 1)
    assert night(project)["folded"] == 1
    [folded] = findings(project)
    kept = ("id", "patch", "patch_drafted_at", "skipped", "history")
    assert [folded[key] for key in kept] == [drafted[key] for key in kept]
    assert (folded["skipped"]["count"], len(folded["sessions"])) == (2, 4)

    project.git("mv", "scripts/run_tests.sh", "scripts/runtests.sh")
    mistake_in(project, 1)
    night(project)
    [replaced] = findings(project)
    assert (replaced["patch"]["new_text"], replaced["skipped"]["count"]) == (
        "scripts/runtests.sh",
        2,
    )
    assert ("patch_drafted_at" in replaced, replaced["history"][-1]["patch"]) == (
        False,
        drafted["patch"],
    )


def test_a_rejected_pattern_stays_rejected(project):
    finding_id = open_finding(project)
    reflect(project, "reject", finding_id)
    before = findings(project)
    mistake_in(project, 5)
    night(project)
    assert findings(project) == before
    assert "rejected already" in reflect(project, "apply", finding_id).refusal


def test_a_patched_pattern_returns_only_from_a_session_begun_after_the_patch(project):
    finding_id = open_finding(project)
    reflect(project, "apply", finding_id)
    for begun_before in sessions_with(project, 3, list, minutes=5):
        project.transcript(mistake(), minutes=-1, session=begun_before, append=True)
    assert (night(project)["regressed"], len(findings(project))) == (0, 1)
    later = mistake_in(project, 1, minutes=-1)
    assert "Regressed (1)" in reflect(project, "run").out
    regression, applied = findings(project)
    assert (regression["status"], regression["regression_of"], regression["sessions"]) == (
        "open",
        finding_id,
        later,
    )
    assert applied["status"] == "applied"


def test_the_log_has_a_line_for_each_decision(project):
    finding_id = open_finding(project)
    for arguments in (
        ("skip", finding_id),
        ("set-patch", finding_id, *DRAFT),
        ("apply", finding_id),
    ):
        reflect(project, *arguments)
    lines = (store(project) / "reflect.log").read_text().splitlines()
    assert [line.split()[1:3] for line in lines] == [
        [word, finding_id] for word in ("SKIPPED", "DRAFTED", "APPLIED")
    ]


@pytest.mark.parametrize(
    "damaged", [b'{"id": "x", "sta', b"\xff\xfe", b"[]", b'{"id":"x","pattern":"p","status":"?"}']
)
def test_unknown_fields_survive_and_a_damaged_line_is_named_and_kept(project, damaged):
    finding_id = open_finding(project)
    path = store(project) / "findings.jsonl"
    record = read(path) | {
        "mine": {"ž": None},
        "skipped": {"count": "2", "why": "later"},
        "patch": None,
    }
    write(path, b"\xef\xbb\xbf" + json.dumps(record).encode() + b"\r\n" + damaged)
    write(store(project) / "state.json", {"format": 1, "mine": 1})
    assert "findings.jsonl line 2 is damaged" in reflect(project, "skip", finding_id).err
    mistake_in(project, 1)
    assert "line 2 is damaged" in reflect(project, "run").out
    [finding] = findings(project)
    assert (finding["mine"], finding["skipped"]["count"], finding["skipped"]["why"]) == (
        {"ž": None},
        3,
        "later",
    )
    assert (path.read_bytes().split(b"\n")[1], read(store(project) / "state.json")["mine"]) == (
        damaged,
        1,
    )


@pytest.mark.parametrize("name", ["findings.jsonl", "state.json"])
def test_a_store_from_a_newer_omcd_is_refused_and_left(project, name):
    open_finding(project)
    write(store(project) / name, json.dumps(read(store(project) / name) | {"format": 2}))
    before = snapshot(store(project))
    assert "newer omcd" in reflect(project, "run").refusal
    assert snapshot(store(project)) == before


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(["night", "quiet night", "skip", "draft", "reject", "forget"]), max_size=8
    )
)
def test_no_order_of_operations_loses_a_draft_a_skip_or_a_rejection(project, operations):
    for folder in (store(project), claude_home()):
        shutil.rmtree(folder, ignore_errors=True)
    write(project.path / "CLAUDE.md", INSTRUCTIONS)
    write(project.path / "scripts" / "run_tests.sh", "")
    mistake_in(project, 3)
    night(project)
    [finding] = findings(project)
    expected = {"status": "open", "skips": 0, "text": finding["patch"]["new_text"]}
    for number, operation in enumerate(operations):
        if operation == "forget":
            (store(project) / "ledger.db").unlink(missing_ok=True)
        elif operation.endswith("night"):
            mistake_in(project, operation == "night")
            night(project)
        else:
            drafting = ("set-patch", finding["id"], *DRAFT[:-1], f"v{number}")
            outcome = reflect(
                project, *drafting if operation == "draft" else (operation, finding["id"])
            )
            assert outcome.code == (0 if expected["status"] == "open" else 2)
            expected |= (
                {}
                if outcome.code
                else {
                    "draft": {"text": f"v{number}"},
                    "skip": {"skips": expected["skips"] + 1},
                    "reject": {"status": "rejected"},
                }[operation]
            )
        [finding] = findings(project)
        skips = finding.get("skipped", {}).get("count", 0)
        assert {
            "status": finding["status"],
            "skips": skips,
            "text": finding["patch"]["new_text"],
        } == expected
