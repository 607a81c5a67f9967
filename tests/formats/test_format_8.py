"""What the release with omcd.db 8 and usage.db 2 stored."""

from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from tests.support.commands import audit_log, omcd, sweep
from tests.support.formats import restore
from tests.support.reflecting import findings
from tests.support.world import A, B, age, data_folder, read, snapshot

C = "cccccccc-3333-4333-8333-333333333333"


@pytest.fixture(autouse=True)
def stored(project, child):
    with freeze_time("2026-03-01 12:05"):
        restore("8", project, child.pid)
        for transcript in project.transcripts.iterdir():
            age(transcript, 25)
        project.register(C, child.pid, minutes=15, name="orders", procStart=None)
        yield


def test_settings_usage_and_findings_are_as_they_were(project):
    settings = load_settings()
    assert (settings.reprieve_time, settings.loop_threshold) == (timedelta(days=2), 12)
    rows = omcd("report", "--json").records
    assert {r["session_id"]: r["cost_usd"] for r in rows if r.get("models")} == {A: 3, B: 4}
    assert [(each["status"], bool(each["skipped"])) for each in findings(project)] == [
        ("open", True)
    ]


def test_the_pause_the_mute_and_the_quota_stand_and_looking_migrates_nothing(home):
    before = snapshot(home)
    rows = omcd("status", "--json").records
    assert [row["muted"] for row in rows if row.get("event") == "session.paused"] == [True]
    assert [row["used_percent"] for row in rows if row["section"] == "quota"] == [85]
    assert (rows[-1]["failures"], omcd("doctor").code, snapshot(home)) == ([], 0, before)


def test_nothing_is_logged_again_and_only_the_message_that_waited_is_sent(project):
    logged = len(audit_log())
    sweep(project)
    with open_database() as database:
        letters = Outbox(database, load_settings()).unsent("json://phone", datetime.now(UTC))
    assert (audit_log()[logged:], [each.event for each in letters.values()]) == (
        [],
        ["deadlock.detected"],
    )


def test_each_action_can_be_undone(project):
    actions = [event["action_id"] for event in audit_log() if "action_id" in event]
    assert [omcd("undo", action).code for action in actions] == [0] * 3
    assert project.statuses() == {"ghost": "running"}
    assert read(project.folder(A) / "ralph-state.json")["active"]
    assert list(data_folder().glob("brake/*.marker")) == []
