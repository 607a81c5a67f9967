import pytest

from omcd.model.facts import Baseline, Progress, StateFile
from omcd.model.memory import Memory
from omcd.rules.linked_modes import with_linked
from tests.support.facts import JUST, at, decision, mode, project, session, thread, verdicts

IDLE, TIMEOUT, ENDED = ["mode.stale idle"], ["mode.expired timeout"], ["mode.expired session_ended"]
WEEK = 7 * 24 * 60


@pytest.mark.parametrize(
    ("owner", "facts", "expected"),
    [
        (session("hidden", 999), mode(999), []),
        (session("foreign", 999), mode(999), []),
        (session("alive", 60), mode(999), []),
        (session("alive", 60 + JUST), mode(999), IDLE),
        (session("alive", 999, ended=999), mode(999), IDLE),
        (session("ended", 2), mode(5), []),
        (session("ended", 2 + JUST), mode(5), ENDED),
        (session("dead", 11), mode(11), []),
        (session("dead", 60), mode(999), []),
        (session("dead", 999), mode(60), []),
        (session("dead", 999), mode(60 + JUST), TIMEOUT),
        (session("unseen", 61), mode(61), TIMEOUT),
        (session("unseen", None), mode(None), []),
        (session("alive", 80, started=90), mode(80, owner=None), IDLE),
        (session("alive", started=70), mode(80, owner=None), TIMEOUT),
        (session("foreign"), mode(80, owner=None), []),
        (session("alive", 1, started=90), mode(80, owner=None), []),
        (
            session("alive", 1, started=70)._replace(main=thread(1, began_at=at(80))),
            mode(80, owner=None),
            [],
        ),
        (
            session("alive", 1, started=70)._replace(main=thread(1, began_at=at(79))),
            mode(80, owner=None),
            TIMEOUT,
        ),
        (session("dead", 999, last_seen=at(60)), mode(999), []),
        (session("dead", 999, last_seen=at(60 + JUST)), mode(999), TIMEOUT),
        (session("dead", 999, last_seen=at(5)), mode(999, owner=None), []),
        (session("dead", 999, started=50, last_seen=at(5)), mode(999, owner=None), TIMEOUT),
    ],
)
def test_the_first_row_that_fits(owner, facts, expected):
    assert verdicts(project(owner, modes=(facts,))) == expected


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ([mode(1, "autopilot"), mode(1, "pipeline", "t")], ["mode.conflict exclusive"]),
        ([mode(1, "autopilot"), mode(1, "autoresearch")], ["mode.conflict exclusive"]),
        ([mode(1, "ultrapilot"), mode(1, "swarm", None)], ["mode.conflict exclusive"]),
        ([mode(1, "autopilot"), mode(1, "autopilot", "t")], []),
        ([mode(1, "pipeline"), mode(1, "autoresearch")], []),
        ([mode(1, "autopilot"), mode(1, "ralph")], []),
        ([mode(1, "autopilot"), mode(90, "pipeline", "t")], TIMEOUT),
    ],
)
def test_a_conflict_takes_two_different_modes_that_stay(modes, expected):
    sessions = session("alive", started=60), session("unseen", 90, "t")
    assert verdicts(project(*sessions, modes=tuple(modes))) == expected


@pytest.mark.parametrize(
    ("counter", "progress", "is_looping"),
    [
        (14, Progress(at(60)), False),
        (15, Progress(at(60)), True),
        (15, Progress(None), True),
        (900, Progress(at(1)), False),
        (900, None, False),
        (900, Progress(at(1), blocked_stops=9), False),
        (900, Progress(at(1), blocked_stops=10), True),
        (2, Progress(None, blocked_stops=50), False),
    ],
)
def test_a_loop_is_ten_rises_with_no_success(counter, progress, is_looping):
    ralph = mode(0, counter=counter, progress=progress)
    memory = Memory(baselines={ralph.path: Baseline(5, at(30))})
    found = verdicts(project(session("alive"), modes=(ralph,)), memory)
    assert found == ["mode.looping no_progress"] * is_looping


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ralph", ["team", "ralph", "ultrawork"]),
        ("team", ["team", "ralph", "ultrawork"]),
        ("ultrawork", ["ultrawork"]),
        ("ralplan", ["ralplan"]),
        ("autopilot", []),
    ],
)
def test_linked_modes_stop_together(name, expected):
    ralph = mode(0, linked=frozenset({"team"}))
    modes = [ralph, mode(0, "ultrawork"), mode(0, "team"), mode(0, "ralplan")]
    assert [linked.name for linked in with_linked(modes, name)] == expected


@pytest.mark.parametrize(
    ("kind", "silent", "is_pruned"),
    [
        ("dead", WEEK, False),
        ("dead", WEEK + JUST, True),
        ("ended", WEEK + JUST, True),
        ("unseen", WEEK + JUST, True),
        ("alive", 9 * WEEK, False),
        ("hidden", 9 * WEEK, False),
    ],
)
def test_leftovers_go_after_seven_silent_days(kind, silent, is_pruned):
    owner = session(kind, silent)._replace(old_files=(StateFile("/p/f", at(silent)),))
    assert verdicts(project(owner)) == ["state.pruned silent"] * is_pruned


@pytest.mark.parametrize(("minutes", "changes"), [(60, 0), (60 + JUST, 1)])
def test_a_broken_lock_goes_after_an_hour(minutes, changes):
    facts = project(broken_locks=(StateFile("/p/ralph-state.json.mutation.lock", at(minutes)),))
    assert len(decision(facts).verdicts) == changes


def test_a_setting_stops_a_loop_too():
    facts = project(session("alive"), modes=(mode(0, counter=50, progress=Progress(None, 40)),))
    assert verdicts(facts, stop_loops=True) == ["mode.looping no_progress", "mode.stopped looping"]
