"""Every wait is timed, and every end shows what it left. Times are minutes before now."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from omcd.config.settings import Settings
from omcd.model.facts import Output, Probe, Quota, TmuxServer
from omcd.observe.quotas import current_quotas
from omcd.rules.facts import Machine
from omcd.rules.session_context import SessionContext
from tests.rules.test_endings import ASKS, DONE, GO, INTERRUPT, folded, headless, live, said
from tests.support.facts import JUST, NOW, at, conversation, decision, process, verdicts
from tests.support.records import (
    EXIT,
    api_error,
    call,
    costing,
    effect,
    failure,
    prompt,
    reply,
    result,
    success,
)

RED = failure("Exit code 1", command="make test")
GREEN = success(command="make test")
LINT = success(command="make lint")
EDIT = success("Edit", file_path="/p/cart.py")
IN_BACKGROUND = effect("Bash", {"backgroundTaskId": "b1"}, command="make test")
LAUNCH = effect("Agent", {"agentId": "a1", "status": "async_launched"})
MONITOR = effect("Monitor", {"taskId": "b1", "timeoutMs": 3_600_000, "persistent": False})
MAX_TURNS = {"type": "attachment", "attachment": {"type": "max_turns_reached"}}
OLD_AGENT = {"agentId": "a1", "message": costing(1) | {"timestamp": at(5).isoformat()}}
AS_TEAMMATE = {"teamName": "t", "agentName": "mate"}


def word_of(status):
    return prompt(f"<task-notification>\n<task-id>b1</task-id>\n<status>{status}</status>")


def agent(*steps):
    return replace(folded(*steps), agent_id="a1")


def todos(*statuses):
    return success("TodoWrite", todos=[{"content": "x", "status": each} for each in statuses])


def created(number):
    return [call("t", "TaskCreate"), result("t", f"Task #{number} created successfully: x")]


def ticked(number):
    return success("TaskUpdate", taskId=str(number), status="completed")


def context(facts):
    return SessionContext(facts, Settings(), NOW)


@pytest.mark.parametrize(
    ("steps", "more", "expected"),
    [
        ([EDIT], {}, []),
        ([RED], {}, ["tests fail"]),
        ([RED, EDIT], {}, ["tests fail"]),
        ([RED, EDIT, GREEN], {}, ["tests pass"]),
        ([RED, LINT], {}, ["tests fail"]),
        ([RED, EDIT, LINT], {}, ["tests fail"]),
        ([RED, 20, DONE, prompt("Now the docs")], {}, []),
        ([GREEN, EDIT], {}, ["tests stale"]),
        ([GREEN, success("Write", file_path="/p/PLAN.md")], {}, ["tests pass"]),
        ([GREEN, failure("No match", "Edit", file_path="/p/cart.py")], {}, ["tests pass"]),
        ([GREEN, failure("A hook said no", command="make test")], {}, ["tests pass"]),
        ([GREEN], {"agents": (agent(20, EDIT),)}, ["tests stale"]),
        ([RED], {"agents": (agent(20, GREEN),)}, ["tests pass"]),
        ([RED], {"agents": (agent(40, GREEN),)}, ["tests fail"]),
        ([IN_BACKGROUND], {}, ["tests unclear"]),
        ([IN_BACKGROUND, word_of("completed")], {}, ["tests pass"]),
        ([IN_BACKGROUND, word_of("failed")], {}, ["tests fail"]),
        ([IN_BACKGROUND, word_of("killed")], {}, ["tests unclear"]),
        ([IN_BACKGROUND, EDIT, word_of("completed")], {}, ["tests stale"]),
        (
            [call("c", command="pytest"), result("c", "Command running in background with ID: b1")],
            {},
            ["tests unclear"],
        ),
        ([todos("completed", "pending", "in_progress")], {}, ["2 todos left"]),
        ([todos("pending"), todos("completed")], {}, []),
        ([created(1), created(2), ticked(1)], {}, ["1 todo left"]),
        ([created(1)], {"agents": (agent(20, ticked(1), todos("pending")),)}, []),
        ([created(1)], {"open_tasks": 0}, []),
        ([todos("pending"), created(1), 20, DONE, prompt("Now the docs")], {"open_tasks": 1}, []),
        ([created(1), created(2), 20, DONE, prompt("Go on"), ticked(1)], {}, ["1 todo left"]),
        ([failure("Exit code 1", command="git commit -am x")], {}, ["commit refused"]),
        ([failure("Exit code 1", command="git push"), success(command="git push")], {}, []),
    ],
)
def test_what_a_run_has_left(steps, more, expected):
    assert context(live("idle", 60, GO, 30, *steps, DONE, **more)).outcome.words == expected


def test_a_check_has_not_passed_if_the_last_words_say_otherwise():
    facts = live("idle", 60, GO, GREEN, reply("But two other tests are failing."))
    assert context(facts).outcome.words == ["tests unclear"]


def busy(*steps, since=99, main=None, outputs=(), teammates=(), **own):
    main = main or folded(99, GO, *steps)
    return conversation(
        process(since=since, **own), main=main, outputs=outputs, teammates=teammates
    )


def printed(minutes):
    return (Output("b1", at(90), at(minutes)),)


def sleeps(command):
    return [s for n in range(12) for s in (3 - n / 4, failure("Exit code 2", command=command))]


SILENT, CHECK = "session.stuck silent", "session.unfinished check"
QUESTION, CUT, DIED = "session.finished question", "session.unfinished cut", "session.crashed died"
OPEN = folded(20, GO, 5 + JUST, call("1"))
CASES = {
    "a hook hangs": (busy(30 + JUST, DONE), "working", [SILENT]),
    "or runs long": (busy(30, DONE), "working", []),
    "it has only just become busy": (busy(90, DONE, since=29), "working", []),
    "a background command prints": (busy(90, DONE, outputs=printed(29)), "working", []),
    "or has stopped printing": (busy(90, DONE, outputs=printed(31)), "working", [SILENT]),
    "a headless run awaits a monitor": (
        busy(50, MONITOR, DONE, entrypoint="sdk-cli"),
        "working",
        [],
    ),
    "an older version's agent works": (
        busy(90, call("1", "Task"), 5, {"type": "progress", "data": OLD_AGENT}),
        "working",
        [],
    ),
    "no transcript shows anything": (conversation(process(since=30 + JUST)), "unknown", []),
    "but it is early": (conversation(process(since=30)), "working", []),
    "a teammate works": (busy(90, DONE, teammates=(OPEN,)), "working", []),
    "a teammate idles": (
        busy(80, DONE, teammates=(folded(6, GO, DONE),)),
        "ended",
        ["session.finished reply (news)"],
    ),
    "a long run ends red": (live("idle", 60, GO, 6, RED, DONE), "ended", [CHECK]),
    "a short one does": (live("idle", 9, GO, 6, RED, DONE), "ended", []),
    "and asks": (live("idle", 60, GO, 6, RED, ASKS), "ended", [QUESTION]),
    "an early question": (live("idle", 32, GO, 30 + JUST, ASKS), "ended", [QUESTION]),
    "may yet be answered": (live("idle", 32, GO, 30, ASKS), "ended", []),
    "or cannot be": (conversation(main=folded(99, GO, 98, ASKS, EXIT)), "gone", []),
    "an early offer": (live("idle", 99, GO, 98, reply("Anything else?")), "ended", []),
    "it rests on a monitor": (live("shell", 99, GO, 50, MONITOR, DONE), "scheduled", []),
    "and has asked": (live("shell", 99, GO, 50, MONITOR, ASKS), "scheduled", [QUESTION]),
    "which has ended": (
        live("idle", 99, GO, 50, MONITOR, word_of("completed"), DONE),
        "ended",
        ["session.finished reply (news)"],
    ),
    "or has expired": (
        live("idle", 99, GO, 61, MONITOR, 50, DONE),
        "ended",
        ["session.finished reply (news)"],
    ),
    "out of turns": (conversation(main=headless(7, GO, 6, EDIT, MAX_TURNS)), "gone", [CUT]),
    "it kills its agent": (
        conversation(main=headless(7, GO, LAUNCH, DONE), agents=(agent(6, GO, INTERRUPT),)),
        "gone",
        [CUT],
    ),
    "whose work was done": (
        conversation(main=headless(7, GO, LAUNCH, DONE), agents=(agent(6, GO, DONE),)),
        "gone",
        [],
    ),
    "an unseen crash": (conversation(main=OPEN, would_be_seen=True), "working", [DIED]),
    "of which it is too early to speak": (
        conversation(main=folded(5, GO, call("1")), would_be_seen=True),
        "working",
        [],
    ),
    "or which may live unseen": (conversation(main=OPEN), "working", []),
    "a teammate dies": (
        conversation(process(None, Probe.GONE), main=folded(9, GO, call("1"), **AS_TEAMMATE)),
        "gone",
        [DIED],
    ),
    "or is dismissed": (
        conversation(process(None, Probe.GONE), main=OPEN, has_left_team=True),
        "gone",
        [],
    ),
    "a poll that sleeps and fails": (busy(*sleeps("sleep 2; pg_isready")), "working", []),
    "a loop that hardly sleeps": (
        busy(*sleeps("sleep 0.1; pg_isready")),
        "working",
        ["session.runaway repeating"],
    ),
    "a loop that only speaks of it": (
        busy(*sleeps("grep sleep log")),
        "working",
        ["session.runaway repeating"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_phase_and_what_is_reported(name):
    facts, phase, expected = CASES[name]
    assert (context(facts).stage.phase, said(facts)) == (phase, expected)


def test_a_run_that_goes_on_by_itself_is_told_again_but_not_for_a_mere_word():
    def occasion(*later):
        [verdict] = decision(live("idle", 99, GO, 50, EDIT, DONE, 9, *later)).verdicts
        return verdict.occasion

    assert occasion() == occasion(word_of("completed"), DONE)
    assert occasion() != occasion(word_of("completed"), EDIT, DONE)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (headless(7, GO, 5, DONE, path="/u"), []),
        (headless(7, prompt("Other"), 5, DONE, path="/u"), ["session.halted rate_limit"]),
        (
            headless(7, prompt("Other"), api_error(), path="/u"),
            ["session.halted rate_limit (quietly)"],
        ),
    ],
)
def test_only_the_same_job_makes_a_failed_one_good(other, expected):
    assert said(conversation(main=headless(6, GO, api_error()), recent={"t": other})) == expected


def test_a_batch_that_runs_out_of_turns_rings_once():
    first, second = (headless(9 - n, prompt(str(n)), EDIT, MAX_TURNS, path=str(n)) for n in (1, 2))
    recent = {"s": first, "t": second}
    assert [said(conversation(main=each, recent=recent)) for each in (first, second)] == [
        [CUT],
        [f"{CUT} (quietly)"],
    ]


@pytest.mark.parametrize(
    ("text", "work", "expected"), [("File {}", EDIT, 0), ("Same", EDIT, 1), ("File {}", [], 1)]
)
def test_a_batch_of_different_jobs_that_work_is_no_runaway(text, work, expected):
    runs = {str(n): headless(5, prompt(text.format(n)), work, DONE) for n in range(45)}
    assert verdicts(Machine(recent=runs)) == ["session.runaway spawning"] * expected


GONE, OTHER, LIVES = (TmuxServer(pid, "i", None, is_gone=pid < 3) for pid in (1, 2, 3))


@pytest.mark.parametrize(
    ("servers", "is_cut_off"),
    [([GONE] * 2, True), ([GONE], False), ([GONE, OTHER], False), ([LIVES] * 3, False)],
)
def test_panes_are_cut_off_only_with_their_server(servers, is_cut_off):
    tmux_of = dict(zip("stu", servers, strict=False))
    exits = {key: folded(9, GO, call("1"), 5, EXIT) for key in tmux_of}
    found = said(conversation(main=exits["s"], recent=exits, tmux_of=tmux_of))
    assert found == ["session.crashed cut_off"] * is_cut_off


@pytest.mark.parametrize(
    ("used", "later", "expected"),
    [
        (100, [3, DONE], "quota.exhausted five_hour"),
        (100, [9.5, DONE], "quota.low five_hour"),
        (100, [3, api_error()], "quota.low five_hour"),
        (99, [3, DONE], "quota.low five_hour"),
    ],
)
def test_a_quota_is_exhausted_only_if_replies_keep_coming(used, later, expected):
    def look(remembered, seen, *steps):
        figure = Quota("/c", "five_hour", used, at(-60), at(seen))
        found = [(figure, live("busy", 10, GO, DONE, *steps).session)]
        return current_quotas(remembered, found, NOW, timedelta(minutes=1))

    quotas = look(look((), 10), 2, *later)
    assert verdicts(Machine(quotas=quotas)) == [expected]
    assert verdicts(Machine(quotas=look(quotas, 1, 1, api_error()))) == [expected]
