"""Goals, questions, reviews, edited prompts and prices, each beside the run that looks like it."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from omcd.base.wording import short
from tests.support.codex import (
    KID,
    ROOT,
    bill,
    calls,
    codex_home,
    counts,
    done,
    event,
    fails,
    goals,
    held,
    item,
    output,
    record,
    rollout,
    runs,
    says,
    script,
    turn,
)
from tests.support.commands import kinds, omcd, sweep
from tests.support.world import DAY, ago, snapshot, stamp, write

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="elsewhere a holder is found by name"
)
SERVED = {"source": "vscode", "originator": "codex-tui"}


def rows(command, section):
    return [each for each in omcd(command, "--json").records if each["section"] == section]


def alarms():
    return kinds(rows("status", "attention"))


def reported():
    [row] = rows("report", "session")
    return row


GOAL = event("thread_goal_updated", goal={"objective": "Migrate billing", "status": "active"})
GOAL_RUN = [GOAL, event("task_started"), bill(1), *done("Staging is down.")]


@pytest.mark.parametrize(
    ("status", "rings"),
    [
        ("blocked", True),
        ("budget_limited", True),
        ("usage_limited", True),
        ("complete", False),
        ("paused", False),
        ("active", False),
    ],
)
def test_a_goal_that_has_stopped_is_unfinished_and_is_the_task(project, status, rings):
    rollout(project, GOAL_RUN, 20)
    goals(status, 19)
    with held():
        before = snapshot(codex_home())
        assert alarms() == (["session.unfinished goal"] if rings else [])
        assert reported()["task"] == "Migrate billing"
        assert ("goal" in reported()["left_open"]) == (status != "complete")
        assert snapshot(codex_home()) == before


def test_a_blocked_goal_does_not_ring_after_each_later_prompt(project):
    rollout(project, [*GOAL_RUN, *turn("Why?"), *done()], 20)
    goals("blocked", 30)
    with held():
        assert alarms() == []


@pytest.mark.parametrize("is_link", [False, True])
def test_a_goal_is_read_while_codex_has_its_database_open(project, home, is_link):
    rollout(project, GOAL_RUN, 20)
    path = goals("active", 19)
    if is_link:
        path.symlink_to(path.rename(home / "goals"))
    with held(), closing(sqlite3.connect(path)) as database:
        with database:
            database.execute("UPDATE thread_goals SET status = 'blocked'")
        assert alarms() == ["session.unfinished goal"]


@pytest.mark.parametrize(
    "statements",
    [
        None,
        "ALTER TABLE thread_goals RENAME TO goals",
        "PRAGMA locking_mode = EXCLUSIVE; UPDATE thread_goals SET tokens_used = 1",
    ],
    ids=["missing", "another schema", "locked"],
)
def test_a_goal_that_cannot_be_read_is_unknown(project, statements):
    rollout(project, GOAL_RUN, 20)
    path = goals("blocked", 19)
    with held(), closing(sqlite3.connect(path)) as database:
        database.executescript(statements) if statements else path.unlink()
        names = set(codex_home().iterdir())
        assert (alarms(), reported()["left_open"]) == ([], ["goal"])
        assert "a goal that stops is not seen" in omcd("doctor", "--json").out
        assert set(codex_home().iterdir()) == names


LIMITED = [*turn(), fails("usage_limit_exceeded")]


@pytest.mark.parametrize(
    ("records", "goal", "meta", "troubles"),
    [
        (LIMITED, None, SERVED, ["session.halted usage_limit"]),
        ([GOAL, *LIMITED], "usage_limited", SERVED, ["session.halted usage_limit"]),
        (GOAL_RUN, "blocked", SERVED, ["session.unfinished goal"]),
        (GOAL_RUN, "complete", SERVED, []),
        ([*turn(), *done()], None, SERVED, []),
        (LIMITED, None, {"source": "cli"}, []),  # With no server, its terminal showed the error.
        (GOAL_RUN, "blocked", {"source": "cli"}, []),
    ],
)
def test_a_run_that_stops_after_its_terminal_was_closed(project, records, goal, meta, troubles):
    rollout(project, records, 3 * 60, **meta)
    if goal:
        goals(goal, 3 * 60 - 1)
    assert alarms() == troubles


def test_a_limit_that_a_terminal_showed_is_over_once_that_is_closed(project):
    rollout(project, LIMITED, 20, **SERVED)
    with held():
        assert kinds(sweep()) == ["session.halted usage_limit"]
    assert alarms() == []


def test_a_limit_is_over_once_its_session_is_archived(project):
    path = rollout(project, LIMITED, 20, **SERVED)
    (codex_home() / "archived_sessions").mkdir()
    path.rename(codex_home() / "archived_sessions" / path.name)
    assert alarms() == []


def test_no_credit_is_no_usage_limit(project):
    error = {"message": "Quota exceeded.", "codex_error_info": "usage_limit_exceeded"}
    rollout(project, [*turn(), event("task_complete", error=error)], 9)
    with held():
        assert alarms() == ["session.halted billing"]


QUESTION = item("AgentMessage", content=[{"text": "Which one?"}], questions=[{"title": "Which"}])
ASKS = [*turn(), calls("request_user_input_async"), QUESTION, output("")]
SLEEPS = calls("sleep", "2", duration_ms=3_600_000)
ANSWER = turn("The first")[-1]


@pytest.mark.parametrize(
    ("records", "rings"),
    [
        ([*ASKS, SLEEPS], True),
        ([*ASKS, *runs("make"), *done()], True),
        ([*ASKS, calls("write_stdin", "2", session_id=7)], False),  # It goes on with its work.
        ([*ASKS, ANSWER, SLEEPS], False),
        ([*ASKS, ANSWER, *done()], False),
        ([*ASKS, SLEEPS, event("turn_aborted", reason="interrupted")], False),
        ([*turn(), SLEEPS], False),
    ],
)
def test_a_question_that_does_not_block_rings_once_the_agent_waits(project, records, rings):
    rollout(project, records, 8)
    with held():
        assert alarms() == (["session.waiting question"] if rings else [])
        assert not rings or "Which one?" in omcd("status").out


@pytest.mark.parametrize(
    ("records", "minutes", "meta", "rings"),
    [
        ([*ASKS, *done()], 3 * 60, SERVED, True),
        ([*ASKS, *done()], 3, SERVED, False),
        ([*ASKS, ANSWER, *done()], 8, SERVED, False),
        ([*ASKS, *done()], 8, {"source": "cli"}, False),  # Its terminal showed the question.
    ],
)
def test_a_question_after_its_terminal_was_closed(project, records, minutes, meta, rings):
    rollout(project, records, minutes, **meta)
    assert kinds(sweep()) == (["session.waiting question"] if rings else [])
    if rings:
        shown = " ".join(omcd("status").out.split())
        assert "resume it to answer > Which one?" in shown
        assert f"codex resume {ROOT}" in shown


def test_doctor_warns_of_no_claude_folder_only_where_codex_has_none_either(project, monkeypatch):
    def levels():
        found = omcd("doctor", "--json").records
        return [each["result"] for each in found if "there is no" in each["detail"]]

    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    assert levels() == ["warn"]
    rollout(project, [*turn(), *done()])
    assert levels() == ["ok"]
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(project.path / "typo"))
    assert levels() == ["warn"]


@pytest.mark.parametrize(
    ("after", "minutes", "troubles"),
    [
        ([], 40, ["session.stuck silent"]),
        ([], 15, []),  # A hook may run a long suite.
        ([event("task_complete")], 40, []),
        ([record("compacted")], 15, ["session.stuck no_reply"]),  # The answer was a summary.
    ],
)
def test_a_turn_is_open_until_its_stop_hooks_have_ended(project, after, minutes, troubles):
    rollout(project, [*turn(), says("Done.", phase="final_answer"), *after], minutes)
    with held():
        assert alarms() == troubles


def test_an_older_codex_may_end_its_turn_on_the_answer(project):
    rollout(project, [*turn(), bill(1), says("Done.", phase="final_answer")], 40, is_old=True)
    assert reported()["ending"] == "reply"


@pytest.mark.parametrize(("minutes", "troubles"), [(0, []), (12, ["session.stuck no_reply"])])
def test_a_review_hangs_only_if_its_reviewer_does(project, minutes, troubles):
    rollout(project, [item("EnteredReviewMode"), *turn()], 12)
    rollout(project, turn(), minutes, KID, source={"subagent": "review"}, session_id=ROOT)
    with held(), held(KID):
        assert alarms() == troubles


def test_a_review_that_crashed_is_no_part_of_the_next_turn(project):
    rollout(project, [item("EnteredReviewMode"), *turn(), *turn()], 12)
    with held():
        assert alarms() == ["session.stuck no_reply"]


OUTLASTS = [
    *turn(),
    bill(1),
    *runs("pytest"),
    script("pytest -x"),
    output("Script completed\nOutput:\n"),
]


@pytest.mark.parametrize(("code", "check"), [(1, "failed"), (0, "passed"), (None, "unknown")])
def test_a_suite_that_outlasts_the_reply_counts_and_opens_no_turn(project, code, check):
    late = [] if code is None else [runs("pytest -x", code)[1]]
    rollout(project, [*OUTLASTS, *done("Shall I commit it?"), *late])
    with held():
        row = reported()
    assert (row["check"], row["phase"], row["ending"]) == (check, "ended", "question")


def ends(command, code=0, seconds=0):
    ran = runs(command, code)[1]
    ran["payload"]["item"]["duration"] = {"secs": seconds}
    return ran


RETURNS = output("Script completed\nOutput:\n")
COMPUTES = script("pytest")
COMPUTES["payload"]["input"] = "const cmd = pick(); await tools.exec_command({cmd})"
DIRECT = [
    calls("exec_command", cmd="pytest"),
    output("Process running with session ID 7\nOutput:\n"),
]
RED = ends("pytest", 1)


@pytest.mark.parametrize(
    ("before", "after", "check"),
    [
        ([script("ls", then=["pytest"]), ends("ls"), RETURNS], [], "unknown"),
        ([script("ls", then=["pytest"]), ends("ls"), RETURNS], [RED], "failed"),
        ([script("ls", then=["pytest"]), ends("ls"), RETURNS], [ends("pytest")], "passed"),
        ([script("pytest", then=["ls"]), ends("ls"), RETURNS], [RED], "failed"),
        ([script("serve"), RETURNS, script("pytest"), ends("serve"), RETURNS], [], "unknown"),
        ([script("serve", then=["pytest"]), ends("pytest"), RETURNS], [ends("serve", 1)], "passed"),
        ([COMPUTES, RETURNS], [RED], "failed"),
        (DIRECT, [item("CommandExecution", id="1", process_id="7", exit_code=1)], "failed"),
    ],
)
def test_a_suite_that_outlasts_the_reply_counts_however_it_began(project, before, after, check):
    rollout(project, [*turn(), bill(1), *runs("pytest"), *before, *done(), *after])
    with held():
        assert (reported()["check"], reported()["phase"]) == (check, "ended")


def test_a_suite_that_fails_late_does_not_hide_an_api_error(project):
    answer = says("Done.", phase="final_answer")
    rollout(project, [*turn(), COMPUTES, RETURNS, answer, fails("unauthorized"), RED], 9)
    with held():
        assert alarms() == ["session.halted auth"]


@pytest.mark.parametrize(
    ("rerun", "code", "check"), [([], 0, "stale"), (runs("pytest"), 1, "passed")]
)
def test_a_suite_in_the_background_is_as_old_as_its_start(project, rerun, code, check):
    start = [*turn(), bill(1), script("pytest -q"), RETURNS]
    meanwhile = [*edits("/src/a.py"), *rerun]
    dated = [each | {"timestamp": stamp(9)} for each in start]
    dated += [each | {"timestamp": stamp(5)} for each in meanwhile]
    rollout(project, [*dated, ends("pytest -q", code, seconds=8 * 60), *done()])
    assert reported()["check"] == check


def edits(path):
    return [script(""), item("FileChange", status="completed", changes={path: {}}), output("")]


def test_a_thread_is_all_of_its_rollouts(project):
    rollout(project, [*turn("Add the export"), bill(100), *edits("/a.py"), *done()], 9)
    rollout(project, [*turn("Test it"), bill(20), *edits("/b.py"), *done()], 5, suffix=f"_{KID}")
    rollout(project, [*turn("yes please"), bill(3), script("make")], suffix=f"_{KID[:-1]}f")
    with held():
        row, [now] = reported(), rows("status", "working")
    assert (row["task"], row["files_changed"], row["tokens"]) == ("Add the export", 2, 123)
    assert (now["task"], now["phase"]) == ("Test it", "working")


def test_the_totals_that_an_edited_prompt_inherits_count_once(project):
    rollout(project, [*turn(), bill(100), counts(100, 100), *done()], 9)
    refused = [*turn(), counts(100, 100), fails("usage_limit_exceeded")]
    rollout(project, refused, suffix=f"_{KID}", history_base={"thread_id": ROOT})
    assert reported()["tokens"] == 100


def test_a_goal_that_stops_after_a_prompt_was_edited_rings(project):
    rollout(project, GOAL_RUN, 200, **SERVED)
    goes_on = event("task_started", turn_attribution={"turn_trigger": "goal"})
    rollout(project, [*turn(), *done(), goes_on, *done()], 180, suffix=f"_{KID}", **SERVED)
    goals("blocked", 179)
    assert alarms() == ["session.unfinished goal"]


@pytest.mark.parametrize(
    "suffix", [" (conflicted copy)", ".sync-conflict-20260301-101500-ABC", "-LAPTOP", "_conflict"]
)
def test_a_conflict_copy_is_no_rollout(project, suffix):
    rollout(project, [*turn(), bill(10), *done()], 40)
    rollout(project, [*turn(), bill(5), script("make")], 40, suffix=suffix)
    assert (reported()["tokens"], alarms()) == (10, [])


def test_a_rollout_that_a_power_cut_has_zeroed_is_not_blamed_on_an_old_codex(project):
    write(rollout(project, turn()), bytes(4000))
    doctor = omcd("doctor", "--json").out
    assert "damaged" in doctor
    assert "older Codex" not in doctor


def test_rollouts_that_are_left_out_are_counted(project):
    path = rollout(project, [*turn(), bill(10), *done()])
    for name in (f"{path.name}.zst", "rollout-a.jsonl.zst", "rollout-b.jsonl.gz"):
        write(path.with_name(name), "")
    path.with_name("rollout-c.jsonl").mkdir()
    [summary], doctor = rows("report", "summary"), omcd("doctor", "--json").out
    assert "2 compressed rollouts" in summary["unseen"][0]
    assert "rollout-c.jsonl" in summary["unseen"][1]
    assert ("2 compressed rollouts" in doctor, "1 recent rollout left out" in doctor) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    ("tier", "usd", "is_guess"),
    [
        (None, 40, False),
        ("default", 40, False),
        ("priority", 80, False),
        ("flex", 20, False),
        ("warp", 40, True),
    ],
)
def test_a_reply_is_priced_by_its_tier(project, tier, usd, is_guess):
    settings = event("thread_settings_applied", thread_settings={"service_tier": tier})
    billed = record("token_usage_record", model="gpt-6.3-astra", usage={"output_tokens": 10**6})
    rollout(project, [*turn(), settings, billed, *done()])
    assert (reported()["cost_usd"], reported()["estimated"]) == (usd, is_guess)


@pytest.mark.parametrize(("used", "troubles"), [(95, ["quota.low seven_day"]), (20, [])])
def test_a_quota_window_may_have_any_length(project, used, troubles):
    window = {
        "used_percent": used,
        "window_minutes": 30 * DAY,
        "resets_at": ago(-20 * DAY).timestamp(),
    }
    rollout(project, [*turn(), counts(1, 1, rate_limits={"primary": window}), *done()])
    assert [row["window"] for row in rows("status", "quota")] == ["43200_minute"]
    assert f"{used}% of Codex's 30-day quota" in omcd("status").out
    assert alarms() == troubles


def test_sessions_of_one_minute_are_told_apart_at_80_columns(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for thread in (ROOT, KID):
        rollout(project, [*turn(), bill(1), script("make")], thread=thread, source="cli")
    with held(), held(KID):
        for thread in (ROOT, KID):
            assert short(thread) in omcd("status").out
            assert short(thread) in omcd("report").out
            assert thread in omcd("why", short(thread)).out


def test_the_desktop_app_is_a_window_and_its_heading_no_part_of_the_task(project):
    prompt = "# Files mentioned by the user:\n\n## a.png: /a.png\n\n## My request:\nfix it"
    rollout(project, [*turn(prompt), fails("unauthorized")], 9, originator="codex_work_desktop")
    with held():
        assert reported()["task"] == "fix it"
        assert "in its window" in json.dumps(sweep())
