"""`why` says of a session what `status` says: the same troubles, and never that all is well."""

import pytest
from freezegun import freeze_time

from tests.support.commands import omcd
from tests.support.records import TURN_END, call, costing, failure, overload, prompt, reply
from tests.support.world import GONE_PID, A, jsonl, waiting, write

LOOP = [each for _ in range(14) for each in failure("1 error", command="lint")]
SPREE = [prompt("Go"), costing(40), call("1")]
OPEN = [prompt("Go", entrypoint="cli"), call("1")]
IDLE = {"status": "idle"}
UNREGISTERED = None

# Each has its registry entry, its records, their age in minutes, and its section of `status`.
SESSIONS = {
    "working": ({}, OPEN, 0, "fine"),
    "idle": (IDLE, [prompt("Go"), reply("Done."), TURN_END], 3, "fine"),
    "writing, unregistered": (UNREGISTERED, OPEN, 0, "fine"),
    "spending": ({}, SPREE, 1, "needs you"),
    "spending, unregistered": (UNREGISTERED, SPREE, 1, "needs you"),
    "over budget, unregistered": (UNREGISTERED, [costing(140), call("1")], 1, "needs you"),
    "repeating": ({}, LOOP, 0, "needs you"),
    "repeating, unregistered": (UNREGISTERED, LOOP, 0, "needs you"),
    "asking": (waiting(9), OPEN, 9, "needs you"),
    "asking in a pane": (waiting(9) | {"tmux": "main:@1.%2"}, OPEN, 9, "needs you"),
    "hung": ({}, OPEN, 50, "needs you"),
    "halted": (IDLE, [prompt("Go"), overload()], 9, "needs you"),
    "crashed": ({"pid": GONE_PID}, OPEN, 9, "needs you"),
    "elsewhere": ({"pid": GONE_PID, "pidDomain": "linux:other:pid:[1]"}, OPEN, 1, "unseen"),
    "unreadable": ({}, jsonl(OPEN).encode("utf-16"), 1, "unseen"),
}


def assert_agreement(expected):
    with freeze_time():  # Messages say how long ago something was.
        records = omcd("status", "--json").records
        [why] = omcd("why", A, "--json").records
    troubles = [r for r in records if r["section"] == "attention" and r.get("session_id") == A]
    to_do = why["advice"] or ""
    assert bool(troubles) == (expected == "needs you")
    assert to_do.startswith("nothing") == (expected == "fine")
    assert ("cannot see" in to_do) == (expected == "unseen")
    assert why["command"] != f"omcd why {A[:8]}"
    for trouble in troubles:
        assert any(trouble["message"].startswith(cause) for cause in why["cause"])
    if troubles:
        commands = [each.get("command") for each in troubles]
        assert why["command"] in commands if why["command"] else to_do


@pytest.mark.parametrize("has_mode", [False, True])
@pytest.mark.parametrize("kind", SESSIONS)
def test_why_agrees_with_status(project, kind, has_mode):
    entry, records, minutes, expected = SESSIONS[kind]
    if entry is not UNREGISTERED:
        project.register(**entry)
    if isinstance(records, bytes):
        write(project.transcripts / f"{A}.jsonl", records, minutes)
    else:
        project.transcript(records, minutes)
    if has_mode:
        project.mode("ralph", minutes)
    assert_agreement(expected)


def test_why_tells_of_a_trouble_that_only_the_sessions_project_shows(project):
    project.register()
    project.transcript(OPEN)
    project.mode("ralph", 0)
    project.mode("autopilot", 0)
    project.mode("team", 0, team_name="demo")
    project.deadlock()
    assert_agreement("needs you")


@pytest.mark.parametrize(("minutes", "left_open"), [(5, ["mode"]), (999, [])])
def test_why_and_report_agree_on_a_mode_that_the_next_sweep_expires(project, minutes, left_open):
    project.register(pid=GONE_PID, minutes=minutes + 5)
    project.transcript([prompt("Go"), call("1")], minutes)
    project.mode("ralph", minutes)
    row = omcd("report", "--json").records[0]
    [why] = omcd("why", A, "--json").records
    assert why["left_open"] == row["left_open"] == left_open
