"""What a release has stored opens whole in every later one.

Each folder is what a release wrote, named for omcd.db's format, with databases as SQL.
 Never edit one.
"""

import hashlib
import importlib
import json
import pkgutil
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from freezegun import freeze_time

import omcd as package
from omcd.config.loading import load_settings
from omcd.model.stored import Stored
from omcd.store.migrations import MIGRATIONS
from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.crashes import crashes
from tests.support.formats import restore
from tests.support.reflecting import INSTRUCTIONS, findings, reflect, store
from tests.support.world import A, B, data_folder, read, snapshot


@pytest.fixture(autouse=True)
def stored(project):
    with freeze_time("2026-03-01 12:05"):
        restore("1", project)
        yield


def test_settings():
    settings = load_settings()
    assert (settings.agent_stale_threshold.seconds, settings.reflect.at.hour) == (240, 4)


def test_the_audit_log_the_journal_and_the_quarantine(project):
    assert sweep() == []  # The undone expiry keeps its reprieve.
    actions = {
        e.get("mode", "agent"): e["action_id"] for e in omcd("log", "--json").records if "path" in e
    }
    assert [omcd("undo", actions[name]).code for name in ("agent", "ralph", "swarm", "team")] == [
        0,
        0,
        0,
        2,
    ]
    assert project.statuses() == {"ghost": "running"}
    assert read(project.folder(A) / "ralph-state.json")["active"]
    assert read(project.folder(B) / "team-state.json")["active"]
    assert (project.state / "swarm.db").read_bytes() == b"SQLite format 3\0\xff"


def test_the_reflect_store(project):
    [finding] = findings(project)
    assert (finding["status"], len(finding["sessions"]), finding["skipped"]["count"]) == (
        "open",
        3,
        1,
    )
    shown = reflect(project, "run", "--dry-run", "--analyser", "claude").out
    assert ("100.0 (3 of 3) (previous 100.0)" in shown, "[1,2,3] Fix the basket" in shown) == (
        True,
        True,
    )
    project.commit({"CLAUDE.md": INSTRUCTIONS})
    reflect(project, "apply", finding["id"])
    assert (project.path / "CLAUDE.md").read_text() == INSTRUCTIONS + "Mind the name.\n"
    assert len((store(project) / "reflect.log").read_text().splitlines()) == 3


def formats():
    paths = (data_folder() / "omcd.db", next(data_folder().parents[1].rglob("ledger.db")))
    found = []
    for path in paths:
        with closing(sqlite3.connect(path)) as database:
            found.append(database.execute("PRAGMA user_version").fetchone()[0])
    return found


def test_looking_migrates_nothing_on_disk(project, home):
    before = snapshot(home)
    action_id = omcd("log", "--json").records[0]["action_id"]
    assert omcd("status", "--json", project).records[-1]["failures"] == []
    assert f"omcd undo {action_id}" in omcd("why", action_id).out
    assert reflect(project, "run", "--dry-run").code == 0
    assert snapshot(home) == before


def test_sigkill_at_every_statement_of_a_migration_loses_nothing(project, home):
    [action_id] = [e["action_id"] for e in omcd("log", "--json").records if "agent_id" in e]
    seen = set()
    for _ in crashes(home, "sweep", "--dry-run", project, between_statements=True):
        seen.add(formats()[0])
        assert (omcd("undo", action_id).code, project.statuses()) == (0, {"ghost": "running"})
    assert seen == {1, len(MIGRATIONS)}


def test_sigkill_at_every_statement_of_the_ledgers_migration_loses_nothing(project, home):
    for _ in crashes(home, "reflect", "run", "--project", project, between_statements=True):
        if formats()[1] > 1:
            break
        shown = reflect(project, "run", "--dry-run", "--analyser", "claude").out
        assert re.search(r"\[\d,\d,\d\] Fix the basket", shown)
    assert formats()[1] > 1


def test_an_incident_of_format_1_is_neither_logged_again_nor_forgotten(project):
    task = project.deadlock()[0]
    team = str(task.parents[1])
    identity = json.dumps(["deadlock.detected", f"{team}#1,2,3", "cycle"])
    opening = {"event": "deadlock.detected", "reason": "cycle", "message": "m", "path": team}
    row = (
        json.dumps(f"{project.path}/.omc"),
        hashlib.sha256(identity.encode()).hexdigest(),
        json.dumps({"subject": f"{team}#1,2,3", "opening": opening | {"dry_run": False}}),
    )
    with closing(sqlite3.connect(data_folder() / "omcd.db")) as database, database:
        database.execute("INSERT INTO incidents VALUES (?, 0, ?, ?)", row)
    logged = len(audit_log())
    sweep(project)
    project.task(1)
    sweep(project)
    assert kinds(audit_log()[logged:]) == ["incident.cleared cycle"]


def test_no_stored_name_is_lost():
    """A new field goes into names.txt. One that is renamed there needs a migration."""
    for module in pkgutil.walk_packages(package.__path__, "omcd."):
        importlib.import_module(module.name)
    stored = (" ".join(sorted(each.__struct_encode_fields__)) for each in Stored.__subclasses__())
    assert sorted(stored) == Path(__file__).with_name("names.txt").read_text().splitlines()
