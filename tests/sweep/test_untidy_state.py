"""State as it really is: saved oddly, damaged, or not a file at all."""

import json
import os
import re
import resource
import shutil
import time

import pytest
from freezegun import freeze_time
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.commands import kinds, omcd, omcd_process, sweep
from tests.support.records import call
from tests.support.world import A, B, Project, age, ago, claude_home, read, snapshot, write

pytestmark = pytest.mark.slow

DAMAGED = {
    "truncated": (b'{"agents": [{"agent_id": "a', "unparsable"),
    "empty": (b"", "unparsable"),
    "NaN": (b'{"active": true, "agents": [], "n": NaN}', "unparsable"),
    "list": (b"[]", "wrong_shape"),
    "null": (b"null", "wrong_shape"),
    "wrong types": (b'{"active": "yes", "agents": {}}', "wrong_shape"),
    "UTF-16": ('{"active": true}'.encode("utf-16"), "encoding"),
    "Latin-1": ('{"prompt": "é"}'.encode("latin-1"), "encoding"),
    "encrypted": (b"0a1b:2c3d:4e5f", "encrypted"),
    "deep": (b'{"a":' * 101 + b"1" + b"}" * 101, "too_deep"),
    "very deep": (b"[" * 200_000, "too_deep"),
}


@pytest.fixture(autouse=True)
def one_slice(monkeypatch):
    """Or the order of a sweep's events would depend on the machine's speed."""
    monkeypatch.setenv("OMCD_SLICE_TIME", "1h")


@pytest.mark.parametrize("name", ["ralph-state.json", "subagent-tracking-state.json"])
@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_file_is_named_and_kept_and_the_rest_is_swept(project, name, damage):
    content, reason = DAMAGED[damage]
    path = write(project.folder(A) / name, content, 99_999)
    project.agent("ghost", 99, B)
    assert kinds(sweep(project)) == ["agent.closed timeout", f"state.unreadable {reason}"]
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("is_finished", "expected"),
    [(True, "agent.closed timeout"), (False, "state.unreadable unparsable")],
)
def test_a_file_that_is_being_written_gets_a_second_look(
    project, monkeypatch, is_finished, expected
):
    with freeze_time("2026-03-01") as clock:
        project.deadlock()
        whole = project.agent("ghost", 99).read_bytes()
        write(project.tracking(), "")

        def meanwhile(seconds):
            clock.tick(seconds + 0.001)
            if is_finished:
                write(project.tracking(), whole)

        monkeypatch.setattr(time, "sleep", meanwhile)
        assert kinds(sweep(project)) == ["deadlock.detected cycle", expected]


def test_misshapen_records_stay_while_their_neighbours_are_swept(project):
    tracking = read(project.agent("ghost", 99))
    odd = [None, 42, {"status": "running"}, {"agent_id": "x", "status": []}]
    write(project.tracking(), tracking | {"agents": odd + tracking["agents"]})
    assert kinds(sweep(project)) == ["agent.closed timeout", "state.unreadable wrong_record"]
    assert read(project.tracking())["agents"][:4] == odd


def test_a_number_that_cannot_be_written_back_stops_the_edit(project):
    path = write(project.state / "ralph-state.json", '{"active": true, "n": 1e999}', 99)
    assert kinds(sweep(project)) == ["action.failed unwritable"]
    assert path.read_text() == '{"active": true, "n": 1e999}'


@pytest.mark.parametrize(
    "linked", ["", "sessions", f"sessions/{A}", f"sessions/{A}/ralph-state.json"]
)
def test_nothing_is_written_through_a_symlink(project, home, linked):
    project.mode("ralph", 99)
    (home / "outside").mkdir()
    (project.state / linked).rename(home / "outside" / "it")
    (project.state / linked).symlink_to(home / "outside" / "it")
    before = snapshot(home / "outside")
    assert kinds(sweep(project)) == ["state.unreadable not_regular"]
    assert (snapshot(home / "outside"), (project.state / linked).is_symlink()) == (before, True)


def test_a_root_that_is_kept_elsewhere_is_swept(project, home):
    project.mode("ralph", 99)
    (project.path / ".omc").rename(home / "elsewhere")
    (project.path / ".omc").symlink_to(home / "elsewhere")
    assert kinds(sweep(project)) == ["mode.expired timeout"]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path)])
def test_no_special_file_hangs_a_sweep(project, make):
    project.agent("ghost", 99, B)
    project.agent("a1", 99)
    for path in (
        project.state / "ralph-state.json",
        project.state / "swarm.db",
        project.state / "team",
        project.state / "ralph-state.json.mutation.lock",
        project.path / ".omc" / "sessions" / f"{A}.json",
        claude_home() / ".session-stats.json",
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        make(path)
    (project.transcripts / A).mkdir(parents=True)
    make(project.transcripts / f"{A}.jsonl")
    assert "state.unreadable not_regular" in kinds(omcd_process("sweep", "--json", project).records)
    assert project.statuses(B) == {"ghost": "failed"}


def test_huge_files_are_refused_under_a_memory_cap(project):
    project.agent("a1", 99)
    for path in (project.mode("ralph", 99, B), project.transcript(agent="a1")):
        os.truncate(path, 8 << 30)
        age(path, 99)
    cap = 400 << 20
    outcome = omcd_process(
        "sweep",
        "--json",
        project,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    )
    assert kinds(outcome.records) == ["state.unreadable too_large"] * 2


def resave(folder, change):
    for path in folder.rglob("*.json*"):
        status = path.stat()
        path.write_bytes(change(path.read_text()).encode())
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def each_value(change):
    def convert(text):
        def hook(record):
            return {key: change(key, value) for key, value in record.items()}

        documents = text.splitlines() if text.endswith("\n") else [text]
        return "".join(json.dumps(json.loads(each, object_hook=hook)) + "\n" for each in documents)

    return convert


HABITS = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "numbers as strings": each_value(lambda _, value: str(value) if type(value) is int else value),
    "nulls": each_value(
        lambda key, value: None if key in ("agent_type", "total_failed") else value
    ),
    "epoch times": each_value(
        lambda key, value: ago(99).timestamp() if key == "started_at" else value
    ),
    "other scripts": each_value(lambda key, value: "修正 😀 \ud83d" if key == "prompt" else value),
    "unknown keys": lambda text: re.sub(r'{(?=\s*")', '{"new": [null], ', text),
}


@pytest.mark.parametrize("habit", HABITS)
def test_files_as_people_save_them_give_the_same_result(project, home, habit):
    project.register(B, minutes=60)
    project.agent("busy", 99, B)
    project.transcript([call("1")], 20, B, agent="busy")
    written = [project.agent("ghost", 99), project.mode("ralph", 99)]
    project.deadlock()
    expected = kinds(sweep(project, "--dry-run"))
    resave(project.state, HABITS[habit])
    resave(claude_home(), HABITS[habit])
    before = [read(path) for path in written]
    events = sweep(project)
    assert (sorted(kinds(events)), len(expected)) == (sorted(expected), 4)
    assert all(path.read_bytes().decode().startswith("{") for path in written)
    for event in events[:2]:
        omcd("undo", event["action_id"])
    assert [read(path) for path in written] == before


@pytest.mark.parametrize("locale", [{"LC_ALL": "C.UTF-8"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}])
def test_a_folder_with_spaces_and_accents_under_any_locale(home, locale):
    project = Project(home / "žluťoučký kůň")
    project.register(status="idle")
    project.agent("ghost", 99, agent_type="探索")
    project.agent("busy", 99, session=None)
    project.transcript(agent="busy")
    outcome = omcd_process("sweep", env=os.environ | locale | {"TZ": "Pacific/Chatham"})
    assert (outcome.code, outcome.out.count("agent.closed")) == (0, 1)
    assert (project.statuses(), project.statuses(None)) == (
        {"ghost": "failed"},
        {"busy": "running"},
    )


KEYS = st.sampled_from(
    [
        *("agents", "agent_id", "status", "started_at", "tool_usage", "timestamp", "active"),
        *("_meta", "sessionId", "session_id", "iteration", "team_name", "id", "depends_on"),
        *("claim", "leased_until", "pid", "procStart", "cwd", "sessions", "updated_at", "type"),
        *("message", "content", "ended_at", "phase", "jobId", "owner", "total_failed"),
    ]
)
LEAVES = st.sampled_from(
    [
        None,
        True,
        0,
        -1,
        10**30,
        1.5,
        "",
        A,
        "running",
        "pending",
        "user",
        "2020-01-01",
        "/\0",
        "\ud800",
    ]
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner)
)
SOUND = {"active": True, "status": "pending", "sessionId": A, "type": "assistant"}
AGENT = {"agent_id": "a1", "status": "running", "started_at": "2020-01-01"}
CONTENTS = st.binary() | st.builds(
    lambda top, agent: json.dumps(SOUND | {"agents": [AGENT | agent]} | top).encode(),
    st.dictionaries(KEYS, VALUES, max_size=6),
    st.dictionaries(KEYS, VALUES, max_size=3),
)


@settings(max_examples=120)
@given(CONTENTS)
def test_no_bytes_crash_a_sweep(project, content):
    shutil.rmtree(project.path / ".omc", ignore_errors=True)
    names = [
        "ralph-state.json",
        "subagent-tracking.json",
        "swarm-active.marker",
        "team/t/config.json",
    ]
    names += ["team/t/tasks/1.json", f"session-end-jobs/{A}.json", f"../sessions/{A}.json"]
    paths = [project.state / name for name in names]
    paths += [claude_home() / "sessions" / "4194305.json", claude_home() / ".session-stats.json"]
    paths += [
        project.transcripts / A / "subagents" / f"agent-a1.{end}" for end in ("jsonl", "meta.json")
    ]
    for path in (*paths, project.transcripts / f"{A}.jsonl"):
        write(path, content, 99)
    assert omcd("status", "--json").records[-1]["failures"] == []
    assert "sweep.failed" not in kinds(sweep(project))
    assert omcd("reflect", "run", "--project", project).code == 0
