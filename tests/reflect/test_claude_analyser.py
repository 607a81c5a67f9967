"""The model's pass, against a script that answers as `claude -p` does."""

import json
import uuid

import pytest
from freezegun import freeze_time

from omcd.claude.headless import read_turn
from tests.support.commands import audit_log, kinds
from tests.support.records import prompt
from tests.support.reflecting import (
    answer,
    fake_claude,
    findings,
    lesson,
    mistake_in,
    night,
    open_finding,
    reflect,
    sessions_with,
)
from tests.support.world import DAY, KEY, Project, ago, snapshot, write

pytestmark = pytest.mark.slow

SAID = "Why is this indented with tabs?"
RULE = "Indent with spaces."


def complaints(project, number=3):
    return sessions_with(project, number, lambda: [prompt(SAID)])


def requests(home):
    lines = (home / "requests").read_text().splitlines() if (home / "requests").exists() else []
    return [json.loads(line) for line in lines[1::2]]


def test_a_finding_is_made_from_ids_and_a_bad_one_is_dropped_by_name(project, home):
    sessions = complaints(project)
    invented = lesson("Words that nobody said", title="Invented")
    elsewhere = lesson(SAID, title="Hook", rule=RULE, file=".git/hooks/pre-commit")
    fake_claude(answer(invented, elsewhere, lesson(SAID, rule=RULE)))
    report = reflect(project, "run").out
    assert '"Invented": unknown id' in report
    assert '"Hook": .git/hooks/pre-commit' in report
    [finding] = findings(project)
    assert (finding["status"], finding["patch"]["new_text"]) == (
        "open",
        f"## Lessons\n\n- {RULE}\n",
    )
    assert sorted(finding["sessions"]) == sorted(sessions)
    assert not (project.path / "CLAUDE.md").exists()


def test_a_second_night_with_nothing_new_sends_nothing(project, home):
    complaints(project)
    fake_claude(answer())
    assert [night(project)["model"]["batches"] for _ in range(2)] == [1, 0]
    assert (len(requests(home)), night(project)["unread_sentences"]) == (1, 0)


def test_a_request_that_comes_once_a_night_in_other_words_reaches_the_model_together(project, home):
    said = ["move the ticket to QA", "QA gets the ticket now", "gib das Ticket an die QS"]
    fake_claude(answer())
    for each in said:
        sessions_with(project, 1, lambda each=each: [prompt(each)])
        night(project)
    assert all(each in str(requests(home)[-1]["said"]) for each in said)


def test_each_thing_and_each_instruction_file_goes_once_in_a_run(project, home):
    sections = [f"# Part {n}\n\n{'Be brief. ' * 60}\n\n" for n in range(4)]
    project.commit({"CLAUDE.md": "".join(sections)})
    sessions_with(
        project, 40, lambda: [prompt(f"Rename it to {uuid.uuid4().hex[:12]}, {'so ' * 60}")]
    )
    fake_claude(answer(), "batch_bytes = 4096")
    night(project)
    first, *others = sent = requests(home)
    lines = [line for request in sent for line in request["said"]]
    assert (len(lines), len(set(lines))) == (41, 41)
    [file] = first["instruction_files"]
    assert (file["text"].split(), file["is_whole"]) == ("".join(sections[:2]).split(), False)
    assert others
    assert not any(request["instruction_files"] for request in others)


@pytest.mark.parametrize("decision", ["reject", "set-patch"])
def test_it_sees_instructions_and_known_findings_and_cannot_overrule_a_person(
    project, home, decision
):
    finding_id = open_finding(project)
    draft = ("--file", "CLAUDE.md", "--new-text", "Mine") if decision != "reject" else ()
    reflect(project, decision, finding_id, *draft)
    [before] = findings(project)
    complaints(project)
    fake_claude(answer(lesson(SAID, finding=finding_id, rule=RULE)))
    night(project)
    [request], [after] = requests(home), findings(project)
    assert [file["file"] for file in request["instruction_files"]] == ["CLAUDE.md"]
    assert [(k["id"], k["status"]) for k in request["known_findings"]] == [
        (finding_id, before["status"])
    ]
    assert (after["status"], after["patch"]) == (before["status"], before["patch"])


def test_a_dry_run_shows_exactly_what_would_be_sent_and_stores_nothing(project, home):
    write(project.path / "CLAUDE.md", f"See @secrets.txt and use {KEY}")
    mistake_in(project, 3)
    fake_claude(answer())
    night(project, "--analyser", "rules")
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
    complaints(project)
    then = {
        "succeeds": answer(lesson(SAID)),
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
    complaints(project)
    fake_claude(f"touch {project.path}/{written}\n{answer(lesson(SAID))}")
    assert reflect(project, "run").code == code


def test_a_failure_loses_nothing_and_is_not_called_no_findings(project):
    complaints(project)
    mistake_in(project, 3)
    fake_claude("echo 'Not logged in' >&2; exit 1")
    outcome = reflect(project, "run")
    assert (outcome.code, "FAILED" in outcome.out, "Not logged in" in outcome.err) == (
        1,
        True,
        True,
    )
    assert (kinds(audit_log())[-1], len(findings(project))) == ("reflect.failed analyser", 1)
    fake_claude(answer(lesson(SAID)))
    with freeze_time(ago(-40 * DAY)):
        assert night(project)["new"] == 1


def test_it_waits_while_a_session_is_busy(project, home):
    complaints(project)
    fake_claude(answer(lesson(SAID)))
    project.register(status="busy")
    assert ("is busy" in night(project)["model"]["paused"], requests(home)) == (True, [])
    project.register(status="idle")
    assert night(project)["new"] == 1


def test_a_backlog_goes_in_bounded_batches_under_one_cap_for_all_repositories(project, home):
    other = Project(home / "web")
    for each in (project, other):
        sessions_with(each, 25, lambda: [prompt(f"{uuid.uuid4().hex[:12]} {'word ' * 70}")])
    fake_claude(answer(cost=0.5), "batch_bytes = 4096\nnightly_cost_cap = 1.0")
    assert [night(each)["model"]["batches"] for each in (project, project, other)] == [2, 0, 0]
    with freeze_time(ago(-DAY)):
        assert night(project)["model"]["sessions_waiting"] == 0
    assert all(len(json.dumps(request["said"])) <= 4096 for request in requests(home))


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
