"""Each way in which live work can look dead leaves it untouched."""

import os

import pytest

from omcd.act.actor import Actor, Attempt
from omcd.config.settings import Settings
from omcd.model.subjects import Location
from omcd.store.audit import Audit
from omcd.store.database import open_database
from omcd.store.journal import Journal
from tests.support.commands import kinds, omcd, omcd_process, sweep
from tests.support.isolation import unprivileged
from tests.support.looking import result_of
from tests.support.records import call, prompt, reply, result, success
from tests.support.world import (
    GONE_PID,
    A,
    B,
    Project,
    ago,
    claude_home,
    read,
    snapshot,
    stamp,
    write,
)


def assert_untouched(project, expected=()):
    before = snapshot(project.state)
    assert kinds(sweep(project)) == list(expected)
    assert snapshot(project.state) == before


def test_an_old_agent_whose_transcript_grows(project):
    project.agent("a1", 999)
    project.mode("ralph", 999)
    project.transcript(minutes=4, agent="a1")
    assert_untouched(project)


def test_an_agent_with_recent_tool_usage(project):
    project.agent("a1", 999, tool_usage=[{"timestamp": stamp(4)}])
    assert_untouched(project)


def test_an_agent_whose_grandchild_works(project):
    project.agent("a1", 99)
    for agent, parent, minutes in (("a1", None, 99), ("a2", "a1", 99), ("a3", "a2", 0)):
        project.transcript(minutes=minutes, agent=agent)
        project.meta(agent, parentAgentId=parent)
    assert_untouched(project)


@pytest.mark.parametrize("place", ["agent-a1.jsonl", f"{A}/subagents/workflows/run/agent-a1.jsonl"])
def test_an_agent_in_an_older_or_a_workflows_layout(project, place):
    project.agent("a1", 99)
    write(project.transcripts / place, "{}\n")
    assert_untouched(project)


def test_a_flat_agent_of_a_session_begun_in_a_subfolder(project):
    project.agent("a1", 99, session=None)
    Project(project.path / "src", git=False).transcript(agent="a1")
    assert_untouched(project)


def test_a_finished_agent_that_was_given_more_work(project):
    project.register()
    project.agent("a1", 30)
    project.meta("a1", 20, finished=True)
    project.transcript([reply("Done."), call("1")], 3, agent="a1")
    assert_untouched(project)


@pytest.mark.parametrize("sign", ["transcript", "stats", "replay", "bookkeeping", "another mode"])
def test_a_mode_in_a_long_turn(project, sign):
    project.mode("ralph", 999)
    stats = {"sessions": {A: {"updated_at": int(ago(5).timestamp())}}}
    {
        "transcript": lambda: project.transcript(minutes=5),
        "stats": lambda: write(claude_home() / ".session-stats.json", stats),
        "replay": lambda: write(project.state / f"agent-replay-{A}.jsonl", "", 5),
        "bookkeeping": lambda: write(project.folder(A) / "mission-state.json", {}, 5),
        "another mode": lambda: project.mode("ultrawork", 999, last_checked_at=stamp(5)),
    }[sign]()
    assert_untouched(project)


@pytest.mark.parametrize("is_registered", [True, False])
def test_a_resume_after_an_end(project, is_registered):
    project.mode("ralph", 999)
    project.agent("a1", 3)
    project.end(500)
    if is_registered:
        project.register(minutes=10)
    assert_untouched(project)


def test_a_resume_after_a_crash(project):
    project.mode("ralph", 999)
    project.register(pid=GONE_PID)
    project.register(minutes=0)
    assert_untouched(project, ["mode.stale idle"])


@pytest.mark.parametrize("is_meta_copied", [True, False])
def test_clear_with_a_background_agent(project, is_meta_copied):
    project.agent("a1", 40)
    project.transcript([call("1")], 30, agent="a1")
    project.end(20, reason="clear")
    project.register(B)
    if is_meta_copied:
        project.meta("a1", 20, session=B)
    assert_untouched(project, ["agent.stale waiting"])


def test_a_container(project):
    project.register(pid=GONE_PID, pidDomain="linux:another-machine:pid:[4026531836]")
    project.agent("a1", 999)
    project.agent("flat", 999, session=None)
    project.mode("ralph", 999)
    assert_untouched(project)


@pytest.mark.parametrize("start", [None, "Sunday, about noon"])
def test_a_registry_file_without_a_comparable_start(project, start):
    project.register(procStart=start)
    project.mode("ralph", 999)
    assert_untouched(project, ["mode.stale idle"])


def test_a_registry_file_that_is_damaged_while_its_process_runs(project):
    write(claude_home() / "sessions" / f"{os.getpid()}.json", '{"pid', 1)
    project.mode("ralph", 999)
    assert_untouched(project, ["state.unreadable unparsable"])


def test_a_registry_file_with_a_number_that_no_float_holds(project):
    path = project.register(startedAt="HUGE")
    write(path, path.read_text().replace('"HUGE"', "1e999"), 1)
    project.mode("ralph", 999)
    assert_untouched(project, ["state.unreadable wrong_shape"])


def test_an_agents_meta_file_with_a_number_that_no_float_holds(project):
    project.register()
    project.agent("a1", 10)
    project.transcript([call("1")], minutes=10, agent="a1")
    path = project.meta("a1", 10, cost="HUGE")
    expected = kinds(sweep(project, "--dry-run"))
    write(path, path.read_text().replace('"HUGE"', "1e999"), 10)
    assert kinds(sweep(project, "--dry-run")) == expected


def test_but_a_dead_processs_damaged_file_and_a_key_file_hide_nothing(project):
    write(claude_home() / "sessions" / f"{GONE_PID}.json", '{"pid', 1)
    os.mkfifo(claude_home() / "sessions" / f"{os.getpid()}.abc.key")
    project.mode("ralph", 999)
    assert kinds(sweep(project)) == ["mode.expired timeout"]


def test_an_unowned_mode_of_a_live_process_in_a_subfolder(project):
    project.mode("ralph", 99, session=None)
    project.register(cwd=f"{project.path}/src")
    assert_untouched(project, ["mode.stale idle"])


def test_a_file_server_whose_clock_runs_ahead(project):
    project.agent("a1", 99)
    project.transcript(minutes=-30, agent="a1")
    assert_untouched(project)


@pytest.mark.parametrize(
    "denied", ["", "sessions", "projects", "projects/*", "projects/*/*", "**/agent-*"]
)
def test_a_denied_folder(project, denied):
    project.register(pid=GONE_PID, status="idle")
    project.agent("a1", 99)
    project.transcript(minutes=99, agent="a1")
    if "agent" not in denied:
        project.mode("ralph", 99)
    before = snapshot(project.state)
    folder = next(claude_home().glob(denied)) if denied else claude_home()
    folder.chmod(0)
    events = omcd_process("sweep", "--json", project, prefix=unprivileged()).records
    folder.chmod(0o700)
    assert set(kinds(events)) == {"state.unreadable denied"}
    assert snapshot(project.state) == before


@pytest.mark.parametrize("sign", ["its transcript grows", "a hook records its stop"])
def test_life_between_the_decision_and_the_write(project, sign):
    tracking = project.agent("a1", 99)
    project.transcript(minutes=99, agent="a1")
    location = Location(str(project.path), f"{project.path}/.omc")
    [verdict] = result_of(project).decision.verdicts
    if sign == "its transcript grows":
        project.transcript(agent="a1")
    else:
        write(tracking, tracking.read_text().replace("running", "completed"))
    before = snapshot(project.state)
    with open_database() as database:
        journal = Journal(database)
        attempt = Actor(journal, Audit(), Settings()).perform(location, [verdict])
        assert attempt == Attempt(should_retry=True)
        assert journal.in_projects([location.root]) == []
    assert snapshot(project.state) == before


def test_a_mode_with_no_time_that_was_just_written_after_an_end(project):
    project.end(500)
    project.mode("ralph", 0, started_at=None)
    assert_untouched(project)


def test_a_live_process_that_came_through_a_link(project, home):
    (home / "link").symlink_to(project.path)
    project.mode("ralph", 99, session=None)
    project.register(cwd=str(home / "link"))
    assert_untouched(project, ["mode.stale idle"])


@pytest.mark.parametrize("owner", [B, "a-made-up-id"])
def test_a_session_that_the_registry_does_not_name(project, owner):
    project.register(minutes=300)
    project.transcript()
    project.mode("ralph", 190, owner)
    assert_untouched(project)


def test_a_mode_with_no_owner_in_a_session_that_was_continued(project):
    project.mode("autopilot", 65, session=None)
    project.register(minutes=50)
    project.transcript([prompt("Go", timestamp=stamp(70))])
    assert_untouched(project)


def test_but_a_later_session_protects_nothing(project):
    project.mode("ralph", 200)
    project.mode("ecomode", 200, session=None)
    project.agent("a1", 200)
    project.register(B, minutes=5)
    project.transcript([prompt("Go")], session=B)
    assert kinds(sweep(project)) == ["agent.closed timeout", *["mode.expired timeout"] * 2]


def test_an_open_call_on_a_torn_line(project):
    project.register()
    project.agent("a1", 30)
    path = project.transcript([call("1")], agent="a1")
    write(path, path.read_bytes()[:-20], 20)
    assert_untouched(project, ["state.unreadable unparsable"])


def test_a_start_time_in_another_unit(project, child):
    project.register(pid=child.pid, minutes=0, procStart="1798217012562")
    project.mode("ralph", 90)
    sweep(project)
    assert read(project.folder(A) / "ralph-state.json")["active"]


def returned(status):
    return result("1", toolUseResult={"agentId": "a1", "status": status})


def notice(status):
    return prompt(f"<task-notification><task-id>a1</task-id><status>{status}</status>")


@pytest.mark.parametrize(
    ("last_step", "told", "minutes", "expected"),
    [
        (reply("Report."), returned("completed"), 3, "completed"),
        (reply("Report."), notice("completed"), 3, "completed"),
        (reply("Report."), notice("failed"), 3, "failed"),
        (call("2"), returned("completed"), 3, "failed"),
        (reply("Report."), returned("async_launched"), 3, "running"),
        (call("2"), notice("completed"), 4, "running"),
    ],
)
def test_an_outcome_comes_from_the_transcripts(project, last_step, told, minutes, expected):
    project.register()
    project.agent("a1", 20)
    project.transcript([last_step], 3, agent="a1")
    project.transcript([call("1", "Agent"), told], minutes)
    sweep(project)
    assert project.statuses() == {"a1": expected}


ASKED = {"type": "api-request", "querySource": "agent:builtin:general-purpose"}


@pytest.mark.parametrize(
    ("records", "status", "expected"),
    [
        ([*success(), ASKED], "busy", "running"),
        ([*success(), ASKED | {"querySource": "compact"}], "busy", "running"),
        ([reply("Half of it"), ASKED], "busy", "running"),
        ([*success(), call("1") | {"type": "model"}], "busy", "running"),
        ([*success(), reply({"type": "action"})], "busy", "running"),
        ([*success(), ASKED], "suspended", "running"),
        # Esc leaves the request as the last record, and the session at rest.
        ([*success(), ASKED], "idle", "failed"),
        ([*success(), ASKED, reply("Done.")], "busy", "failed"),
        ([{"type": "model"}, *success()], "busy", "failed"),
    ],
)
def test_an_agent_that_may_wait_unseen_in_a_busy_session(project, records, status, expected):
    project.register(status=status)
    project.agent("a1", 99)
    project.transcript([prompt("Build it"), *records], 20, agent="a1")
    sweep(project)
    assert project.statuses() == {"a1": expected}


def test_an_unknown_status_is_neither_an_ending_nor_taken_for_well(project):
    project.register(status="suspended")
    project.transcript([prompt("Go", timestamp=stamp(99)), call("1")], 20)
    assert sweep(project) == []
    shown = omcd("status").out
    assert ("Nothing that omcd could see" in shown, "suspended" in shown) == (True, True)


@pytest.mark.parametrize(
    ("status", "minutes", "expected"),
    [("idle", 20, []), ("busy", 20, []), ("busy", 40, ["session.stuck no_reply"])],
)
def test_an_unknown_record_may_have_been_a_call_or_the_reply(project, status, minutes, expected):
    project.register(status=status)
    asked, *worked = ({"timestamp": stamp(at)} for at in (99, 60, 60))
    steps = [prompt("Go") | asked, *(a | b for a, b in zip(success(), worked, strict=True))]
    project.transcript([*steps, {"type": "model"}], minutes)
    assert kinds(sweep(project)) == expected
