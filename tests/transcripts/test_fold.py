"""However a transcript is read, the thread is that of one read of what is there now."""

import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from omcd.programs import source_of
from omcd.store.usage import throwaway_usage
from omcd.transcripts.catch_up import FileSignature, Unread, read_new
from omcd.transcripts.entries import Entry
from omcd.transcripts.fold import _STEPS
from tests.support import records as make
from tests.support.commands import omcd, sweep
from tests.support.sequences import transcripts
from tests.support.world import data_folder, jsonl, thread_in, write


def catch_up(store, path):
    """Nothing but the store lasts from one read to the next, as across a restart."""
    version = source_of(str(path)).fold_version
    position = store.position(str(path), version)
    if not position or position.signature != FileSignature.of(path.stat()):
        store.save([read_new(source_of(str(path)), Unread(str(path), path.stat(), position))])
    return store.position(str(path), version).thread


def replies(store):
    return store.database.execute("SELECT id, step, output FROM replies ORDER BY id").fetchall()


@given(transcripts(), st.lists(st.floats(0, 1), max_size=8))
def test_any_cuts_give_the_thread_and_the_usage_of_one_read(home, records, cuts):
    content, path = jsonl(records).encode(), write(home / "t.jsonl", b"")
    piecemeal, at_once = throwaway_usage(), throwaway_usage()
    for end in [*sorted(int(cut * len(content)) for cut in cuts), len(content)]:
        with path.open("ab") as file:
            file.write(content[file.tell() : end])
        thread = catch_up(piecemeal, path)
    assert (thread, replies(piecemeal)) == (catch_up(at_once, path), replies(at_once))


def truncate(path, _other):
    os.truncate(path, path.stat().st_size // 2)


def rewrite(path, other):
    path.write_text(other)


def move_onto(path, other):
    write(path.with_name("other"), other).replace(path)


PADDING = [make.prompt("x" * 600)]


@pytest.mark.slow
@pytest.mark.parametrize("change", [truncate, rewrite, move_onto])
@given(transcripts(), transcripts())
# Of the same size, and alike at both ends.
@example([*PADDING, make.call("1", "Read"), *PADDING], [*PADDING, make.call("1", "Bash"), *PADDING])
def test_a_changed_file_gives_the_thread_of_what_is_there_now(home, change, before, after):
    store, path = throwaway_usage(), write(home / "t.jsonl", jsonl([*PADDING, *before]), 9)
    catch_up(store, path)
    change(path, jsonl([*PADDING, *after]))
    assert catch_up(store, path) == thread_in(path)


def test_nothing_that_was_typed_run_or_replied_is_kept(project):
    project.register(kind="bg", name="walrus prompt", status="waiting", waitingFor="input needed")
    project.mode("ralph", 0, iteration=2)
    records = [
        make.prompt("walrus prompt"),
        make.prompt("<command-name>/walrus</command-name>"),
        {"type": "ai-title", "aiTitle": "walrus title"},
        *make.success("Edit", file_path="/src/walrus.py"),
        *make.failure("walrus failed", command="walrus --again"),
        make.billed(make.reply("walrus reply"), output_tokens=9),
        make.call("open", command="walrus --now"),
    ]
    project.transcript(records, 9)
    project.transcript(records, 9, agent="a1")
    assert sweep()
    assert "walrus --now" in omcd("status").out
    assert "walrus prompt" in omcd("report").out
    stored = [path for path in data_folder().rglob("*") if path.is_file()]
    assert {"usage.db", "omcd.db", "audit.jsonl"} <= {path.name for path in stored}
    assert [path.name for path in stored if b"walrus" in path.read_bytes()] == []


def test_the_fold_has_a_step_for_each_kind_of_entry():
    assert set(_STEPS) == set(Entry.__subclasses__())
