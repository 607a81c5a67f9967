"""What the release with omcd.db 12, ledger.db 4 and usage.db 2 stored."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from omcd.store.migrations import MIGRATIONS
from tests.support.commands import audit_log, eventually, omcd, sweep
from tests.support.formats import restore
from tests.support.reflecting import findings, night, store
from tests.support.world import A, B, age, claude_home, data_folder, read, snapshot

C = "cccccccc-3333-4333-8333-333333333333"
D = "dddddddd-4444-4444-8444-444444444444"


@pytest.fixture(autouse=True)
def stored(project, child):
    with freeze_time("2026-03-01 12:05"):
        restore("12", project, child.pid)
        age(project.transcripts / f"{D}.jsonl", 25)
        project.register(C, child.pid, minutes=15, name="orders", procStart=None)
        yield


def troubles():
    rows = omcd("status", "--json").records
    assert rows[-1]["failures"] == []
    return {row["event"]: row["muted"] for row in rows if row["section"] == "attention"}


def test_settings_and_the_usage_of_deleted_transcripts_are_as_they_were():
    settings = load_settings()
    assert (settings.debris_age, settings.loop_threshold) == (timedelta(days=2), 12)
    rows = omcd("report", "--json").records
    assert {r["session_id"]: r["cost_usd"] for r in rows if r.get("models")} == {A: 3, B: 4}


def test_a_rejected_finding_stays_rejected_and_the_ledger_keeps_its_sessions(project):
    def sessions():
        with closing(sqlite3.connect(store(project) / "ledger.db")) as ledger:
            return ledger.execute("SELECT count(*) FROM sessions").fetchone()[0]

    before = sessions()
    assert night(project)["new"] == 0
    assert [(f["status"], len(f["sessions"])) for f in findings(project)] == [("rejected", 3)]
    assert sessions() >= before == 3


def test_the_troubles_the_pause_and_the_mute_stand_and_looking_migrates_nothing(home):
    before = snapshot(home)
    expected = {"session.paused": True, "session.halted": False, "deadlock.detected": False}
    assert (troubles(), omcd("doctor").code, snapshot(home)) == (expected, 0, before)


def test_nothing_is_logged_again_and_only_the_notification_that_waited_is_sent():
    logged = len(audit_log())
    sweep()
    with open_database() as database:
        unsent = Outbox(database, load_settings()).unsent("json://phone", datetime.now(UTC))
    assert audit_log()[logged:] == []
    assert [each.event for each in unsent.values()] == ["deadlock.detected"]


def test_a_stored_trouble_can_be_dismissed_which_migrates_the_database():
    assert omcd("dismiss", D).code == 0
    assert "session.halted" not in troubles()
    with closing(sqlite3.connect(data_folder() / "omcd.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS),)


def test_the_installed_hook_holds_its_pause_until_unpause(child):
    sweep()  # This renews the hook's scripts.
    [hook] = read(claude_home() / "settings.json")["hooks"]["PreToolUse"][0]["hooks"]
    variables = os.environ | {"CLAUDE_PID": str(child.pid), "CLAUDE_CODE_SESSION_ID": C}
    command = ["/bin/sh", "-c", hook["command"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=variables, text=True) as running:
        try:
            running.stdin.write(json.dumps({"session_id": C}))
            running.stdin.close()
            eventually(lambda: running.poll() is not None or "been paused" in omcd("status").out)
            assert running.poll() is None
        finally:
            omcd("unpause", "orders")
        assert running.wait() == 0


def test_each_action_can_be_undone(project):
    actions = [event["action_id"] for event in audit_log() if "action_id" in event]
    assert [omcd("undo", action).code for action in actions] == [0] * 4
    assert project.statuses() == {"ghost": "running"}
    assert read(project.folder("old-session") / "ralph-state.json")["active"]
    assert (project.state / "swarm.db").read_bytes() == b"SQLite format 3\0\xff"
    assert list(data_folder().glob("brake/*.marker")) == []
