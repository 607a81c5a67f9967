"""The model's pass, against a script that answers as `claude -p` does."""

import json

import pytest
from freezegun import freeze_time

from omcd.claude.headless import read_turn
from tests.support.commands import audit_log, kinds
from tests.support.records import prompt
from tests.support.reflecting import (
    answer,
    fake_claude,
    findings,
    mistake_in,
    night,
    open_finding,
    reflect,
    sessions_with,
)
from tests.support.world import DAY, KEY, Project, ago, snapshot, write

SAID = "Why is this indented with tabs?"
PATCH = {"file": "CLAUDE.md", "old_text": "", "new_text": "Indent with spaces."}


def found(sessions, quote=SAID, pattern="Tabs, not spaces", **more):
    evidence = [{"session": session, "quote": quote} for session in sessions]
    return {"pattern": pattern, "title": "Uses tabs", "evidence": evidence} | more


def complaints(project, number=3):
    return sessions_with(project, number, lambda: [prompt(SAID)])


def requests(home):
    lines = (home / "requests").read_text().splitlines() if (home / "requests").exists() else []
    return [json.loads(line) for line in lines[1::2]]


def test_only_evidence_that_is_in_the_digests_counts(project, home):
    sessions = complaints(project)
    invented = found(sessions, "Words that nobody said", "invented")
    fake_claude(answer(found([*sessions, "nobody"], patch=PATCH), invented))
    assert night(project)["model"]["batches"] == 1
    [finding] = findings(project)
    assert (finding["pattern"], finding["status"], finding["patch"]) == (
        "tabs-not-spaces",
        "open",
        PATCH,
    )
    assert sorted(finding["sessions"]) == sorted(sessions)
    night(project)
    assert len(requests(home)) == 1


def test_a_models_patch_passes_the_same_check(project):
    fake_claude(answer(found(complaints(project), patch=PATCH | {"file": ".git/hooks/pre-commit"})))
    night(project)
    assert "patch" not in findings(project)[0]


@pytest.mark.parametrize("decision", ["reject", "set-patch"])
def test_it_sees_instructions_and_known_patterns_and_cannot_overrule_a_person(
    project, home, decision
):
    finding_id = open_finding(project)
    reflect(
        project,
        decision,
        finding_id,
        *(("--file", "CLAUDE.md", "--new-text", "Mine") if decision != "reject" else ()),
    )
    [before] = findings(project)
    fake_claude(answer(found(complaints(project), pattern=before["pattern"], patch=PATCH)))
    night(project)
    [request], [after] = requests(home), findings(project)
    assert [file["file"] for file in request["instruction_files"]] == ["CLAUDE.md"]
    assert [(k["pattern"], k["wants_patch"]) for k in request["known_patterns"]] == [
        (before["pattern"], False)
    ]
    assert (after["status"], after["patch"]) == (before["status"], before["patch"])


def test_a_dry_run_shows_exactly_what_would_be_sent_and_stores_nothing(project, home):
    write(project.path / "CLAUDE.md", f"See @secrets.txt and use {KEY}")
    mistake_in(project, 3)
    fake_claude(answer())
    before = snapshot(home)
    shown = reflect(project, "run", "--dry-run", "--json").records[0]["input"]
    assert (snapshot(home), "@" in shown, KEY in shown) == (before, False, False)
    assert shown in reflect(project, "run", "--dry-run").out
    night(project)
    assert (home / "requests").read_text() == shown


@pytest.mark.parametrize("ending", ["succeeds", "fails", "times out"])
@pytest.mark.parametrize(
    "change",
    [
        "echo x >> tracked",
        "echo x >> untracked",
        "git add untracked",
        "git commit -qm x --allow-empty",
    ],
)
def test_the_fingerprint_guard_fires_however_the_turn_ends(project, change, ending):
    project.commit({"tracked": ""})
    write(project.path / "untracked", "")
    then = {
        "succeeds": answer(found(complaints(project))),
        "fails": "exit 1",
        "times out": "sleep 600",
    }
    limit = 'turn_time_limit = "2s"' if ending == "times out" else ""
    fake_claude(f"cd {project.path} && {change}\n{then[ending]}", limit)
    outcome = reflect(project, "run")
    assert (outcome.code, "fingerprint changed" in outcome.err, findings(project)) == (1, True, [])
    assert "fingerprint changed" in audit_log()[-1]["message"]


@pytest.mark.parametrize(("written", "code"), [(".omc/state/x", 0), ("x", 1)])
@pytest.mark.parametrize("is_git", [True, False])
def test_the_guard_overlooks_omcs_own_folder(home, is_git, written, code):
    project = Project(home / "api", git=is_git)
    project.state.mkdir(parents=True)
    fake_claude(f"touch {project.path}/{written}\n{answer(found(complaints(project)))}")
    assert reflect(project, "run").code == code


def test_a_failure_loses_nothing_and_is_not_called_no_findings(project):
    sessions = complaints(project)
    mistake_in(project, 3)
    fake_claude("echo 'Not logged in' >&2; exit 1")
    outcome = reflect(project, "run")
    assert (outcome.code, "FAILED" in outcome.out, "Not logged in" in outcome.err) == (
        1,
        True,
        True,
    )
    assert (kinds(audit_log())[-1], len(findings(project))) == ("reflect.failed analyser", 1)
    fake_claude(answer(found(sessions)))
    with freeze_time(ago(-40 * DAY)):
        assert night(project)["new"] == 1


def test_it_waits_while_a_session_is_busy(project, home):
    fake_claude(answer(found(complaints(project))))
    project.register(status="busy")
    assert ("is busy" in night(project)["model"]["paused"], requests(home)) == (True, [])
    project.register(status="idle")
    assert night(project)["new"] == 1


def test_a_backlog_goes_in_bounded_batches_under_one_cap_for_all_repositories(project, home):
    other = Project(home / "web")
    for each in (project, other):
        sessions_with(each, 12, lambda: [prompt("word " * 200)])
    fake_claude(answer(cost=0.5), "batch_bytes = 4096\nnightly_cost_cap = 1.0")
    assert [night(each)["model"]["batches"] for each in (project, project, other)] == [2, 0, 0]
    with freeze_time(ago(-DAY)):
        assert night(project)["model"]["sessions_waiting"] == 0
    assert all(len(json.dumps(request["sessions"])) < 4096 for request in requests(home))


def test_reflect_never_reads_its_own_analysers_sessions(project, home):
    complaints(project, 1)
    fake_claude(answer())
    night(project)
    project.transcript([prompt((home / "requests").read_text())] + [prompt("x")] * 5)
    assert night(project)["sessions_skipped"] == {"analyser": 1}


@pytest.mark.parametrize(
    ("code", "printed", "problem"),
    [
        (0, {"is_error": False, "structured_output": {}}, None),
        (0, [{"type": "system"}, {"is_error": False, "structured_output": {}}], None),
        (0, {"is_error": False, "subtype": "success", "result": "Prose."}, "prose"),
        (
            0,
            {"is_error": True, "subtype": "error_during_execution", "structured_output": {}},
            "during",
        ),
        (1, {"is_error": True, "subtype": "success", "result": f"429 {KEY}"}, "429 [redacted"),
        (1, {"is_error": True, "errors": ["Reached maximum budget"]}, "budget"),
        (1, None, "bad flag"),
    ],
)
def test_what_counts_as_an_answer(code, printed, problem):
    turn = read_turn(code, json.dumps(printed).encode(), b"bad flag")
    assert (turn.answer is None) == bool(problem)
    assert problem in turn.problem if problem else turn.problem is None
