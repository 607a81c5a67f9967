"""What the release with omcd.db 4, ledger.db 3 and usage.db 1 stored."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from omcd.claude.source import ClaudeTranscripts
from omcd.config.loading import load_settings
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from tests.support.commands import audit_log, omcd, sweep
from tests.support.crashes import crashes
from tests.support.formats import restore
from tests.support.reflecting import findings
from tests.support.world import A, B, claude_home, data_folder, read, snapshot

C = "cccccccc-3333-4333-8333-333333333333"


@pytest.fixture(autouse=True)
def stored(project, child):
    with freeze_time("2026-03-01 12:05"):
        restore("4", project, child.pid)
        project.register(C, child.pid, minutes=10, name="orders", procStart=None)
        yield


def costs():
    rows = (row for row in omcd("report", "--json").records if row["section"] == "session")
    return {row["session_id"]: (row["cost_usd"], row["account"]) for row in rows if row["tokens"]}


def test_usage_survives_the_migration_and_a_new_fold_and_counts_once(monkeypatch):
    expected = {A: (3, str(claude_home())), B: (4, str(claude_home()))}
    assert costs() == expected
    monkeypatch.setattr(ClaudeTranscripts, "fold_version", 1)
    assert costs() == expected
    with closing(sqlite3.connect(data_folder() / "usage.db")) as database:
        assert database.execute("SELECT fold FROM bookmarks").fetchall() == [(1,)]


def test_sigkill_at_every_statement_of_the_migration_of_usage_loses_nothing(home):
    for _ in crashes(home, "report", between_statements=True):
        assert {key: cost for key, (cost, _) in costs().items()} == {A: 3, B: 4}


def test_each_kind_of_action_can_be_undone_and_no_incident_is_logged_again(project):
    logged = len(audit_log())
    assert "session.paused" in omcd("status", "--json").out
    sweep(project)
    assert audit_log()[logged:] == []
    actions = [event["action_id"] for event in audit_log() if "action_id" in event]
    assert [omcd("undo", action).code for action in actions] == [0] * 4
    assert (project.statuses(), read(project.folder(A) / "ralph-state.json")["active"]) == (
        {"ghost": "running"},
        True,
    )
    assert ((project.state / "swarm.db").exists(), list(data_folder().glob("brake/*.marker"))) == (
        True,
        [],
    )


def test_findings_keep_their_skips_and_rejections(project):
    found = sorted((each["status"], bool(each.get("skipped"))) for each in findings(project))
    assert found == [("open", True), ("rejected", False)]


def test_looking_migrates_nothing_on_disk(home):
    before = snapshot(home)
    assert omcd("status", "--json").records[-1]["failures"] == []
    assert (omcd("doctor").code, snapshot(home)) == (0, before)


@pytest.mark.parametrize("was_waiting", [False, True])
def test_only_a_message_that_was_still_waiting_is_sent_after_the_upgrade(project, was_waiting):
    with closing(sqlite3.connect(data_folder() / "omcd.db")) as database, database:
        if was_waiting:
            database.execute(
                "INSERT INTO outbox SELECT NULL, 'e', scope || key, '{}', '', 1, '' FROM incidents"
            )
    sweep(project)
    with open_database() as database:
        letters = Outbox(database, load_settings()).unsent("json://phone", datetime.now(UTC))
    assert bool(letters) == was_waiting
