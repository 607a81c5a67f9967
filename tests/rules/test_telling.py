"""When a line is sent and a person is spared, and the quota. Times are minutes before now."""

import pytest

from omcd.config.settings import Settings
from omcd.model.events import DeadlockDetected, SessionPaused, SessionRunaway, SessionUnfinished
from omcd.model.facts import Pause, Problem, Quota
from omcd.model.memory import Memory, SentMessage
from omcd.model.verdicts import Urgency, Verdict
from omcd.rules import tell_on
from omcd.rules.facts import Machine
from omcd.rules.session_context import SessionContext
from omcd.transcripts.parts import digest
from tests.rules.test_endings import DONE, GO, folded
from tests.support.facts import JUST, NOW, at, conversation, decision, process, verdicts
from tests.support.records import call, overload, prompt, reply, result

HALT, TOLD = "session.halted api_error", "session.told api_error"
QUIET = f"{HALT} (quietly)"
TEXT = "omcd (line 1): go on"
TAKEN = {"type": "queue-operation", "operation": "enqueue", "content": TEXT}
HEARD = prompt(TEXT, isMeta=True, origin={"kind": "peer"})
LOGIN = overload() | {"apiErrorStatus": 401, "error": "authentication_failed"}


def halted(*steps, status="idle", pause=None, **fields):
    return conversation(process(status, pause=pause), main=folded(99, GO, *steps), **fields)


def tried(*minutes):
    """A line at each of these times, which met the same error."""
    return [step for each in minutes for step in (each, TAKEN, HEARD, each - JUST, overload())]


def said(facts, *minutes):
    [trouble] = decision(halted(5, overload())).verdicts
    lines = tuple(SentMessage(at(each), trouble.subject, "s", digest(TEXT)) for each in minutes)
    found = decision(facts, Memory(sent_messages=lines), tell_on=("api_error",)).verdicts
    return sorted(
        f"{v.event} {v.reason}" + " (quietly)" * (v.urgency is Urgency.QUIET) for v in found
    )


EIGHT = range(90, 50, -5)
CASES = {
    "within the delay": (halted(2, overload()), (), [QUIET]),
    "after it": (halted(2.1, overload()), (), [QUIET, TOLD]),
    "the second waits longer": (halted(9, overload(), *tried(2.9)), (2.9,), [QUIET]),
    "and comes": (halted(9, overload(), *tried(3.1)), (3.1,), [QUIET, TOLD]),
    "three did not help": (halted(30, overload(), *tried(20, 10, 5)), (20, 10, 5), [HALT]),
    "the cap": (halted(95, overload(), *tried(*EIGHT)), EIGHT, [HALT]),
    "new work starts the count again": (
        halted(*tried(*EIGHT), 9, call("c"), result("c"), 5, overload()),
        EIGHT,
        [QUIET, TOLD],
    ),
    "one that is not taken is the last": (
        halted(30, overload()),
        (20,),
        [HALT, "tell.failed not_taken (quietly)"],
    ),
    "a failed login": (halted(9, LOGIN), (), ["session.halted auth"]),
    "a turn that ended well": (halted(98, reply("Done.")), (), []),
    "not allowed": (
        halted(9, overload(), why_no_messages=Problem("it refuses", "allow it")),
        (),
        [HALT, "tell.failed not_allowed (quietly)"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_lines(name):
    facts, minutes, expected = CASES[name]
    assert said(facts, *minutes) == expected


@pytest.mark.parametrize(
    "brake", [{"pause": Pause("1", at(20), SessionPaused.REQUESTED)}, {"status": "waiting"}]
)
def test_what_is_held_or_stands_at_a_prompt_is_not_told(brake):
    assert TOLD not in said(halted(9, overload(), **brake))


@pytest.mark.parametrize(
    ("used", "resets", "expected"), [(79.9, -9, []), (80, -9, ["quota.low five_hour"]), (99, 1, [])]
)
def test_a_low_quota(used, resets, expected):
    quota = Quota("/c", "five_hour", used, at(resets), at(2))
    assert verdicts(Machine(quotas=(quota,))) == expected


def test_a_pause_that_calls_have_got_past_is_a_failure():
    pause = Pause("1", at(9), SessionPaused.REQUESTED)
    facts = conversation(process(failed_pause=pause), main=folded(9, GO, 1, call("c")))
    assert verdicts(facts) == ["brake.failed not_holding"]


def test_what_a_person_has_typed_in_since_is_not_told():
    typed = prompt("<local-command-stdout>Set the model</local-command-stdout>")
    assert TOLD in said(halted(9, overload()))
    assert TOLD not in said(halted(9, overload(), 5, typed))


def lines_for(reason, fields=None, *, age=20, last=DONE, status="idle", **held):
    """What the rule sends about one trouble, whichever rules would have found it."""
    facts = conversation(process(status, **held), main=folded(age + 79, GO, age + 10, last))
    ctx = SessionContext(facts, Settings(tell_on=("mode", "deadlock", "repeating")), NOW)
    ctx.found.append(ctx.verdict("k", reason, "has stalled", fields or {}, found_at=at(age)))
    found = (each for each in tell_on.RULES[0].judge(ctx) if isinstance(each, Verdict))
    return [each.change.text for each in found if each.change]


@pytest.mark.parametrize(
    ("given", "lines"),
    [
        ({}, 1),
        ({"last": reply("Shall I go on?")}, 0),
        ({"last": reply("Done. Want me to push it?")}, 0),
        ({"pause": Pause("1", at(25), SessionPaused.REQUESTED)}, 0),
        ({"stopped_at": at(25)}, 0),
        ({"status": "waiting", "waiting_for": "dialog open"}, 0),
        ({"age": 24 * 60}, 1),
        ({"age": 24 * 60 + JUST}, 0),
    ],
)
def test_a_run_at_rest_is_not_told_if_it_is_a_persons_or_long_over(given, lines):
    assert len(lines_for(SessionUnfinished.MODE, **given)) == lines


@pytest.mark.parametrize(("agent_id", "lines"), [(None, 1), ("a1", 0)])
def test_the_main_thread_is_not_told_of_an_agents_loop(agent_id, lines):
    assert len(lines_for(SessionRunaway.REPEATING, {"agent_id": agent_id})) == lines


@pytest.mark.parametrize(
    ("tasks", "named"), [(["1", "2"], ": tasks 1, 2 wait"), (["1", "ralph"], ": 2 tasks wait")]
)
def test_a_line_quotes_a_tasks_id_only_if_it_is_a_number(tasks, named):
    [line] = lines_for(DeadlockDetected.CYCLE, {"tasks": tasks})
    assert named in line
