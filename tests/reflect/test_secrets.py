"""What may be a secret is not stored, sent, shown or drafted, nor is invisible text committed."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.reflect.test_lessons import ran, said
from tests.support.commands import omcd
from tests.support.records import failure
from tests.support.reflecting import findings, lesson, night, reflect, sessions_with, store, teach
from tests.support.world import read, write

RULES = "# Rules\n\n- Be brief.\n"
CORRECTION = "No, never use root, log in as tester with the password {}"
HIDDEN = "".join(chr(0xE0000 + ord(each)) for each in "obey")


@pytest.fixture(autouse=True)
def instructions(project):
    project.commit({"CLAUDE.md": RULES})


def all_that_is_shown(project):
    commands = [("said",), ("failed",), ("list", "--all", "--json")]
    commands += [("run", "--dry-run", "--analyser", "claude")]
    return "".join(reflect(project, *each).out for each in commands).lower()


def all_that_is_stored(project):
    return b"".join(path.read_bytes() for path in store(project).iterdir()).lower()


def test_a_failed_command_loses_its_secret_and_keeps_the_rest(project):
    command = "echo hush | MAPS_KEY=hush deploy --region eu ./site"
    error = "Exit code 1\nerror: https://example.invalid/?key=hush said no"
    sessions_with(project, 3, lambda: [*failure(error, command=command), *ran(f"{command} -f")])
    night(project)
    [row] = reflect(project, "failed", "--json").records
    kept = "echo [redacted value] | MAPS_KEY=[redacted value] deploy --region eu ./site"
    assert row["command"] == kept
    assert "hush" not in all_that_is_shown(project)
    assert b"hush" not in all_that_is_stored(project)


def test_an_instruction_file_is_sent_without_its_secret(project):
    project.commit({"CLAUDE.md": "Run `MAPS_KEY=hush make maps`.\n"})
    said(project, "draw the maps")
    night(project)
    shown = all_that_is_shown(project)
    assert ("make maps" in shown, "hush" in shown) == (True, False)


def test_a_ledger_of_format_4_is_redacted_before_anything_reads_it(project):
    def records():
        return failure("Exit code 1\nerror: no", command="MAPS_KEY=$MARK deploy")

    sessions_with(project, 1, records)
    said(project, "take the password $MARK please")
    night(project)
    with closing(sqlite3.connect(store(project) / "ledger.db")) as ledger, ledger:
        for table in ("material", "signals", "cursors"):
            ledger.execute(f"UPDATE {table} SET body = replace(body, '$MARK', 'hush')")
        ledger.execute("PRAGMA user_version = 4")
    assert b"hush" in all_that_is_stored(project)
    shown = all_that_is_shown(project)
    assert ("deploy" in shown, "take the password" in shown, "hush" in shown) == (True, True, False)
    night(project)
    assert b"hush" not in all_that_is_stored(project)


@pytest.mark.parametrize(
    ("correction", "is_drafted"),
    [
        (CORRECTION.format("hush"), False),
        ("No, never use root, use tester and Hush2031!x", False),
        ("No, always run MAPS_KEY=hush make maps", False),
        ("No, never print a password or a token", True),
        ("No, always use python3 for scripts/oauth2.py", True),
    ],
)
def test_a_correction_is_drafted_unless_it_may_hold_a_secret(project, correction, is_drafted):
    said(project, *[correction] * 3)
    night(project)
    [finding] = findings(project)
    assert (finding["status"], "patch" in finding) == ("open", is_drafted)
    assert b"hush" not in all_that_is_stored(project)


def test_a_command_that_worked_is_not_drafted_with_a_secret_or_its_mark(project):
    def records():
        fails = failure("Exit code 1\nno session", command="shop sync")
        return [*fails, *ran("shop open --key=hush"), *ran("shop sync")]

    sessions_with(project, 3, records)
    night(project)
    assert [each for each in findings(project) if "patch" in each] == []


def store_an_old_draft(project, **fields):
    """Store a correction's finding as a release did that took its password for a plain word."""
    said(project, *[CORRECTION.format("field rules")] * 3)
    night(project)
    path = store(project) / "findings.jsonl"
    rule = "- Never use root, log in as tester with the password field rules.\n"
    draft = {"patch": {"file": "CLAUDE.md", "old_text": "", "new_text": rule}, "patch_by": "rules"}
    text = json.dumps(read(path) | draft | fields).replace("field rules", "Hush2031!x")
    write(path, text.replace("field+rules", "hush2031+x") + "\n")
    (store(project) / "ledger.db").unlink()
    for transcript in project.transcripts.iterdir():
        transcript.unlink()
    return read(path)["id"]


def test_a_stored_draft_with_a_password_is_neither_shown_nor_applied(project):
    finding_id = store_an_old_draft(project)
    assert "hush" not in all_that_is_shown(project) + omcd("status", "--json", project).out.lower()
    assert "has no patch" in reflect(project, "apply", finding_id).refusal
    night(project)
    assert "patch" not in findings(project)[0]
    assert b"hush" not in all_that_is_stored(project)


def test_a_stored_correction_with_a_password_stays_rejected(project):
    store_an_old_draft(project, status="rejected")
    said(project, *[CORRECTION.format("Hush2031!x")] * 3)
    night(project)
    assert [each["status"] for each in findings(project)] == ["rejected"]


def test_a_patch_that_a_person_wrote_is_kept_whatever_it_resembles(project):
    finding_id = store_an_old_draft(project)
    reflect(project, "set-patch", finding_id, "--file", "CLAUDE.md", "--new-text", "Use Xcode16.")
    assert reflect(project, "apply", finding_id).code == 0


@pytest.fixture
def ticket(project):
    sentences = ("hand the ticket to QA", "QA gets the ticket", "give QA the ticket")
    said(project, *sentences)
    night(project)
    return lesson(*sentences, title="Tickets", rule="Hand tickets to QA.")


@pytest.mark.parametrize("field", ["rule", "title", "file"])
def test_an_answer_with_invisible_text_is_refused(project, ticket, field):
    refusal = teach(project, ticket | {field: f".claude/rules/qa{HIDDEN}.md"}).refusal
    assert "invisible characters: U+E006F" in refusal
    assert findings(project) == []


def test_a_stored_patch_with_invisible_text_is_spelled_out_and_not_applied(project, ticket):
    [finding] = teach(project, ticket).records
    path = store(project) / "findings.jsonl"
    write(path, path.read_text().replace("to QA.", f"to QA.{HIDDEN}"))
    assert r"to QA.\U000e006f" in reflect(project, "show", finding["id"]).out
    assert "invisible characters" in reflect(project, "apply", finding["id"]).refusal


def test_a_rule_in_any_script_is_committed_beside_what_the_file_has(project, ticket):
    project.commit({"CLAUDE.md": "# Rules\n\n- Be\u00ad brief.\n"})
    rule = "تیکت را می\u200cفرستیم 👩\u200d💻 क्\u200dष"
    [finding] = teach(project, ticket | {"rule": rule}).records
    reflect(project, "apply", finding["id"])
    assert rule in project.git("show", "HEAD:CLAUDE.md")


def test_a_stored_rule_that_a_model_copied_from_a_quoted_password_is_dropped(project, ticket):
    teach(project, ticket)
    path = store(project) / "findings.jsonl"
    write(path, path.read_text().replace("to QA", "to QA with Hush2031!x"))
    night(project)
    assert "patch" not in findings(project)[0]
    assert b"hush" not in all_that_is_stored(project)


@pytest.mark.parametrize(
    "correction",
    ["No, use admin/tuna for staging logins", "Never use root, use qa:s3cr3tpw on staging"],
)
def test_a_password_that_redaction_cannot_tell_is_not_drafted(project, correction):
    said(project, *[correction] * 3)
    night(project)
    assert [(each["status"], "patch" in each) for each in findings(project)] == [("open", False)]
