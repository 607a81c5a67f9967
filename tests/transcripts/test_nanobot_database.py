"""nanobot's SQLite file, in the states that its end-to-end test does not reach."""

import json
import sqlite3
import zlib
from contextlib import closing

import pytest

from tests.support.reflecting import night, reflect
from tests.support.world import snapshot, stamp, write


@pytest.fixture
def folder(home, project):
    return write(home / ".nanobot" / "sessions" / "w1" / ".workspace", str(project.path)).parent


def opened(folder):
    database = sqlite3.connect(folder / "sessions.sqlite3", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL;"
        "CREATE TABLE sessions (key, created_at, updated_at, metadata, revision, generation);"
        "CREATE TABLE messages (session_key, position, record)"
    )
    return closing(database)


def chat(database, key, text, pack=str, **metadata):
    about = key, stamp(9), stamp(9), json.dumps(metadata)
    database.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, 1, 'g')", about)
    for position, role in enumerate(["user", "assistant"] * 3):
        row = json.dumps({"role": role, "content": text, "timestamp": stamp(9 - position)})
        database.execute("INSERT INTO messages VALUES (?, ?, ?)", (key, position, pack(row)))


def test_it_reads_archived_chats_and_no_machinery_and_leaves_no_trace(project, folder):
    with opened(folder) as database:
        chat(database, "slack:1", "water the ferns", lambda row: zlib.compress(row.encode()))
        chat(database, "dream:1", "sum up the day")
        chat(
            database, "sub:1", "do one part", session_type="subagent", parent_session_key="slack:1"
        )
        database.execute("INSERT INTO messages VALUES ('slack:1', 9, '{cut')")
    before = snapshot(folder)
    first, second = night(project), night(project)
    assert (first["sessions_read"], first["bad_lines"], second["sessions_unchanged"]) == (1, 1, 1)
    assert [row["text"] for row in reflect(project, "said", "--json").records] == [
        "water the ferns"
    ]
    assert snapshot(folder) == before


def test_it_reads_beside_a_writer_what_is_committed(project, folder):
    with opened(folder) as database:
        chat(database, "slack:1", "water the ferns")
        database.execute("BEGIN IMMEDIATE")
        chat(database, "slack:2", "feed the cat")
        assert night(project)["sessions_read"] == 1
        database.execute("COMMIT")
        counts = night(project)
    assert (counts["sessions_read"], counts["sessions_unchanged"]) == (1, 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sessions.sqlite3", "not a database" * 99),
        ("sessions.sqlite3", ""),
        ("chats.db", "x"),
        ("a.jsonl", '{"kind": "new"}\n'),
    ],
    ids=["damaged", "no tables", "another store", "another format"],
)
def test_a_store_that_cannot_be_read_is_named(project, folder, name, content):
    path = write(folder / name, content)
    assert f"Not read: {path}" in reflect(project, "run").out
    assert "could not read 1 file" in night(project)["message"]
