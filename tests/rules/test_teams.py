import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omcd.model.facts import Dialect, Probe, StartFailure, Task, Team, Worker
from omcd.rules.team_fixes import copy_subject
from tests.support.facts import JUST, at, decision, project, session, verdicts

DEADLOCK, STALLED = ["deadlock.detected cycle"], ["task.stalled cycle"]


def task(number, *depends_on, status="pending", owner=None, **fields):
    return Task(str(number), status, owner or f"w{number}", tuple(map(str, depends_on)), **fields)


def team(*tasks, changed=0, leader=None, **fields):
    facts = Team("demo", "/p/demo", tasks, "s", at(changed), **fields)
    return project(session(leader or "unseen"), teams=(facts,))


def ring(size):
    return [task(number, (number + 1) % size) for number in range(size)]


@pytest.mark.parametrize("threshold", [2, 3, 4])
@pytest.mark.parametrize("owners", [2, 3, 4])
def test_the_threshold_counts_owners(owners, threshold):
    found = verdicts(team(*ring(owners)), deadlock_check_threshold=threshold)
    assert found == (DEADLOCK if owners >= threshold else STALLED)


SILENT = {
    "long chain": [task(0), *(task(number, number - 1) for number in range(1, 10_000))],
    "diamond": [task(1), task(2, 1), task(3, 1), task(4, 2, 3)],
    "cycle through a completed task": [task(1, 2), task(2, 3), task(3, 1, status="completed")],
    "cycle through a task in progress": [task(1, 2), task(2, 3), task(3, 1, status="in_progress")],
    "cycle of owners alone": [task(1, owner="a"), task(2, 1, owner="b"), task(3, 2, owner="a")],
    "failure that nothing awaits": [task(1, status="failed"), task(2)],
    "lease that ends now": [task(1, status="in_progress", leased_until=at(0))],
    "old lease of a finished task": [task(1, status="completed", leased_until=at(9))],
}


@pytest.mark.parametrize("shape", SILENT)
def test_ordinary_waits_are_silent(shape):
    assert verdicts(team(*SILENT[shape])) == []


def test_many_tasks_of_few_owners_are_only_stalled():
    tasks = [each._replace(owner=["a", "b", None][int(each.id) % 3]) for each in ring(10_000)]
    assert verdicts(team(*tasks)) == STALLED


@pytest.mark.parametrize(
    ("root", "reason"),
    [
        ([], "missing_dependency"),
        ([task(1, status="failed")], "failed_dependency"),
        ([task(1, status="in_progress", leased_until=at(JUST))], "lease_expired"),
    ],
)
def test_one_event_names_the_root_cause_and_the_tasks_behind_it(root, reason):
    [verdict] = decision(team(*root, task(2, 1), task(3, 2), task(10, 1, 3), task(5))).verdicts
    assert (verdict.event, verdict.reason) == ("task.stalled", reason)
    assert (verdict.fields["task_id"], verdict.fields["tasks"]) == ("1", ["2", "3", "10"])


def test_a_task_that_could_not_be_read_is_not_missing():
    assert verdicts(team(task(2, 1), incomplete=True)) == []


@pytest.mark.parametrize(
    ("changed", "leader", "expected"),
    [(24 * 60, "dead", DEADLOCK), (24 * 60 + JUST, "dead", []), (99_999, "alive", DEADLOCK)],
)
def test_only_a_team_in_use_is_judged(changed, leader, expected):
    assert verdicts(team(*ring(3), changed=changed, leader=leader)) == expected


any_tasks = st.lists(
    st.tuples(
        st.sampled_from(["pending", "pending", "pending", "blocked", "completed", "in_progress"]),
        st.sampled_from([None, "a", "b", "c", "d"]),
        st.lists(st.sampled_from("01234567"), unique=True, max_size=3).map(tuple),
    ),
    min_size=4,
    max_size=8,
).map(lambda rows: [Task(str(number), *row) for number, row in enumerate(rows)])


def cycle_verdicts(tasks):
    return [v for v in decision(team(*tasks)).verdicts if v.reason == "cycle"]


@given(any_tasks)
def test_verdicts_equal_a_brute_force_search(tasks):
    waiting = {each.id: each for each in tasks if each.status in ("pending", "blocked")}
    reaches = {(a, b) for a, each in waiting.items() for b in each.depends_on if b in waiting}
    for _ in waiting:
        reaches |= {(a, d) for a, b in reaches for c, d in reaches if b == c}
    cycles = {frozenset(b for x, b in reaches if x == a and (b, a) in reaches) for a in waiting}
    expected = {
        (cycle, len({waiting[each].owner for each in cycle} - {None}) >= 3)
        for cycle in cycles - {frozenset()}
    }
    found = [
        (frozenset(v.fields["tasks"]), v.event == "deadlock.detected")
        for v in cycle_verdicts(tasks)
    ]
    assert (set(found), len(found)) == (expected, len(expected))


@given(any_tasks)
def test_the_suggested_commands_break_every_cycle(tasks):
    for verdict in cycle_verdicts(tasks):
        for command in verdict.command.split(" && "):
            request = json.loads(shlex.split(command)[5])
            number = int(request["task_id"])
            tasks[number] = tasks[number]._replace(depends_on=tuple(request["blocked_by"]))
    assert cycle_verdicts(tasks) == []


GONE = (Worker("w1", Probe.GONE, at(5 + JUST)),)
AT_WORK = task(1, status="in_progress")
STARTS = {
    "unbegun": (team(task(1), created_at=at(30), leader="alive"), []),
    "unbegun for longer": (
        team(task(1), created_at=at(30 + JUST), leader="alive"),
        ["never_started"],
    ),
    "unbegun with no leader": (team(task(1), created_at=at(99)), []),
    "begun": (team(AT_WORK, task(2), created_at=at(99), leader="alive"), []),
    "failed": (
        team(task(1), start_failure=StartFailure(at(9)), created_at=at(99), leader="alive"),
        ["start_failed"],
    ),
    "failed, then worked": (team(AT_WORK, start_failure=StartFailure(at(9))), []),
    "owner gone": (
        team(AT_WORK, task(2, owner="w1"), workers=GONE, leader="alive"),
        ["owner_gone"],
    ),
    "owner gone, with its lease": (
        team(AT_WORK._replace(leased_until=at(9)), workers=GONE),
        ["owner_gone"],
    ),
    "owner gone and done": (team(task(1, status="completed"), workers=GONE), []),
    "owner still beats": (team(AT_WORK, workers=(Worker("w1", Probe.GONE, at(5)),)), []),
    "owner runs": (team(AT_WORK, workers=(Worker("w1", Probe.RUNNING, at(99)),)), []),
    "owner gone, task run again": (
        team(AT_WORK, task(2, subject=copy_subject(AT_WORK)), workers=GONE),
        [],
    ),
}


@pytest.mark.parametrize("name", STARTS)
def test_starts_and_owners(name):
    facts, reasons = STARTS[name]
    assert verdicts(facts) == [f"task.stalled {reason}" for reason in reasons]


@pytest.mark.parametrize(
    ("dialect", "program", "advice"),
    [
        (Dialect.OMC_5, "omc", "the command drops"),
        (Dialect.BRIDGE, "omcd", "tell its leader to drop"),
        (Dialect.CLAUDE_CODE, "omcd", "tell its leader to delete"),
    ],
)
def test_the_cure_fits_the_dialect(dialect, program, advice):
    [verdict] = decision(team(*ring(3), dialect=dialect)).verdicts
    assert (verdict.command.split()[0], verdict.advice[: len(advice)]) == (program, advice)
