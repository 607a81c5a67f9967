"""Runaways, budgets and the pauses that they cause. Times are minutes before now."""

import pytest
from msgspec.structs import replace

from omcd.claude.causes import cause_of
from omcd.model.events import SessionPaused
from omcd.model.facts import Account, Pause, Probe, Quota
from omcd.model.memory import Memory, UndoGrace
from omcd.model.spend import Cost, Spend
from omcd.rules.facts import Machine
from omcd.transcripts.repetition import Repetition
from omcd.transcripts.turn import AWAITING_MODEL, Halt
from tests.support.facts import (
    JUST,
    agent,
    at,
    conversation,
    decision,
    mode,
    process,
    project,
    session,
    thread,
    verdicts,
)

DAY = 24 * 60
REPEATING, FAN_OUT, RATE = (f"session.runaway {r}" for r in ("repeating", "fan_out", "spend_rate"))
BUDGET = "budget.exceeded session"


def spend(*charges, earlier=0):
    return Spend(Cost(1, earlier), tuple((at(minutes), Cost(1, usd)) for minutes, usd in charges))


def live(*, repeats=0, running=None, **fields):
    main = thread(0, turn=AWAITING_MODEL, repetition=Repetition(repeats))
    return conversation(running or process(), **{"main": main, "spend": spend()} | fields)


def unregistered(silent, **fields):
    return conversation(main=thread(silent, repetition=Repetition(10)), **fields)


def begun(*minutes):
    return tuple(thread(0, agent_id=f"a{n}", began_at=at(m)) for n, m in enumerate(minutes))


LOOPED = thread(0, repetition=Repetition(10))
CASES = {
    "nine repeats": (live(repeats=9), []),
    "ten": (live(repeats=10), [REPEATING]),
    "ten by an agent": (
        live(agents=(thread(0, "Bash", agent_id="a", repetition=Repetition(10)),)),
        [REPEATING],
    ),
    "ten, and now waiting for agents": (
        live(main=LOOPED, agents=(thread(0, "Bash", agent_id="a"),)),
        [],
    ),
    "ten, ended by the brake": (live(main=LOOPED, ended_by="hook"), []),
    "ten, ended by an error": (
        live(main=replace(LOOPED, turn=Halt(cause_of("authentication_failed", None, 401, "")))),
        [],
    ),
    "unregistered": (unregistered(10), [REPEATING]),
    "unregistered and silent": (unregistered(10 + JUST), []),
    "unregistered and over": (unregistered(0, has_exited=True), []),
    "fifty agents": (live(agents=begun(*[1] * 50)), []),
    "one more": (live(agents=begun(10, *[1] * 50)), [FAN_OUT]),
    "one more, earlier": (live(agents=begun(10 + JUST, *[1] * 50)), []),
    "one more, dated ahead": (live(agents=begun(-1, *[1] * 50)), []),
    "a cent more, dated ahead": (live(spend=spend((1, 20), (-JUST, 5.01))), []),
    "$25": (live(spend=spend((10, 5), (1, 20))), []),
    "a cent more": (live(spend=spend((10, 5.01), (1, 20))), [RATE]),
    "a cent more, earlier": (live(spend=spend((10 + JUST, 5.01), (1, 20))), []),
    "under $100": (live(spend=spend((60, 9), earlier=90)), []),
    "past $100": (live(spend=spend((DAY, 11), earlier=90)), [BUDGET]),
    "past $100 long ago": (live(spend=spend((60, 11), earlier=120)), []),
    "past $100 and gone": (live(running=process("idle", Probe.GONE), spend=spend((60, 110))), []),
}


@pytest.mark.parametrize("name", CASES)
def test_runaways_and_budgets(name):
    assert verdicts(CASES[name][0]) == CASES[name][1]


def test_each_multiple_is_an_incident_of_its_own():
    subjects = [
        decision(live(spend=spend((60, usd)))).verdicts[0].subject for usd in (110, 190, 210)
    ]
    assert subjects[0] == subjects[1] != subjects[2]


@pytest.mark.parametrize(
    ("budget", "expected"), [(0, []), (50, []), (49, ["budget.exceeded daily"])]
)
def test_the_daily_budget(budget, expected):
    assert verdicts(Machine(spent_today=Cost(1, 50)), daily_budget=budget) == expected


CAUSES = {
    "repeating": CASES["ten"][0],
    "fan_out": CASES["one more"][0],
    "spend_rate": CASES["a cent more"][0],
    "session": CASES["past $100"][0],
    "daily": live(spent_today=Cost(1, 50)),
}


def pauses(facts, memory=None, **settings):
    return [v for v in decision(facts, memory, daily_budget=49, **settings).verdicts if v.change]


@pytest.mark.parametrize("cause", CAUSES)
def test_the_daemon_pauses_only_on_what_is_listed_and_heeds_an_unpause(cause):
    facts = CAUSES[cause]
    assert pauses(facts, pause_on=[other for other in CAUSES if other != cause]) == []
    [verdict] = pauses(facts, pause_on=[cause])
    assert (verdict.event, verdict.reason) == ("session.paused", cause)
    for minutes, again in ((10, False), (10 + JUST, cause not in ("session", "daily"))):
        undo_graces = dict.fromkeys(verdict.change.spares, UndoGrace(at(minutes), at(minutes)))
        assert bool(pauses(facts, Memory(undo_graces=undo_graces), pause_on=[cause])) == again


def test_a_session_that_has_gone_idle_is_not_paused():
    facts = live(running=process("idle"), spend=spend((60, 110)))
    assert (verdicts(facts), pauses(facts, pause_on=["session"])) == ([BUDGET], [])


def test_a_session_that_is_told_to_stop_is_not_paused_as_well():
    facts = live(running=process(stopped_at=at(0)), spend=spend((60, 110)))
    assert (verdicts(facts), pauses(facts, pause_on=["session"])) == ([BUDGET], [])


@pytest.mark.parametrize(("account", "expected"), [("/a", 1), ("/b", 0)])
def test_a_weeks_quota_pauses_only_the_sessions_of_its_account(account, expected):
    facts = live(account=Account("/a"), quotas=(Quota(account, "seven_day", 99, at(-99), at(1)),))
    assert len(pauses(facts, pause_on=["seven_day"])) == expected


HELD = Pause("7f3a9c21", at(99), SessionPaused.REQUESTED, held_at=at(99))


def test_a_paused_session_is_shown_and_is_neither_stuck_nor_silent():
    [verdict] = decision(conversation(process(pause=HELD), main=thread(99, "Bash"))).verdicts
    assert (verdict.command, verdict.urgency.is_logged) == ("omcd unpause s", False)
    held = session("alive", 99, pause=HELD)
    assert verdicts(project(held, agents=(agent(99),), modes=(mode(99),))) == []


def test_time_in_a_pause_does_not_count_against_the_call():
    memory = Memory(undo_graces={"s#pause": UndoGrace(at(29), at(29))})
    assert verdicts(conversation(process(), main=thread(99, "Bash")), memory) == []
