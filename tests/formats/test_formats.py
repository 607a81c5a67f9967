"""What a release has stored opens whole in every later one.

Each numbered folder is what omcd wrote in that format, with databases as SQL. Never edit one.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from tests.support.commands import omcd, sweep
from tests.support.reflecting import INSTRUCTIONS, findings, reflect, store
from tests.support.world import A, B, data_folder, read, write


@pytest.fixture(autouse=True, params=["1"])
def stored(request, project, home):
    source = Path(__file__).with_name(request.param)
    places = {"reflect": store(project), "state": project.state, "omcd.toml": home / ".config/omcd"}
    with freeze_time("2026-03-01 12:05"):
        for file in filter(Path.is_file, source.rglob("*")):
            first, *rest = file.relative_to(source).parts
            target = places.get(first, data_folder()).joinpath(*rest or [first])
            text = file.read_text().replace("@HOME@", str(home))
            if target.suffix == ".sql":
                with closing(sqlite3.connect(write(target.with_suffix(""), b""))) as database:
                    database.executescript(text)
            else:
                write(target, text)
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
    assert ("100.0 (3 of 3) (previous 100.0)" in shown, shown.count("Fix the basket")) == (True, 3)
    project.commit({"CLAUDE.md": INSTRUCTIONS})
    reflect(project, "apply", finding["id"])
    assert (project.path / "CLAUDE.md").read_text() == INSTRUCTIONS + "Mind the name.\n"
    assert len((store(project) / "reflect.log").read_text().splitlines()) == 3
