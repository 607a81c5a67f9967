import pytest

from omcd.model.memory import Memory, UndoGrace
from omcd.model.verdicts import Urgency
from tests.support.facts import JUST, agent, at, decision, project, session, verdicts

STALE, WAITING = ["agent.stale silent"], ["agent.stale waiting"]
TIMEOUT, ORPHANED = ["agent.closed timeout"], ["agent.closed orphaned"]
FINISHED = ["agent.closed finished"]


@pytest.mark.parametrize(
    ("owner", "facts", "expected"),
    [
        (session("hidden"), agent(999, finished=True), []),
        (session("foreign"), agent(999), []),
        (session("alive"), agent(999, hidden=True), []),
        (session("dead"), agent(None), []),
        (session("dead"), agent(1, finished=True), []),
        (session("alive"), agent(1 + JUST, finished=True), FINISHED),
        (session("dead"), agent(2, finished=True), FINISHED),
        (session("dead"), agent(1 + JUST, pending_tool="Bash"), ORPHANED),
        (session("ended"), agent(30), ORPHANED),
        (session("alive", started=1), agent(2, pending_tool="Bash"), ORPHANED),
        (session("alive", started=2), agent(2), []),
        (session("alive", started=None), agent(2), []),
        (session("alive"), agent(5), []),
        (session("alive"), agent(5, pending_tool="Bash"), []),
        (session("alive"), agent(5 + JUST), STALE),
        (session("alive"), agent(10), STALE),
        (session("alive"), agent(10 + JUST), TIMEOUT),
        (session("alive"), agent(22 * 60, pending_tool="Bash"), WAITING),
        (session("alive", status=None), agent(11, pending_tool="Bash"), WAITING),
        (session("alive", status="idle"), agent(11, pending_tool="Bash"), TIMEOUT),
        (session("unseen"), agent(60, pending_tool="Bash"), WAITING),
        (session("unseen"), agent(60 + JUST, pending_tool="Bash"), TIMEOUT),
        (session("alive"), agent(11, possible_sessions=()), TIMEOUT),
        (session("foreign"), agent(11, possible_sessions=()), []),
        (session("alive", status="shell"), agent(11, pending_tool="Bash"), TIMEOUT),
        (session("alive"), agent(999, has_transcript=False), STALE),
        (session("alive", status="idle"), agent(11, has_transcript=False), TIMEOUT),
        (session("unseen"), agent(11, has_transcript=False), TIMEOUT),
        (session("alive"), agent(999, has_unknown_end=True), []),
        (session("dead"), agent(2, has_unknown_end=True), ORPHANED),
    ],
)
def test_the_first_row_that_fits(owner, facts, expected):
    assert verdicts(project(owner, agents=(facts,))) == expected


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({}, "completed"),
        ({"record": {"success": None}}, "completed"),
        ({"record": {"success": False}}, "failed"),
        ({"ended_badly": True}, "failed"),
        ({"pending_tool": "Bash"}, "failed"),
    ],
)
def test_only_a_known_failure_fails_a_finished_agent(fields, status):
    facts = project(session("alive"), agents=(agent(2, finished=True, **fields),))
    assert decision(facts).verdicts[0].change.status == status


@pytest.mark.parametrize(("silent", "auto_execute"), [(6, False), (11, True)])
def test_interventions_use_upstreams_words(silent, auto_execute):
    [verdict] = decision(project(session("alive"), agents=(agent(silent),))).verdicts
    expected = {"type": "timeout", "suggested_action": "kill", "auto_execute": auto_execute}
    assert verdict.fields["intervention"] == expected


def test_a_permission_prompt_is_named_and_needs_the_user():
    owner = session("alive", status="waiting", waiting_for="permission prompt")
    [verdict] = decision(project(owner, agents=(agent(6, pending_tool="Read"),))).verdicts
    assert "a permission prompt for Read" in verdict.message
    assert verdict.urgency.needs_person


@pytest.mark.parametrize("possible_sessions", [("old", "new"), ("new", "old")])
@pytest.mark.parametrize("old", [session("ended", name="old"), session("alive", 0, "old", 1)])
def test_the_holder_that_could_be_running_it_wins(possible_sessions, old):
    facts = project(
        old, session("alive", name="new"), agents=(agent(30, possible_sessions, pending_tool="X"),)
    )
    assert verdicts(facts) == WAITING


@pytest.mark.parametrize(("silent", "minutes_ahead"), [(0, 1), (2, 3), (6, 4)])
def test_the_next_crossing_is_the_next_threshold(silent, minutes_ahead):
    facts = project(session("alive"), agents=(agent(silent),))
    assert decision(facts).next_deadline == at(-minutes_ahead)


def test_a_hold_delays_a_verdict_until_it_ends():
    held = decision(project(session("dead"), agents=(agent(30),)), Memory(hold_until=at(-3)))
    assert (held.verdicts, len(held.held), held.next_deadline) == ((), 1, at(-3))


@pytest.mark.parametrize(
    ("undone", "activity_then", "expected"),
    [(24 * 60, 2000, []), (24 * 60 + JUST, 2000, TIMEOUT), (5, 2001, TIMEOUT)],
)
def test_an_undo_holds_until_new_activity_or_the_debris_age(undone, activity_then, expected):
    ghost = agent(2000)
    memory = Memory(undo_graces={ghost.subject: UndoGrace(at(undone), at(activity_then))})
    assert verdicts(project(session("unseen"), agents=(ghost,)), memory) == expected


@pytest.mark.parametrize(("silent", "level"), [(24 * 60, "warning"), (24 * 60 + JUST, "info")])
def test_old_trouble_is_debris(silent, level):
    [verdict] = decision(project(session("unseen"), agents=(agent(silent),))).verdicts
    assert (verdict.level, verdict.urgency is Urgency.OLD) == (level, level == "info")
