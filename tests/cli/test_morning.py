"""Whether `why`, the report and the daily message are enough to decide on."""

import os
import resource
import signal
import subprocess
from datetime import UTC, datetime

import psutil
import pytest

from omcd.cli.output import console
from omcd.cli.views.reply import first_and_last
from omcd.config.loading import load_settings
from omcd.notify.messages import compose
from omcd.observe import history
from omcd.queries.report import take_report
from omcd.queries.summary import summary_of
from tests.support.commands import OMCD, audit_log, eventually, omcd, sweep
from tests.support.night import GAVE_UP, checked, run
from tests.support.records import (
    EXIT,
    call,
    costing,
    failure,
    goal,
    overload,
    prompt,
    reply,
    result,
    success,
)
from tests.support.world import DAY, GONE_PID, KEY, A, B, Project, ago, stamp, waiting, write

C = "cccccccc-0000-4000-8000-000000000003"
CODEX_LIKE = "019a3f5c-7b21-7000-8000-000000000004"


def said(*command):
    return " ".join(omcd(*command).out.split())


def table_row(name):
    return next(row for row in omcd("report").out.splitlines() if row.startswith(f"  {name}"))


def daily_message():
    notification = summary_of(take_report(ago(DAY), (), (), load_settings()))
    return compose([notification], datetime.now(UTC), with_details=True)


@pytest.fixture
def columns(monkeypatch):
    def choose(width):
        monkeypatch.setenv("COLUMNS", str(width))
        console.cache_clear()

    yield choose
    console.cache_clear()


def test_why_leads_with_what_to_do_and_the_whole_reply(project):
    project.register(status="idle")
    run(project, A, reply(GAVE_UP))
    screen = omcd("why", A).out
    headings = [row for row in screen.splitlines()[1:] if row[:1].isupper()]
    assert headings == ["To do", "Cause", "Last reply", "Evidence", "Rule", "Next"]
    assert "• Reports 1 to 3 are ported, and return a List<Row>." in screen
    assert ("rejects my login" in screen, screen.count("Here is what became")) == (True, 1)
    for command in (["why", A], ["status"], ["report"]):
        assert omcd(*command, "--json").records[0]["last_reply"] == GAVE_UP


def test_a_reply_is_redacted_and_cannot_steer_the_terminal(project):
    project.register(status="idle")
    run(project, A, reply(f"Used {KEY}\n\n```\n\x1b[2J\n```\n\nleft &#x202E; right \x1b]0;x\x07"))
    for screen in (omcd("why", A).out, omcd("report").out):
        assert [each for each in (KEY, "\x1b", "\x07", "\u202e") if each in screen] == []
        assert "[redacted anthropic_key]" in screen


def test_an_overlong_reply_keeps_both_its_ends(project):
    run(project, A, reply(f"It began. {'word ' * 9000}It failed."))
    text = omcd("report", "--json").records[0]["last_reply"]
    assert (text[:9], text[-10:], 19_900 < len(text) <= 20_000) == ("It began.", "It failed.", True)


def test_why_promises_only_what_a_daemon_will_do(project, start_daemon):
    project.register()
    project.transcript([prompt("Go"), call("1", command="make")], 1)
    alone = said("why", A)
    assert ("sees to it" in alone, "no daemon is looking after it" in alone) == (False, True)
    assert "omcd will tell you, if a daemon runs by then" in alone
    start_daemon()
    watched = said("why", A)
    assert ("sees to it" in watched, "will tell you" in watched) == (True, True)
    assert ("if a daemon" in watched, "muted" in watched) == (False, False)
    omcd("mute", A)
    muted = said("why", A)
    assert ("it is muted" in muted, "will tell you" in muted) == (True, False)


@pytest.mark.parametrize(("began", "is_shown"), [(200, True), (45, False)])
def test_the_report_shows_both_ends_of_a_long_runs_reply(project, began, is_shown):
    run(project, A, reply(f"## Summary\n\n{GAVE_UP}"), EXIT, began=began)
    screen = said("report")
    assert ("< Here is what became" in screen, "rejects my login" in screen) == (is_shown,) * 2
    assert "Reports 1 to 3" not in screen


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Done**, see `a.py`\nand [this](https://example.com).", ["Done, see a.py and this."]),
        ("# Title\n\nOne.\n\nTwo.\n\n- a\n- b\n\n---\n\n```\nx\n\ny\n```", ["One.", "a · b"]),
        ("# Only a title", ["# Only a title"]),
        ("# Result\n\n| a |\n|-|\n\n## Not done\n\nFour.", ["Not done: Four."]),
        ("Ported.\n\nNot done:\n- four\n- five", ["Ported.", "Not done: four · five"]),
        ("Ported.\n\n## Not done\n\nFour.", ["Ported.", "Not done: Four."]),
        ("Ported.\n\n**Not done**\n\n1. four", ["Ported.", "Not done: four"]),
        ("Ported.\n\nStill red:\n\n```\ntest_a\n```", ["Ported.", "Still red: test_a"]),
        ("A.\n\nB.\n\nC is out.\n\nLet me know.", ["A.", "C is out. Let me know."]),
        ("A.\n\nB is out.\n\nAnything else?", ["A.", "B is out. Anything else?"]),
        ("A.\n\nB.\n\nWhich one?\n\n- x\n- y\n\nI like y.", ["A.", "Which one? x · y I like y."]),
    ],
)
def test_what_counts_as_a_paragraph(text, expected):
    assert first_and_last(text) == expected


def test_the_two_paragraphs_take_at_most_six_lines(project):
    run(project, A, reply(f"{'first ' * 200}\n\n{'last ' * 200}I failed."), EXIT)
    rows = [row for row in omcd("report").out.splitlines() if "st " in row]
    rows = [row for row in rows if row.startswith(("  <", "    "))]
    assert ["first" in row for row in rows] == [True] * 2 + [False] * 4
    assert [row.endswith("…") for row in rows] == [False, True, True, False, False, False]
    assert rows[-1].endswith("I failed.")


def test_a_table_in_a_reply_loses_nothing_in_a_narrow_terminal(project, columns):
    columns(45)
    run(project, A, reply(f"| File | State |\n|-|-|\n| {'q' * 70} | not ported |"), EXIT)
    assert omcd("why", A).out.partition("Evidence")[0].partition("Last reply")[2].count("q") == 70


def test_the_reply_to_an_earlier_prompt_does_not_pass_for_a_crashed_runs(project, home):
    project.register(pid=GONE_PID)
    project.transcript([prompt("Add a cart"), costing(1), reply("All is well.")], 300)
    project.transcript([prompt("Add coupons"), call("1")], 40, append=True)
    assert ("crashed" in said("report"), "All is well" in said("report")) == (True, False)
    assert "Last reply, before the last prompt All is well." in said("why", A)
    omcd("report", "--html", page := home / "night.html")
    assert ", before the last prompt" in page.read_text()


def test_a_short_run_that_failed_says_what_it_was_for(project, columns):
    columns(45)
    run(project, A, *checked("2 failed"), began=45)
    assert "> Port the reports" in said("report")


def test_passing_tests_do_not_hide_a_goal_that_is_not_met(project):
    run(project, A, goal(met=False), *checked("9 passed"))
    assert "tests pass · goal left open" in daily_message().text


def test_why_gives_no_chore_for_a_run_that_ended_well(project):
    run(project, A, *checked("9 passed"))
    assert "To do nothing: " in said("why", A)


def test_a_session_that_an_api_error_has_just_halted_does_not_read_ended(project):
    project.register(name="job", status="idle")
    project.transcript([prompt("Go"), costing(1), overload()], 0.1)
    assert omcd("report", "--json").records[0]["state"] == "idle"
    assert table_row("job").split()[-2] == "halted"


def test_the_table_says_needs_you_whatever_the_checks_say(project):
    project.register(name="job")
    output = "Exit code 1\n1 failed in 2.10s"
    loop = [each for _ in range(14) for each in failure(output, command="pytest")]
    project.transcript([prompt("Go"), *loop])
    assert "needs you, tests fail" in table_row("job")


def test_the_table_names_projects_only_if_there_are_several(project, home):
    run(project, A, reply("Done."))
    assert "api" not in table_row(A[:8])
    run(Project(home / "web"), B, reply("Done."))
    assert [table_row(each[:8]).split()[1] for each in (A, B)] == ["api", "web"]


@pytest.mark.parametrize("width", [45, 60, 80, 200])
def test_names_and_ids_are_the_last_to_be_cut(project, home, columns, width):
    columns(width)
    project.register(name="migrate-the-orders-table", **waiting(9))
    run(project, A, call("1"), ended=9)
    run(Project(home / "a-project-with-a-long-name"), CODEX_LIKE, *checked("2 failed"))
    rows = [table_row("migrate-the-orders-table  "), table_row("019a3f5c-7b21  ")]
    assert ([len(row) for row in rows], "needs you" in rows[0]) == ([len(rows[0])] * 2, True)
    assert len(rows[0]) <= width


def test_a_project_takes_in_its_worktrees(project, home):
    project.commit({"a.py": "1\n"})
    for session, name in ((B, "fix"), (C, "merged")):
        project.git("worktree", "add", home / name)
        run(Project(home / name, git=False), session, reply("Done."))
    subprocess.run(["rm", "-r", home / "merged"], check=True)
    run(project, A, reply("Done."))
    run(Project(home / "other"), CODEX_LIKE, reply("Done."))

    def sessions(folder):
        *rows, summary = omcd("report", "--json", "--project", folder).records
        assert summary["unseen"] == []
        return {row["session_id"] for row in rows}

    assert (sessions(project), sessions(home / "fix")) == ({A, B, C}, {B})


def test_the_report_gives_what_git_knows(project):
    project.commit({"a.py": "1\n2\n3\n"})
    named = f"[main {project.git('rev-parse', '--short', 'HEAD')}] Add files"
    commit = call("g", command="git commit -m x"), result("g", named)
    edit = success("Write", file_path=str(write(project.path / "b.py", "x")))
    run(project, A, *commit, *edit, reply("Done."), EXIT)
    row = omcd("report", "--json").records[0]
    assert [row[key] for key in ("lines_added", "lines_removed", "uncommitted_files")] == [3, 0, 1]
    assert "1 file changed · 1 commit · +3 -0 lines · 1 file not committed" in said("report")


def deeds():
    return said("report").partition("What omcd did")[2].partition("Costs are")[0]


@pytest.mark.parametrize("how", ["unpause", "exit"])
def test_unpause_is_offered_only_while_the_pause_lasts(project, child, how):
    project.register(pid=child.pid, name="job")
    project.transcript([prompt("Go"), costing(1), call("1")])
    omcd("hook", "install")
    omcd("pause", "job")
    assert "omcd put the brake on job (aaaaaaaa), as you asked. $ omcd unpause" in deeds()
    if how == "unpause":
        omcd("unpause", "job")
        assert "omcd took the brake off job (aaaaaaaa)." in deeds()
    else:
        child.communicate()
    assert ("put the brake on" in deeds(), "unpause" in deeds()) == (True, False)


def test_undo_is_not_offered_for_what_has_been_undone(project):
    project.mode("ralph", 99, "lost")
    sweep(project)
    assert "so omcd expired it. $ omcd undo" in deeds()
    omcd("undo", next(event["action_id"] for event in audit_log() if "action_id" in event))
    assert ("omcd undid" in deeds(), "$" in deeds()) == (True, False)


def test_the_daily_message_gives_each_result_and_cost_the_worst_first(project):
    run(project, A, *checked("14 passed"), usd=4)
    run(project, B, *checked("3 failed", "The walrus is in."), began=45, usd=2)
    project.register(C, name="deploy", **waiting(9))
    run(project, C, call("1", command="make deploy"), began=19, ended=9)
    notification = summary_of(take_report(ago(DAY), (), (), load_settings()))
    plain, detailed = (
        compose([notification], datetime.now(UTC), with_details=each) for each in (False, True)
    )
    heading, *sessions, _ = plain.text.splitlines()
    assert heading.startswith(
        "3 sessions, 1 in need of you, 1 failed, 1 with passing checks; $7.00"
    )
    assert sessions == [
        "deploy: needs you · waits for you · $1.00",
        "api bbbbbbbb: tests fail · $2.00",
        "api aaaaaaaa: tests pass · $4.00",
    ]
    assert "Task of api bbbbbbbb: Port the reports\nLast of api bbbbbbbb: The wal" in detailed.text
    assert "walrus" not in repr(notification)


def test_the_daily_message_names_other_trouble_and_all_of_a_sessions(project, child, monkeypatch):
    for budget in ("DAILY", "SESSION"):
        monkeypatch.setenv(f"OMCD_{budget}_BUDGET", "2")
    project.register(pid=child.pid, name="job")
    project.transcript([prompt("Go"), costing(3), call("1")])
    omcd("hook", "install")
    omcd("pause", "job")
    _, machine, session, _ = daily_message().text.splitlines()
    assert machine.startswith("Also needs you: this machine has spent $3.00 today")
    assert session == "job: needs you · is over budget, and is being paused · $3.00"


def test_a_full_daily_message_counts_the_sessions_that_it_leaves_to_the_report(project):
    for number in range(50):
        project.transcript([prompt("Go"), costing(1)], 90, f"session{number}")
    _, *named, rest, _ = daily_message().text.splitlines()
    assert rest == f"and {50 - len(named)} more; see omcd report"


def test_a_red_run_alone_makes_the_daily_message_a_warning(project):
    def kind(output):
        run(project, A, *checked(output), began=45)
        return summary_of(take_report(ago(DAY), (), (), load_settings())).kind

    assert kind("14 passed") == "info"
    (project.transcripts / f"{A}.jsonl").unlink()
    assert kind("3 failed") == "warning"


def test_several_cores_give_the_report_that_one_gives(project, monkeypatch, tmp_path):
    monkeypatch.setattr(history, "_BYTES_PER_WORKER", 1000)
    original = [prompt("Go"), costing(2)]
    for number in range(12):
        project.transcript([*original, costing(1)], 90 - number, f"fork{number}")
    write(project.transcripts / "bad.jsonl", "{}\n".encode("utf-16"), 5)

    def taken(cores):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"state{cores}"))
        faults = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        report = take_report(ago(DAY), (), (), load_settings(), cores=cores)
        had_children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt > faults
        return had_children, {s.row.id: s.cost.usd for s in report.sessions}, report.unseen

    alone, together = taken(1), taken(3)
    assert (alone[0], together[0], alone[1:]) == (False, True, together[1:])
    assert (alone[1]["fork0"], alone[1]["fork1"], "bad.jsonl" in alone[2][0]) == (3, 1, True)


@pytest.mark.isolated
@pytest.mark.skipif(os.cpu_count() == 1, reason="needs two cores")
def test_no_reader_outlives_a_report_that_is_killed(project):
    steps = [each | {"timestamp": stamp(5)} for _ in range(500) for each in success(command="ls")]
    for number in range(40):
        project.transcript(steps, 5, f"s{number}")
    with subprocess.Popen([*OMCD, "report"], stdout=subprocess.DEVNULL) as report:
        readers = eventually(psutil.Process(report.pid).children, "the readers")
        report.send_signal(signal.SIGKILL)
    eventually(lambda: not any(each.is_running() for each in readers), "the readers' end")
    assert report.returncode == -signal.SIGKILL


def test_why_finds_a_run_that_ended_well_hours_ago(project):
    project.transcript([prompt("Go"), reply("All nine are ported."), EXIT], 600)
    assert "All nine are ported." in omcd("why", A[:6]).out
