"""Usage and runaways, from transcripts on disk."""

from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from omcd.config.loading import load_settings
from omcd.host.clock import start_of_day
from omcd.observe.snapshot import Snapshot
from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.records import (
    DECLINED,
    billed,
    blocked_stop,
    call,
    costing,
    failure,
    prompt,
    reply,
    result,
    success,
)
from tests.support.world import DAY, A, B, data_folder, jsonl, snapshot, stamp, write


def report(*arguments):
    return omcd("report", "--json", "--since", "2d", *arguments).records


def cost_of_each():
    return {row.get("session_id"): round(row["cost_usd"], 6) for row in report()}


def attention():
    return kinds(r for r in omcd("status", "--json").records if r["section"] == "attention")


def rounds(number, make):
    return [prompt("Go"), *(record for n in range(number) for record in make(n))]


LOOPS = {
    "the same call": (lambda _: success(command="git status"), True),
    "the same failure": (lambda _: failure("No such tool", "Frobnicate"), True),
    "two calls in turn": (lambda n: success(command=f"step {n % 2}"), True),
    "a Stop hook": (lambda _: [blocked_stop(), reply("That is finished.")], True),
    "across compactions": (lambda _: [prompt("So far", isCompactSummary=True), *success()], True),
    "edit and test": (
        lambda n: [*success("Edit", file_path=f"{n}.py"), *failure("1 failed")],
        False,
    ),
    "a changing result": (lambda n: [call(f"c{n}"), result(f"c{n}", f"{n}% done")], False),
    "a person's prompts": (lambda _: [prompt("Again"), *success()], False),
    "a person's commands": (lambda _: [prompt("<command-name>/check"), *success()], False),
    "a person's refusals": (lambda n: [call(f"c{n}"), result(f"c{n}", DECLINED, True)], False),
    "agents' word": (lambda _: [prompt("<task-notification>"), reply("Noted.")], False),
}


@pytest.mark.parametrize("name", LOOPS)
def test_what_counts_as_nothing_new(project, name):
    make, is_runaway = LOOPS[name]
    project.register()
    project.transcript(rounds(25, make))
    assert attention() == ["session.runaway repeating"] * is_runaway


def test_a_call_that_is_still_open_may_yet_bring_something_new(project):
    project.register()
    project.transcript([*rounds(10, LOOPS["the same call"][0]), call("open", command="git status")])
    assert attention() == []
    project.transcript([result("open")], append=True)
    assert attention() == ["session.runaway repeating"]


def test_a_loop_that_a_mode_shows_is_reported_once(project):
    project.register()
    project.mode("ralph", 0, iteration=26)
    project.transcript(rounds(25, LOOPS["a Stop hook"][0]))
    assert attention() == ["mode.looping no_progress"]


@pytest.mark.parametrize(("began", "expected"), [(1, ["session.runaway fan_out"]), (11, [])])
def test_agents_that_multiply(project, began, expected):
    project.register()
    project.transcript([call("1", "Agent")])
    for number in range(51):
        project.transcript(
            [prompt("Brief") | {"timestamp": stamp(began)}, *success()], agent=f"a{number}"
        )
    assert attention() == expected


def test_the_rate_counts_agents_and_status_shows_it_without_writing(project, home):
    project.register()
    project.transcript([costing(40) | {"timestamp": stamp(60)}, call("1", "Agent")])
    report()
    for number in range(3):
        project.transcript([costing(10)], agent=f"a{number}")
    before = snapshot(home)
    assert attention() == ["session.runaway spend_rate"]
    [row] = [row for row in omcd("status", "--json").records if row["section"] == "working"]
    assert (row["cost_usd"], row["recent_cost_usd"], "$70.00" in omcd("status").out) == (
        70,
        30,
        True,
    )
    assert snapshot(home) == before


def test_a_reply_counts_once_at_its_largest_and_for_the_original(project):
    first = billed(reply("a", message_id="m"), input_tokens=1_000_000, output_tokens=1)
    last = billed(reply("b", message_id="m"), input_tokens=1_000_000, output_tokens=200_000)
    forked = {"type": "queue-operation", "timestamp": stamp(10)}
    project.transcript([forked, first, last, billed(reply("b", message_id="m")), costing(1)], 30, B)
    report()
    project.transcript([first, last], 60)
    project.transcript([first], 60, agent="fork")
    assert (cost_of_each(), report()[-1]["tokens"]) == ({A: 10, B: 1, None: 11}, 1_240_000)


def test_a_file_that_grows_is_rewritten_or_goes_neither_doubles_nor_loses(project):
    one, two, three = map(costing, (1, 2, 4))
    path, totals = project.transcript([one]), []
    line = jsonl([two | {"timestamp": stamp(0)}])
    for change in (
        lambda: write(path, path.read_text() + line[:40]),
        lambda: write(path, path.read_text() + line[40:]),
        lambda: project.transcript([three, prompt("Rewritten " * 99), two]),
        path.unlink,
    ):
        change()
        totals.append(cost_of_each()[A])
    assert totals == [1, 3, 7, 7]


def test_old_subagents_advisors_and_compactions_count(project):
    inner = costing(1) | {"timestamp": stamp(0)}
    advice = {"type": "advisor_message", "model": "claude-fable-5-2", "output_tokens": 50_000}
    project.transcript(
        [
            prompt("Go", toolUseResult={"usage": {"output_tokens": 9_000_000}}),
            {"type": "progress", "data": {"agentId": "old", "message": inner}},
            billed(iterations=[advice, {"type": "message", "output_tokens": 9_000_000}]),
            billed(model="<synthetic>", output_tokens=9_000_000),
        ]
    )
    steps = ({"sent": {"model": "claude-opus-5"}}, {"came": {"usage": {"output_tokens": 160_000}}})
    sent, came = (
        {"type": "attachment", "uuid": "u", "attachment": {"type": "model_call"} | s} for s in steps
    )
    calls = project.transcripts / A / "subagents" / "model-calls" / "calls.jsonl.record"
    write(calls, jsonl([sent, prompt("Sum up", isSidechain=True, sessionId=A), came]))
    row, _ = report()
    assert (row["cost_usd"], row["agents"]["old"]["cost_usd"]) == (7, 1)
    assert row["models"]["claude-fable-5-2"]["cost_usd"] == 2


def test_a_damaged_store_is_set_aside_and_read_again(project):
    project.transcript([costing(1)])
    write(data_folder() / "usage.db", "not a database" * 99)
    [check] = [each for each in omcd("doctor", "--json").records if each["name"] == "usage"]
    # The screen wraps at a place that depends on the temp path, even within the file's name.
    screen = "".join(omcd("status").out.split())
    assert (check["result"], "usage.db cannot be used".replace(" ", "") in screen) == ("fail", True)
    assert (cost_of_each()[A], kinds(audit_log())) == (1, ["store.damaged"])


def test_a_first_start_reads_history_in_the_background_and_raises_no_alarm(project, start_daemon):
    old = project.transcript([*rounds(25, LOOPS["the same call"][0]), costing(500)], 60, B)
    project.register(status="idle")
    project.transcript([costing(500)], 2 * DAY - 1)
    daemon = start_daemon(sweep_interval="100ms")
    daemon.wait_for_sweeps()
    daemon.wait_for_children()
    old.unlink()
    assert (cost_of_each(), kinds(daemon.events())) == (
        {A: 500, B: 500, None: 1000},
        ["daemon.started"],
    )


def test_a_long_transcript_is_left_to_the_child_and_then_judged(project, start_daemon):
    project.register()
    project.transcript([*[prompt("x" * 2**20)] * 33, reply("Looking."), costing(30)])
    assert start_daemon(sweep_interval="200ms").wait_for("session.runaway")["cost_usd"] == 30


def test_the_daily_budget_covers_all_sessions_and_ends_at_midnight(project, monkeypatch):
    monkeypatch.setenv("OMCD_DAILY_BUDGET", "50")
    with freeze_time(datetime(2026, 3, 1, 23).astimezone()) as clock:
        project.transcript([costing(30)], 60)
        project.transcript([costing(30)], 120, B)
        assert kinds(sweep()) == ["budget.exceeded daily"]
        clock.tick(timedelta(hours=1))
        assert kinds(sweep()) == ["incident.cleared daily"]


@pytest.mark.parametrize("command", ["sweep", "status"])
def test_more_transcripts_than_fit_in_memory_are_all_counted(project, monkeypatch, command):
    monkeypatch.setenv("OMCD_DAILY_BUDGET", "699")
    with freeze_time(datetime(2026, 3, 1, 23).astimezone()):
        for session in (f"run-{number}" for number in range(350)):
            project.transcript([costing(1)], 60, session)
            project.transcript([costing(1)], 60, session, agent="helper")
        [event] = [each for each in omcd(command, "--json").records if "cost_usd" in each]
    assert (event["event"], event["cost_usd"]) == ("budget.exceeded", 700)


def test_one_unread_transcript_among_very_many_leaves_the_days_spend_unknown(project, monkeypatch):
    monkeypatch.setenv("OMCD_DAILY_BUDGET", "50")
    with freeze_time(datetime(2026, 3, 1, 23).astimezone()):
        project.transcript([prompt("x" * 2**20), costing(100)], 60)
        for number in range(700):
            project.transcript([costing(1)], 60, agent=f"helper{number}")
        settings = load_settings()
        assert Snapshot(settings, may_write=True, read_limit=2**20).spent_today is None
        assert Snapshot(settings, may_write=True).spent_today.usd == pytest.approx(800)


@pytest.mark.parametrize("harm", ["a long main thread", "a huge line", "not a transcript"])
def test_what_befalls_one_thread_costs_no_other_and_no_spend(project, harm):
    project.register()
    long = [prompt("x" * 2**20)] * 34 if harm == "a long main thread" else []
    project.transcript([*long, costing(30)])
    line = "x" * 2**25 if harm == "a huge line" else "ok"
    agent = project.transcript([call("1"), result("1", line), call("2")], 3, agent="a1")
    if harm == "not a transcript":
        write(agent, agent.read_text().encode("utf-16"))
    assert attention() == ["session.runaway spend_rate"]


@pytest.mark.parametrize(("request_id", "replies"), [(None, 40), ("req_1", 1)])
def test_one_id_is_one_reply_until_a_result_comes_unless_the_request_is_the_same(
    project, request_id, replies
):
    def step(n):
        return [
            billed(
                call(f"c{n}", message_id="relay") | {"requestId": request_id}, output_tokens=100
            ),
            result(f"c{n}"),
        ]

    records = rounds(40, step)
    project.transcript(records[:30])
    report()
    project.transcript(records[30:], append=True)
    project.transcript(records, session=B)
    assert report()[-1]["tokens"] == 100 * replies


def test_replies_that_are_dated_ahead_are_not_spent_now(project, monkeypatch):
    monkeypatch.setenv("OMCD_DAILY_BUDGET", "10")
    project.register()
    project.transcript(
        [*(costing(2) | {"timestamp": stamp(-5 * n)} for n in range(24)), *success()]
    )
    assert (attention(), cost_of_each()[A]) == ([], 2)


def test_a_day_that_has_no_midnight_begins_at_one(time_zone):
    time_zone("America/Santiago")
    assert start_of_day(datetime(2026, 9, 6, 15, tzinfo=UTC)) == datetime(2026, 9, 6, 4, tzinfo=UTC)
