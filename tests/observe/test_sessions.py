"""Sessions in trouble, from the files that Claude Code leaves."""

import os
import shlex
import subprocess

import pytest

from tests.support.commands import kinds, omcd, sweep
from tests.support.records import EXIT, api_error, call, prompt, reply, success
from tests.support.world import (
    DAY,
    GONE_PID,
    A,
    B,
    Project,
    age,
    ago,
    claude_home,
    proc_start,
    read,
    stamp,
    waiting,
    write,
    write_settings,
)


def attention(*arguments):
    return [r for r in omcd("status", "--json", *arguments).records if r["section"] == "attention"]


def test_a_prompt_is_seen_in_any_folder_and_found_by_name(home):
    plain = Project(home / "notes", git=False)
    plain.register(name="db-choice", tmux="work:@0.%7", **waiting(45))
    plain.transcript([call("1", command="make deploy")], 45)
    [row] = attention()
    assert (kinds([row]), row["project"]) == (["session.waiting permission"], str(plain.path))
    story = omcd("why", "db-choice").out.splitlines()
    assert (story[1], story[3][:22]) == ("To do", "  $ tmux attach -t %7 ")
    assert "  > make deploy" in story
    assert "Working" not in omcd("status").out


def test_other_projects_sessions_stay_out_of_a_named_or_excluded_view(home, project):
    project.register(**waiting(45))
    assert (len(attention(project)), attention(Project(home / "web"))) == (1, [])
    write_settings('exclude = ["~/api"]')
    assert attention() == []


def test_a_session_in_two_projects_is_one_row(project):
    (project.path / "web" / ".omc" / "state").mkdir(parents=True)
    project.register(cwd=str(project.path / "web"), **waiting(45))
    assert kinds(attention()) == ["session.waiting permission"]


@pytest.mark.parametrize(
    ("entry", "records", "expected"),
    [
        (lambda: waiting(99), [call("1")], "session.waiting permission"),
        (lambda: {"status": "busy"}, [call("1")], "session.stuck tool"),
        (lambda: {"status": "idle"}, [api_error()], "session.halted rate_limit"),
        (lambda: {"status": "idle"}, [reply("Done.")], "mode.stale idle"),
        (lambda: {"status": "shell"}, [reply("Done.")], "mode.stale idle"),
    ],
)
def test_a_mode_is_stale_only_for_no_known_cause(project, entry, records, expected):
    project.mode("ralph", 300)
    project.register(**entry())
    project.transcript(records, 99)
    assert kinds(attention()) == [expected]


@pytest.mark.parametrize(
    ("asked", "expected"), [(9, "agent.stale waiting"), (6, "session.waiting permission")]
)
def test_a_prompt_is_reported_once_whichever_thread_asks(project, asked, expected):
    project.register(**waiting(asked))
    project.transcript([call("1", "Agent"), *([call("2")] if asked == 6 else [])], asked)
    for name, minutes in (("a1", 9), ("a2", 20)):
        project.agent(name, 30)
        project.transcript([call("1")], minutes, agent=name)
    assert kinds(attention()) == [expected]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"error": "authentication_failed", "apiErrorStatus": 401}, "auth"),
        ({"error": "billing_error", "apiErrorStatus": 400}, "billing"),
        (
            {"error": "invalid_request", "apiError": "prompt_too_long", "apiErrorStatus": 400},
            "context",
        ),
        ({"error": "rate_limit"}, "rate_limit"),
        ({"error": "server_error", "apiErrorStatus": 529}, "api_error"),
        (
            {
                "error": "rate_limit",
                "apiError": "usage_limit_reached",
                "quotaLimits": {"resetsAt": 1.7e9},
            },
            "usage_limit",
        ),
    ],
)
def test_each_error_is_told_from_a_finished_turn(project, fields, reason):
    project.register(status="idle")
    project.transcript([api_error() | fields, {"type": "system", "subtype": "turn_duration"}], 9)
    assert kinds(attention()) == [f"session.halted {reason}"]


@pytest.mark.parametrize(
    ("ending", "is_stuck"),
    [
        ([], True),
        ([prompt("A skill's text", isMeta=True)], True),
        ([{"type": "api-request", "timestamp": "now"}], True),
        ([prompt("[Request interrupted by user]")], False),
        ([prompt("<local-command-stdout>ok</local-command-stdout>")], False),
        ([{"type": "attachment", "attachment": {"type": "hook_stopped_continuation"}}], False),
        ([reply("Done.")], False),
    ],
)
def test_only_an_open_turn_owes_a_reply(project, ending, is_stuck):
    project.register()
    age(project.transcript([prompt("Go"), *success(), *ending], 11), 0)
    assert kinds(attention()) == ["session.stuck no_reply"] * is_stuck


def test_closing_a_record_hides_no_hang(project):
    project.register()
    project.agent("a1", 13)
    project.transcript([call("1", "Agent")], 13)
    project.transcript([prompt("The brief")], 13, agent="a1")
    assert kinds(sweep(project)) == ["agent.closed timeout", "session.stuck no_reply"]
    assert [row["agent_id"] for row in attention()] == ["a1"]


@pytest.mark.parametrize("sign", ["mark", "notice"])
def test_an_agent_that_was_cut_off_is_not_stuck(project, sign):
    project.register()
    project.transcript([call("1")], 99, agent="a1")
    project.meta("a1", 99, finished=sign == "mark")
    notice = prompt("<task-notification><task-id>a1</task-id><status>killed</status>")
    project.transcript([*([notice] if sign == "notice" else []), call("2")])
    assert attention() == []


def test_a_crash_gives_the_resume_and_does_not_stand_under_working(project):
    project.register(pid=GONE_PID)
    project.mode("ralph", 0)
    project.transcript([call("1")])
    crash, down, _ = omcd("status", "--json").records
    assert shlex.split(crash["command"]) == ["cd", str(project.path), "&&", "claude", "--resume", A]
    assert (down["section"], down["liveness"]) == ("down", "dead")


def test_a_session_that_is_back_is_told_of_its_expired_mode(project):
    mode = project.mode("ralph", 99)
    sweep(project)
    project.register(minutes=0, status="idle")
    [lapsed] = sweep(project)
    assert omcd(*lapsed["command"].split()[1:]).code == 0
    assert (read(mode)["active"], kinds(sweep(project))[-1]) == (True, "incident.cleared resumed")


@pytest.mark.parametrize(
    ("blockers", "expected"), [({1: 2, 2: 3, 3: 1}, ["deadlock.detected cycle"]), ({1: 9}, [])]
)
def test_claude_codes_own_team(project, blockers, expected):
    project.register()
    project.mode("team", 1, team_name="session-aaaaaaaa")
    for number, blocker in blockers.items():
        task = {
            "id": str(number),
            "owner": f"w{number}",
            "status": "pending",
            "blockedBy": [str(blocker)],
        }
        write(claude_home() / "tasks" / "session-aaaaaaaa" / f"{number}.json", task)
    rows = attention()
    assert kinds(rows) == expected
    for row in rows:
        assert "tell its leader to delete" in omcd(*row["command"].split()[1:]).out


def test_a_team_keeps_its_first_name_after_clear(project):
    project.register(B)
    leader = {"pid": os.getpid(), "procStart": proc_start(os.getpid()) or "?"}
    write(claude_home() / "teams" / "session-aaaaaaaa" / "config.json", {"leadProcess": leader})
    task = {"id": "1", "status": "pending", "blockedBy": ["1"]}
    write(claude_home() / "tasks" / "session-aaaaaaaa" / "1.json", task)
    assert [(row["event"], row["session_id"]) for row in attention()] == [("task.stalled", B)]


def test_a_team_that_failed_to_start_shows_its_error_on_the_terminal_only(project):
    project.task(1)
    write(project.state / "team" / "demo" / "startup-failure.json", {"error": "no pane"}, 19)
    [event] = sweep(project)
    assert (event["reason"], "no pane" in str(event)) == ("start_failed", False)
    assert "> no pane" in omcd(*event["command"].split()[1:], "--project", project).out


def test_a_worker_whose_process_is_gone(project):
    project.task(1, status="in_progress")
    folder = project.state / "team" / "demo"
    write(folder / "config.json", {"workers": [{"name": "worker-1", "pid": GONE_PID}]})
    write(folder / "workers" / "worker-1" / "heartbeat.json", {"last_turn_at": stamp(6)})
    assert kinds(sweep(project)) == ["task.stalled owner_gone"]


def test_a_registry_write_wakes_the_sessions_rules(project, start_daemon):
    project.register()
    daemon = start_daemon(project, sweep_interval="1h")
    project.register(**waiting(9))
    daemon.wait_for("session.waiting")
    project.register()
    daemon.wait_for("incident.cleared", incident="session.waiting")


@pytest.mark.isolated
@pytest.mark.parametrize("fate", ["killed", "cleared", "moved"])
def test_only_a_gone_sessions_own_process_is_a_leftover(home, project, fate):
    output = write(home / "claude-0" / "api" / A / "tasks" / "b1.output", "")
    with output.open("w") as file:
        theirs, _lookalike = (
            subprocess.Popen(["sleep", "300"], cwd=project.path, stdout=out, start_new_session=True)
            for out in (file, subprocess.DEVNULL)
        )
    output.unlink()
    endings = {
        "cleared": [{"type": "cost-state"}],
        "moved": [{"type": "continued-in", "continuedInSessionId": B}],
    }
    project.transcript([reply("Started."), *endings.get(fate, [])], 30)
    if fate == "killed":
        project.register(pid=GONE_PID, status="idle")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour:
        project.register(B, neighbour.pid, minutes=-1 if fate == "moved" else 99)
        assert [row["pids"] for row in attention()] == ([[theirs.pid]] if fate == "killed" else [])


def test_an_agents_prompt_does_not_age(project):
    project.register(**waiting(1500))
    project.agent("a1", 1505)
    project.transcript([call("1", "Agent")], 1505)
    project.transcript([call("1")], 1500, agent="a1")
    assert kinds(attention()) == ["agent.stale waiting"]


def test_sessions_are_listed_whatever_has_become_of_their_folder_or_main_thread(home, project):
    project.register(cwd=str(home / "web" / ".claude" / "worktrees" / "removed"))
    project.transcript([call("1", "Agent")], 25, B)
    project.transcript([call("1")], 0, B, agent="a1")
    rows = omcd("status", "--json").records
    assert sorted(row["session_id"] for row in rows if row["section"] == "working") == [A, B]


def test_why_gives_the_phase_and_takes_a_pane_or_a_folder_that_is_unique(home, project, child):
    project.register(status="idle", tmux="work:@0.%7")
    project.transcript([prompt("Go"), reply("Done.")], 3)
    for name in ("%7", "work:@0.%7", "api"):
        [story] = omcd("why", name, "--json").records
        assert (story["title"], story["phase"]) == (f"session {A}", "ended")
    assert "its phase is ended, which began 3m" in story["evidence"][0]
    project.register(B, child.pid)
    assert "api could be any of aaaaaaaa, bbbbbbbb" in omcd("why", "api").refusal


def test_a_failed_headless_run_is_made_good_by_a_later_one_that_works(project):
    def run(session, minutes, ending):
        records = [prompt("Write the digest"), ending, EXIT]
        project.transcript([each | {"entrypoint": "sdk-cli"} for each in records], minutes, session)

    run(A, 120, api_error())
    assert kinds(attention()) == ["session.halted rate_limit"]
    run(B, 60, reply("Done."))
    assert attention() == []


def test_the_quota_that_a_session_left_is_shown_after_it_has_ended(project):
    project.transcript([prompt("Go"), reply("Done."), EXIT], 60)
    window = {"used_percentage": 42, "resets_at": ago(-DAY).timestamp()}
    figures = {"session_id": A, "rate_limits": {"seven_day": window}}
    write(project.state / "hud-stdin-cache.json", figures, 60)
    rows = omcd("status", "--json").records
    assert [row["used_percent"] for row in rows if row["section"] == "quota"] == [42]
