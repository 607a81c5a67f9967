import re
import shlex
import signal

import pytest
from freezegun import freeze_time

from tests.support.commands import omcd, omcd_process, sweep
from tests.support.records import call
from tests.support.terminal import Terminal
from tests.support.world import DAY, GONE_PID, KEY, B, Project, snapshot, write

HOSTILE = "[bold red]x[/] \x1b[2J\x1b]0;title\x07 'q\" $(id) :smile:"


@pytest.fixture
def troubled(project):
    with freeze_time("2026-03-01 12:00"):
        project.register(minutes=15)
        project.mode("ralph", 2, iteration=3)
        project.agent("a1f0c3d", 30)
        project.transcript([call("1")], 7, agent="a1f0c3d")
        project.agent("b27e9aa", 20, B)
        project.agent("old", 3 * DAY, "old-session")
        project.register("boxed", GONE_PID, pidDomain="linux:elsewhere:pid:[1]", minutes=5)
        write(project.state / "team-state.json", "{", 5)
        project.task(1, status="failed")
        project.task(2, 1)
        project.task(3, 2)
        yield project


def test_status_in_order_of_urgency_changing_nothing(troubled, home):
    before = snapshot(home)
    assert omcd("status").out.splitlines() == [
        "The daemon is not running; see omcd service install",
        "Needs you",
        "  ~/api",
        "    team demo: task 1 failed, which blocks 2 tasks: 2, 3; run that task again",
        "    $ omcd why demo/2",
        "",
        "Due to be swept",
        "  ~/api",
        "    executor b27e9aa was silent for 20m 0s; would close its record",
        "    $ omcd sweep",
        "",
        "Working",
        "  aaaaaaaa  api                              working · ralph · 1 agent",
        "",
        "Could not be seen",
        "  boxed     api                              elsewhere",
        "  ~/api",
        "    .omc/state/team-state.json is not valid JSON: Expecting property name",
        "    enclosed in double quotes: line 1 column 2 (char 1); left as it is",
        "",
        "Old trouble: 1 stale agent record; see omcd sweep",
        "1 open session; OMC keeps state in 1 project.",
        "No open findings.",
    ]
    assert snapshot(home) == before


def test_json_has_the_same_sections(troubled):
    sections = [record["section"] for record in omcd("status", "--json").records]
    assert sections == ["attention", "due", "unreadable", "debris", "working", "hidden", "summary"]


def test_a_running_daemon_is_shown_with_its_last_sweep(project, start_daemon):
    daemon = start_daemon(project)
    assert f"running (pid {daemon.process.pid}); last sweep" in omcd("status", project).out
    daemon.stop()
    assert "not running; its last sweep" in omcd("status", project).out


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            "a1f",
            [
                "7m 0s ago: its transcript",
                "is alive",
                "Bash is unanswered",
                "agent.stale (waiting)",
            ],
        ),
        ("b27", ["is unseen", "agent.closed (timeout)", "the next sweep will close its record"]),
        ("ralph", ["counter stands at 3", "none yet", "in 58m 0s, at 12:58:00: mode.stale (idle)"]),
        ("aaaa", ["runs (busy)", "mode ralph of session aaaaaaaa: if it stays silent"]),
        ("boxed", ["is unknown", "in a container"]),
        (
            "demo/3",
            [
                "3 (worker-3) is pending, and waits for 2",
                "1 (worker-1) is failed",
                "run task 1 again",
            ],
        ),
    ],
)
def test_why_gives_the_evidence_the_rule_and_what_comes_next(troubled, given, expected):
    story = " ".join(omcd("why", given).out.split())
    assert [part for part in expected if part not in story] == []


@freeze_time("2026-03-01 12:00")
def test_why_foretells_each_step_for_a_quiet_agent(project):
    project.agent("a1", 2)
    assert omcd("why", "a1", "--json", "--project", project).records[0]["upcoming"] == [
        "if it stays silent, in 3m 0s, at 12:03:00: agent.stale (silent)",
        (
            "if it stays silent, in 8m 0s, at 12:08:00: agent.closed (timeout);"
            " omcd will close its record"
        ),
    ]


def test_why_explains_an_action_its_subject_and_its_undo(troubled):
    [action_id] = [e["action_id"] for e in sweep() if e.get("agent_id") == "b27e9aa"]
    story = omcd("why", action_id).out
    assert ('status: "running" -> "failed"' in story, f"omcd undo {action_id}" in story) == (
        True,
        True,
    )
    assert omcd("why", "b27").out == story
    omcd("undo", action_id)
    assert "left alone" in omcd("why", "b27").out


def test_why_follows_a_chain_into_a_deadlock(project):
    project.deadlock()
    project.task(4, 2)
    [story] = omcd("why", "4", "--json", "--project", project).records
    assert story["evidence"][-1].endswith("is on the cycle of tasks 1, 2, 3")


@pytest.mark.parametrize(("given", "cause"), [("a", "could be any of"), ("nope", "is called nope")])
def test_why_refuses_what_it_cannot_pin_down(troubled, given, cause):
    assert cause in omcd("why", given).refusal


def test_other_peoples_text_stays_text(home):
    project = Project(home / HOSTILE.replace("/", ""))
    project.register()
    project.agent(HOSTILE, 6, agent_type="[blink]")
    project.deadlock(owner=HOSTILE)
    for arguments in (["status"], ["sweep"], ["log"], ["why", HOSTILE], ["why", f"no{HOSTILE}"]):
        with Terminal(*arguments, columns=250, NO_COLOR="1") as terminal:
            terminal.exit_code()
            assert r"[bold red]x[/] \x1b[2J" in terminal.text.replace("x[] ", "x[/] ")
            assert not re.search(rb"\x07|\x1b(?!\[[012]m)", terminal.raw)
    [command] = [line for line in omcd("status").out.splitlines() if "$ cd" in line]
    assert "\\033[2J" in command


def test_a_suggested_command_can_be_pasted(home):
    project = Project(home / "it's 100% & more")
    project.register()
    project.deadlock()
    [command] = [line for line in omcd("status").out.splitlines() if "$ cd" in line]
    assert shlex.split(command)[1:5] == ["cd", str(project.path), "&&", "omc"]


@pytest.mark.slow
def test_watch_is_live_in_a_real_terminal(project):
    with Terminal("status", "--watch", project, columns=400) as terminal:
        terminal.wait_for("0 working")
        project.deadlock()
        terminal.wait_for("omc team api update-task")
        assert terminal.colour_of("1 needs you") == "red"
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.exit_code() == 0


def test_bad_usage_exits_2_with_one_line():
    assert "--nope" in omcd_process("status", "--nope").refusal


def test_all_that_needs_the_user_has_a_next_command(project):
    project.register()
    for name in ("autopilot", "pipeline", "RALPH"):
        project.mode(name, 99, session=None, prompt=KEY)
    needs = [
        record for record in omcd("status", "--json").records if record["section"] == "attention"
    ]
    assert len({record["event"] for record in needs}) == 4
    assert all("command" in record for record in needs)


def test_findings_that_cannot_be_read_are_not_called_none(project):
    write(project.path / ".git" / "omcd" / "reflect" / "findings.jsonl", "{}".encode("utf-16"))
    shown = " ".join(omcd("status", project).out.split())
    assert "findings.jsonl is not UTF-8; save it as UTF-8" in shown
    assert "No open findings" not in shown


def test_a_change_that_could_not_be_made_needs_the_user(project):
    write(project.state / "ralph-state.json", '{"active": true, "n": 1e999}', 99)
    sweep(project)
    [row, _] = omcd("status", "--json", project).records
    assert (row["section"], row["event"], row["command"]) == (
        "attention",
        "action.failed",
        "omcd doctor",
    )


def test_all_is_not_called_well_where_omcd_could_not_look(project):
    write(project.state / "ralph-state.json", "{", 5)
    assert omcd("status", project).out.count("\nNothing that omcd could see needs you.")


def test_why_promises_a_quarantine_only_when_the_rule_would_make_one(project):
    def story(session):
        return " ".join(omcd("why", session, "--project", project).out.split())

    project.agent("done", 6 * DAY, "recent", status="completed")
    project.agent("done", 8 * DAY, "old", status="completed")
    project.register("bare", GONE_PID, status="idle")
    project.transcript(minutes=8 * DAY, session="bare")
    assert "the next sweep will move 1 file to quarantine" in story("old")
    assert re.search(r"in (23h 59m|1d 0h).* move 1 file to quarantine", story("recent"))
    assert ("quarantine" in story("bare"), "no files to tidy" in story("bare")) == (False, True)
    omcd("undo", sweep(project)[0]["action_id"])
    assert re.search(r"tidying was undone.*in (23h 59m|1d 0h).*quarantine", story("old"))


def test_why_keeps_to_the_named_project(project, home):
    project.agent("ghost", 99)
    action_id = sweep(project)[0]["action_id"]
    assert "is called" in omcd("why", action_id[0], "--project", Project(home / "web")).refusal
    assert omcd("why", action_id, "--project", project).code == 0
