"""From records, through the fold, to a phase and what is reported. Times are minutes before now."""

from datetime import timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from omcd.claude.accounts import account_in
from omcd.claude.parser import RecordParser
from omcd.claude.records import RECORD
from omcd.config.settings import Settings
from omcd.model.facts import Output, Phase, Probe
from omcd.model.memory import Memory
from omcd.model.verdicts import Urgency
from omcd.rules.facts import Machine
from omcd.rules.session_context import SessionContext
from omcd.transcripts.fold import fold
from omcd.transcripts.last_steps import LastSteps
from omcd.transcripts.thread import Ending, Thread
from tests.support.facts import (
    JUST,
    NOW,
    at,
    conversation,
    decision,
    mode,
    process,
    project,
    session,
    verdicts,
)
from tests.support.records import (
    EXIT,
    REQUEST,
    TURN_END,
    api_error,
    blocked_stop,
    call,
    effect,
    failure,
    goal,
    note,
    prompt,
    reply,
    result,
    success,
    tick,
)
from tests.support.sequences import transcripts


def folded(*steps, path="/t", **common):
    """A number among the steps sets the time of the records that follow."""
    thread, parse, minutes, offsets = Thread(), RecordParser().parse, 0, count()
    last_steps = LastSteps()
    for step in steps:
        if isinstance(step, int | float):
            minutes = step
            continue
        for record in step if isinstance(step, list) else [step]:
            whole = {"timestamp": at(minutes).isoformat(), "cwd": "/p"} | common | record
            for entry in parse(RECORD.convert(whole), next(offsets)):
                thread = fold(last_steps.note(thread, entry), entry)
    return replace(last_steps.settled(thread), path=path, written_at=at(minutes))


def live(status, *steps, **fields):
    extra = {
        name: fields.pop(name)
        for name in ("waiting_for", "kind", "started", "job_id", "entrypoint")
        if name in fields
    }
    return conversation(process(status, **extra), main=folded(*steps), **fields)


def headless(*steps, path="/t"):
    return folded(*steps, EXIT, entrypoint="sdk-cli", path=path)


def ms(minutes):
    return at(minutes).timestamp() * 1000


def said(facts, memory=None):
    """Each verdict, with whether it needs a person, is only news, or is neither."""
    return [
        f"{v.event} {v.reason}"
        + {Urgency.ALARM: "", Urgency.NEWS: " (news)"}.get(v.urgency, " (quietly)")
        for v in decision(facts, memory).verdicts
    ]


GO, DONE, ASKS = prompt("Go"), reply("Done."), reply("One is ported.\n\nShall I go on? Tell me.")
INTERRUPT = prompt("[Request interrupted by user]")
DENIED = [
    call("d"),
    result("d", "This command requires approval", True, permissionDecision={"decision": "reject"}),
]
PARTIAL = reply("Half of it") | {"message": {"id": "m", "content": "Half", "stop_reason": None}}
DIALOG = {"waiting_for": "dialog open"}
RALPH = {"projects": (project(session("alive", 6), modes=(mode(6),)),)}
HOOK = {"type": "attachment", "attachment": {"type": "hook_stopped_continuation", "message": "No"}}
BRAKE = HOOK | {"attachment": HOOK["attachment"] | {"message": "omcd stop ended this turn."}}


def wakeup(minutes):
    return effect("ScheduleWakeup", {"scheduledFor": ms(minutes)})


def cron(minutes):
    return effect("CronCreate", {"id": "c1", "nextFireAt": ms(minutes), "recurring": True})


def polls(seconds, first, last, outcome=result):
    times = [first - (first - last) * n / 11 for n in range(12)]
    return [step for t in times for step in (t + seconds / 60, call("p"), t, outcome("p"))]


FINISHED, UNFINISHED = "session.finished", "session.unfinished"
CASES = {
    "a short turn": (live("idle", 16, GO, 6, ASKS), "ended", []),
    "a long turn": (live("idle", 16 + JUST, GO, 6, DONE), "ended", [f"{FINISHED} reply (news)"]),
    "only just over": (live("idle", 60, GO, 5, DONE), "ended", []),
    "over for an hour": (live("idle", 99, GO, 60, DONE), "ended", [f"{FINISHED} reply (quietly)"]),
    "with a question": (live("idle", 60, GO, 6, ASKS), "ended", [f"{FINISHED} question"]),
    "that is only in code": (
        live("idle", 60, GO, 6, reply("Use `a?.b` or https://x/?q")),
        "ended",
        [f"{FINISHED} reply (news)"],
    ),
    "and nobody to answer to": (
        conversation(main=folded(60, GO, 6, ASKS, EXIT)),
        "gone",
        [f"{FINISHED} question (news)"],
    ),
    "seen by the person": (
        live("idle", 60, GO, 9, ASKS, 8, prompt("<command-name>/cost</command-name>")),
        "ended",
        [],
    ),
    "spent on the person's answer": (
        live("idle", 60, GO, call("q", "AskUserQuestion"), 7, result("q"), DONE),
        "ended",
        [],
    ),
    "interrupted": (live("idle", 60, GO, 6, INTERRUPT), "ended", []),
    "resumed": (live("idle", 60, GO, 30, ASKS, EXIT, started=9), "ended", []),
    "stopped by omcd": (live("idle", 60, GO, 6, BRAKE), "ended", []),
    "stopped by another hook": (live("idle", 60, GO, 6, HOOK), "ended", [f"{UNFINISHED} cut"]),
    "restarted in the background": (
        live("idle", 9, GO, call("1"), started=8, kind="bg"),
        "ended",
        [f"{UNFINISHED} cut"],
    ),
    "with ralph on": (live("idle", 60, GO, 6, ASKS, **RALPH), "ended", [f"{UNFINISHED} mode"]),
    "which waits for a command": (live("shell", 60, GO, 6, DONE, **RALPH), "ended", []),
    "a paused goal": (
        live("idle", 7, goal(False), GO, DONE, note("Goal paused")),
        "ended",
        [f"{UNFINISHED} goal"],
    ),
    "taken up and met": (
        live("idle", 7, goal(False), note("Goal paused"), GO, DONE, goal(True)),
        "ended",
        [],
    ),
    "a wake-up": (live("idle", 99, GO, 60, wakeup(5), DONE), "scheduled", []),
    "overdue": (
        live("idle", 99, GO, 60, wakeup(5 + JUST), DONE),
        "ended",
        [f"{UNFINISHED} wakeup"],
    ),
    "held up by a long turn": (live("idle", 99, GO, wakeup(90), 1, DONE), "scheduled", []),
    "fired": (live("idle", 61, GO, wakeup(60), DONE, 60, tick("w"), DONE), "ended", []),
    "cancelled": (
        live("idle", 61, GO, wakeup(60), effect("ScheduleWakeup", {"scheduledFor": 0}), DONE),
        "ended",
        [],
    ),
    "of an earlier process": (live("idle", 61, GO, wakeup(60), DONE, started=30), "ended", []),
    "a loop": (live("idle", 99, GO, cron(95), DONE, 12, tick(), DONE), "scheduled", []),
    "that no longer fires": (
        live("idle", 99, GO, cron(95), DONE, 13, tick(), DONE),
        "ended",
        [f"{UNFINISHED} wakeup"],
    ),
    "on weekdays": (
        live("idle", 999, GO, cron(995), DONE, 900, tick(cron="* * * * 1-5"), DONE),
        "scheduled",
        [],
    ),
    "deleted": (
        live("idle", 99, GO, cron(95), effect("CronDelete", {"id": "c1"}, id="c1"), DONE),
        "ended",
        [],
    ),
    "whose answer stays": (
        live("busy", 0, GO, *[[*tick(), *success(), DONE] for _ in range(20)]),
        "working",
        [],
    ),
    "whose tick fails": (
        live("idle", 9, GO, cron(5), 2, tick(), api_error()),
        "halted",
        ["session.halted rate_limit (quietly)"],
    ),
    "again and again": (
        live("idle", 9, GO, cron(5), 2, *[[*tick(), api_error()]] * 3),
        "halted",
        ["session.halted rate_limit"],
    ),
    "killed between ticks": (
        conversation(process("idle", Probe.GONE), main=folded(9, GO, cron(-5), DONE)),
        "gone",
        ["session.crashed died"],
    ),
    "an error, then a menu": (
        live("idle", 9, GO, api_error(), prompt("<command-name>/usage</command-name>")),
        "halted",
        ["session.halted rate_limit"],
    ),
    "a dialog after a flagged reply": (
        live("waiting", 6, GO, reply(), **DIALOG),
        "waiting",
        ["session.waiting dialog"],
    ),
    "a menu": (live("waiting", 6, GO, DONE, **DIALOG), "ended", []),
    "retries": (live("busy", 30, GO, REQUEST, 1, REQUEST), "retrying", []),
    "that last": (
        live("busy", 30 + JUST, GO, REQUEST, 1, REQUEST),
        "retrying",
        ["session.stuck retrying"],
    ),
    "one slow request": (
        live("busy", 11, GO, REQUEST, REQUEST | {"querySource": "title"}),
        "working",
        ["session.stuck no_reply"],
    ),
    "a stalled stream": (live("busy", 11, GO, PARTIAL), "working", ["session.stuck no_reply"]),
    "or an agent at work": (
        live(
            "busy", 11, GO, effect("Agent", {"agentId": "a", "status": "async_launched"}), PARTIAL
        ),
        "working",
        [],
    ),
    "a build that prints": (
        live("busy", 99, GO, call("1"), outputs=(Output("b", at(99), at(29)),)),
        "working",
        [],
    ),
    "no longer": (
        live("busy", 99, GO, call("1"), outputs=(Output("b", at(99), at(31)),)),
        "working",
        ["session.stuck tool"],
    ),
    "or a server that does": (
        live(
            "busy",
            99,
            GO,
            effect("Bash", {"backgroundTaskId": "b"}),
            call("1"),
            outputs=(Output("b", at(99), at(0)),),
        ),
        "working",
        ["session.stuck tool"],
    ),
    "a poll that sleeps": (live("busy", 121, GO, *polls(6, 120, 0)), "working", []),
    "for hours": (
        live("busy", 122, GO, *polls(16, 121, 0)),
        "working",
        ["session.runaway repeating"],
    ),
    "that does not sleep": (
        live("busy", 9, GO, *polls(4, 8, 0)),
        "working",
        ["session.runaway repeating"],
    ),
    "or fails slowly": (
        live("busy", 9, GO, *polls(16, 8, 0, lambda c: result(c, "No", True))),
        "working",
        ["session.runaway repeating"],
    ),
    "a loop that has ended": (
        live("idle", 1, GO, *[[blocked_stop(), reply("Done.")] for _ in range(12)], TURN_END),
        "ended",
        [],
    ),
    "headless, denied": (
        conversation(main=headless(6, GO, DENIED, ASKS)),
        "gone",
        [f"{UNFINISHED} denial"],
    ),
    "and found another way": (
        conversation(main=headless(6, GO, DENIED, success(), DONE)),
        "gone",
        [],
    ),
    "out of turns": (
        conversation(main=headless(60, GO, 6, success())),
        "gone",
        [f"{UNFINISHED} cut"],
    ),
    "with a structured answer": (
        conversation(main=headless(60, GO, 6, success("StructuredOutput"))),
        "gone",
        [f"{FINISHED} reply (news)"],
    ),
    "on an error": (
        conversation(main=headless(6, GO, api_error())),
        "gone",
        ["session.halted rate_limit"],
    ),
    "interactive, left after an error": (
        conversation(main=folded(6, GO, api_error(), EXIT)),
        "gone",
        [],
    ),
    "its terminal closed": (
        conversation(
            process(None, Probe.GONE, is_remembered=True),
            main=folded(6, GO, call("1"), EXIT, result("1", "Killed", True)),
        ),
        "gone",
        [],
    ),
    "hidden": (conversation(main=folded(60, GO, 6, ASKS), hidden=True), "unknown", []),
}


@pytest.mark.parametrize("name", CASES)
def test_the_phase_and_what_is_reported(name):
    facts, phase, expected = CASES[name]
    assert (SessionContext(facts, Settings(), NOW).stage.phase, said(facts)) == (phase, expected)


@pytest.mark.parametrize(
    ("text", "is_same"),
    [
        ("1 failed, 13 passed in 3.{n}s", True),
        ("FAIL pkg/cart 1m{n}.5s", True),
        ("[12:00:{n:02}] error: refused", True),
        ("2026-03-01T12:00:{n:02}.1Z error", True),
        ("not ok 1\n duration_ms: 1{n}.2", True),
        ("{n} failed, 13 passed in 3.1s", False),
        ("cart.py:12:{n:02}: error", False),
    ],
)
def test_failures_are_compared_without_their_times(text, is_same):
    facts = live("busy", GO, *(failure(text.format(n=n)) for n in range(12)))
    assert said(facts) == ["session.runaway repeating"] * is_same


@pytest.mark.parametrize(
    ("fields", "text", "reason", "advice"),
    [
        ({"error": "oauth_org_not_allowed"}, "", "auth", "/login"),
        ({"error": "cloud_credential_error"}, "", "auth", "provider"),
        (
            {"error": "authentication_failed", "apiError": "provider_credentials"},
            "",
            "auth",
            "provider",
        ),
        ({"error": "verification_required"}, "", "auth", "verify"),
        ({"error": "account_on_hold"}, "", "billing", "Anthropic"),
        ({"error": "overloaded"}, "", "api_error", "continue"),
        ({"error": "model_not_found"}, "", "api_error", "/model"),
        ({"error": "max_output_tokens"}, "", "api_error", "smaller"),
        (
            {"error": "invalid_request", "apiError": "autocompact_thrashing"},
            "",
            "context",
            "/clear",
        ),
        (
            {"error": "invalid_request", "apiError": "message_over_context_limit"},
            "",
            "context",
            "/rewind",
        ),
        (
            {"error": "rate_limit"},
            "You've hit your session limit · resets 4am",
            "usage_limit",
            "reset",
        ),
        ({"error": "rate_limit"}, "You've hit your monthly spend limit", "usage_limit", "reset"),
        (
            {"error": "rate_limit"},
            "API Error: busy (not your usage limit)",
            "rate_limit",
            "continue",
        ),
    ],
)
def test_each_error_has_its_reason_and_its_advice(fields, text, reason, advice):
    [verdict] = decision(live("idle", 9, GO, reply(text, isApiErrorMessage=True) | fields)).verdicts
    assert (verdict.reason, advice in verdict.advice) == (reason, True)


@pytest.mark.parametrize(
    ("fields", "place", "command"),
    [
        ({}, "in its terminal", "cd /p && env X=1 claude --resume s"),
        ({"entrypoint": "claude-vscode"}, "in its editor", "omcd why s"),
        ({"kind": "bg", "job_id": "ab12"}, "after attaching to it", "env X=1 claude attach ab12"),
    ],
)
def test_advice_fits_the_session(fields, place, command):
    facts = live("idle", 60, GO, 6, ASKS, account=account_in("/a", ("env", "X=1")), **fields)
    [verdict] = decision(facts).verdicts
    assert (verdict.advice, verdict.command) == (f"answer {place}", command)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (headless(5, GO, DONE, path="/u"), []),
        (headless(7, GO, DONE, path="/u"), ["session.halted rate_limit"]),
        (
            replace(headless(5, GO, DONE, path="/u"), first_folder="/q"),
            ["session.halted rate_limit"],
        ),
        (headless(7, GO, api_error(), path="/u"), ["session.halted rate_limit (quietly)"]),
    ],
)
def test_a_headless_failure_stands_until_a_later_run_there_works_and_rings_once(other, expected):
    assert said(conversation(main=headless(6, GO, api_error()), recent={"t": other})) == expected


@pytest.mark.parametrize(
    ("others", "reported", "is_cut_off"),
    [
        ((4.5, 5.5), (), True),
        ((4.4, 5.5), (), False),
        ((5,), (), False),
        ((5,), ("s#crash",), True),
    ],
)
def test_sessions_that_exit_in_mid_turn_together_were_cut_off(others, reported, is_cut_off):
    exits = {
        str(n): folded(9, GO, call("1"), at_exit, EXIT) for n, at_exit in enumerate((5, *others))
    }
    exits["at rest"] = folded(5, GO, DONE, EXIT)
    found = said(conversation(main=exits["0"], recent=exits), Memory(reported=frozenset(reported)))
    assert found == ["session.crashed cut_off"] * is_cut_off


def test_sessions_that_go_on_in_the_background_were_not_cut_off():
    moved = {"type": "continued-in", "continuedInSessionId": "t"}
    exits = {key: folded(9, GO, call("1"), 5, moved) for key in "abc"}
    assert said(conversation(main=exits["a"], recent=exits)) == []


@pytest.mark.parametrize(
    ("is_hidden", "expected"), [(False, ["session.stuck no_reply"]), (True, [])]
)
def test_an_agent_that_cannot_be_read_is_not_called_stuck(is_hidden, expected):
    agent = replace(folded(60, GO), agent_id="a1", is_hidden=is_hidden)
    assert said(live("busy", 1, GO, agents=(agent,))) == expected


@pytest.mark.parametrize(
    ("number", "entrypoint", "expected"), [(40, "sdk-cli", 0), (41, "sdk-py", 1), (41, "cli", 0)]
)
def test_headless_sessions_that_multiply(number, entrypoint, expected):
    runs = {str(n): folded(10, GO, entrypoint=entrypoint) for n in range(number)}
    runs["earlier"] = folded(10 + JUST, GO, entrypoint=entrypoint)
    assert verdicts(Machine(recent=runs)) == ["session.runaway spawning"] * expected


def edit(path="/p/cart.py"):
    return success("Edit", file_path=path)


def on(branch, records):
    return [record | {"gitBranch": branch} for record in records]


MOVED = (3, on("main", edit("/p/a")), 1, on("fix", success()))
PAIRS = {
    "one file": ((10, edit()), (0, edit()), ["session.collision file"]),
    "too far apart": ((10 + JUST, edit()), (0, edit()), []),
    "long ago": ((12, edit()), (11, edit()), []),
    "two files": ((1, edit()), (0, edit("/p/other.py")), []),
    "a failed edit": ((1, edit()), (0, failure("No", "Edit", file_path="/p/cart.py")), []),
    "a file that is meant for both": (
        (1, edit("/p/.omc/notepad.md")),
        (0, edit("/p/.omc/notepad.md")),
        [],
    ),
    "a fork's copy": ((1, shared := edit()), (1, shared), []),
    "the branch changes": (MOVED, (2, success()), ["session.collision branch"]),
    "under the other": ((2, success()), MOVED, ["session.collision branch"]),
    "beside one long idle": (MOVED, (60, success()), []),
    "by its own command": (
        (3, on("main", [*edit(), *success(command="git switch fix")]), *MOVED[2:]),
        (2, success()),
        [],
    ),
    "with no edits": ((3, on("main", success()), *MOVED[2:]), (2, success()), []),
    "beside another checkout": (MOVED, (2, success()), [], {"checkout": "/q"}),
    "before it was resumed": ((1, edit()), (5, edit()), [], {"started": 2}),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_collision_is_one_row_for_the_pair(name):
    def one(key, steps, checkout="/p", **own):
        return conversation(
            process(since=0, **own), main=folded(*steps, DONE), id=key, checkout=checkout
        )

    first, second, expected, *how = PAIRS[name]
    both = one("s", first), one("t", second, **dict(*how))
    sessions = tuple(facts.session for facts in both)
    found = [said(type(facts)(facts.session, live=sessions)) for facts in both]
    assert found == [expected, []]


@pytest.mark.slow
@settings(max_examples=400)
@given(transcripts(), st.sampled_from(["idle", "shell", "waiting"]), st.booleans())
def test_a_long_run_that_is_at_rest_has_exactly_one_report_unless_it_was_interrupted(
    records, status, has_mode
):
    main = folded(600, GO, records)
    main = replace(main, attended_at=main.at - timedelta(hours=1))
    facts = conversation(process(status, **DIALOG), main=main, **RALPH if has_mode else {})
    ctx = SessionContext(facts, Settings(), NOW)
    told = [verdict for verdict in decision(facts).verdicts if verdict.event != "session.runaway"]
    if ctx.stage.phase is Phase.SCHEDULED:
        needs = [verdict.reason.value for verdict in told if verdict.urgency.needs_person]
        assert needs == ["question"] * (main.ending is Ending.QUESTION and not ctx.modes)
    elif main.ending is Ending.INTERRUPT or (main.ending is Ending.CUT and main.has_unknown_end):
        assert len(told) <= 1  # A record that omcd does not know may have ended the turn.
    else:
        assert len(told) == 1, (ctx.stage, main.ending)
