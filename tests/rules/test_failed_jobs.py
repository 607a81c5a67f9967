"""Headless runs that did nothing or ended red, deaths between turns, and loops with a cause."""

import pytest
from msgspec.structs import replace

from omcd.model.facts import Expiry, Probe
from tests.rules.test_endings import DENIED, DONE, GO, folded, headless, live, said
from tests.support.facts import at, conversation, decision, mode, process, project
from tests.support.records import (
    EXIT,
    blocked_stop,
    effect,
    failure,
    goal,
    prompt,
    reply,
    success,
    system,
)

NOTHING, CHECK = "session.unfinished nothing_done", "session.unfinished check"
ASKS = reply("I see no request here. Which report should I write?")
RED = failure("Exit code 1\n1 failed in 0.1s", command="pytest")
REFUSED = system("informational", content="Blocked by a hook", preventContinuation=True)
SKILL = prompt("<command-name>/digest</command-name>")
SKILL_FAILS = system("local_command", commandOutcome={"kind": "failed"})
COMPACTED = prompt("So far", isCompactSummary=True)
IN_BACKGROUND = effect("Bash", {"backgroundTaskId": "b1"}, command="make serve")


def fails(number):
    return failure(
        f"Exit code 1\ncd: /srv/{number}: No such directory", command=f"cd /srv/{number}"
    )


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([REFUSED], [NOTHING]),
        ([GO, DONE, EXIT, REFUSED], [NOTHING]),
        ([GO, DONE, REFUSED], []),  # A Stop hook that ends the run writes the same record.
        ([SKILL, SKILL_FAILS], [NOTHING]),
        ([SKILL, system("local_command", commandOutcome={"kind": "ok"})], []),
        ([GO, fails(1), fails(2), DONE], [NOTHING]),
        ([GO, fails(1), DONE], []),
        ([GO, fails(1), success(), fails(2), DONE], []),
        ([GO, fails(1), DONE, EXIT, GO, fails(2), DONE], []),
        ([GO, ASKS], [NOTHING]),
        ([GO, reply("It is 42. Is there anything else?")], []),
        ([GO, success(), ASKS], []),
        ([GO, RED, DONE], [CHECK]),
        ([GO, RED, RED, ASKS], [CHECK]),
        ([GO, RED, success(command="pytest"), DONE], []),
        ([GO, fails(1), DENIED, DONE], ["session.unfinished denial"]),
    ],
)
def test_a_short_headless_run(steps, expected):
    assert said(conversation(main=headless(10, *steps))) == expected


def test_a_program_that_uses_the_sdk_may_answer_a_question_itself():
    assert said(conversation(main=folded(10, GO, ASKS, EXIT, entrypoint="sdk-py"))) == []


def test_a_refused_prompt_on_a_terminal_has_its_person_at_it():
    assert said(live("idle", 10, SKILL, SKILL_FAILS)) == []


@pytest.mark.parametrize("steps", [[GO, RED, DONE], [GO, ASKS], [REFUSED]])
def test_a_job_that_fails_each_hour_rings_once_until_it_has_worked(steps):
    runs = {str(n): headless(n * 60, *steps, path=f"/{n}") for n in (1, 2, 3)}

    def rings(main):
        return [
            not each.endswith("(quietly)") for each in said(conversation(main=main, recent=runs))
        ]

    assert list(map(rings, runs.values())) == [[False], [False], [True]]
    runs["0"] = replace(headless(10, GO, DONE, path="/0"), job=runs["1"].job)
    assert [rings(runs[name]) for name in "123"] == [[], [], []]


@pytest.mark.parametrize(
    ("status", "steps", "more", "left"),
    [
        ("shell", [IN_BACKGROUND, DONE], {}, "a task still in the background"),
        (None, [IN_BACKGROUND, DONE], {}, "a task still in the background"),
        ("idle", [DONE], {"projects": (project(modes=(mode(10),)),)}, "ralph still on"),
        ("idle", [DONE], {"expiries": (Expiry("a", at(1), "ralph", "/m"),)}, "ralph still on"),
        ("idle", [DONE], {"expiries": (Expiry("a", at(99_999), "ralph", "/m"),)}, None),
        ("idle", [IN_BACKGROUND, DONE], {}, None),
        ("shell", [IN_BACKGROUND, DONE, EXIT], {}, None),
        ("idle", [DONE, EXIT], {"projects": (project(modes=(mode(10),)),)}, None),
        ("idle", [DONE], {}, None),
    ],
)
def test_a_process_that_goes_between_turns(status, steps, more, left):
    gone = process(status, Probe.GONE, is_remembered=status is None)
    found = decision(conversation(gone, main=folded(10, GO, *steps), **more)).verdicts
    stories = [each.message.partition(", and")[0] for each in found]
    assert stories == ([f"session s crashed between turns, with {left}"] if left else [])


def reads(times, *between):
    rounds = ([success("Read", file_path=f"/p/{n}"), COMPACTED, *between] for n in range(times))
    return [step for each in rounds for step in each]


@pytest.mark.parametrize(
    ("steps", "is_loop"),
    [
        ([60, *reads(10)], True),
        ([60, *reads(9)], False),
        ([60, *reads(5), GO, *reads(5)], False),
        ([60, *reads(5), 30, success("Edit", file_path="/p/a.py"), *reads(5)], False),
        ([60, *reads(5), 30, success(command="git commit -qm wip"), *reads(5)], False),
        ([60, *reads(5), 30, success(command='git -c user.name="A B" commit'), *reads(5)], False),
        ([60, *reads(5), 30, success(command="sed -i s/a/b/ cart.py"), *reads(5)], False),
        ([90, success("Edit", file_path="/p/a.py"), 60, *reads(10)], True),
    ],
)
def test_compactions_with_nothing_to_show(steps, is_loop):
    found = said(live("busy", 99, GO, *steps, 0, success("Read", file_path="/p/z")))
    assert found == (["session.runaway compacting"] if is_loop else [])


def test_a_leader_may_compact_while_its_agent_edits_and_a_loop_that_is_over_is_none():
    editor = replace(folded(5, GO, success("Edit", file_path="/p/a.py"), DONE), agent_id="a1")
    assert said(live("busy", 60, GO, *reads(10), 0, success(), agents=(editor,))) == []
    assert said(live("idle", 4, GO, *reads(10), DONE)) == []


ROUND = [success(command="true"), DONE, blocked_stop()]
RALPH = {"projects": (project(modes=(mode(0),)),)}


@pytest.mark.parametrize(
    ("steps", "more", "cause", "command"),
    [
        (ROUND * 9, RALPH, "ralph", "omcd stop s"),
        (ROUND * 9, {}, "a Stop hook", "omcd stop s"),
        ([goal(False), *ROUND * 9], {}, "its goal", "omcd why s"),
        (
            [5, DONE, blocked_stop(), 0, *(success(command="true") for _ in range(12))],
            RALPH,
            "",
            "omcd pause s",
        ),
    ],
)
def test_a_loops_alarm_names_what_keeps_it_going(steps, more, cause, command):
    [found] = decision(live("busy", 0, GO, *steps, **more)).verdicts
    assert (found.message.partition("kept going by ")[2], found.command) == (cause, command)
