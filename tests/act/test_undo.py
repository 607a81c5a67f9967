import shutil

import pytest
from freezegun import freeze_time
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.world import DAY, A, B, ago, data_folder, read, snapshot, stamp, write


def action_ids(events):
    return [event["action_id"] for event in events if "action_id" in event]


minutes = st.sampled_from([0, 7, 30, 90, 2 * DAY, 8 * DAY])
sessions = st.sampled_from([A, B, None])
extras = st.sampled_from([{}, {"output_summary": None}, {"duration_ms": "5"}, {"status": "failed"}])


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(st.tuples(minutes, sessions, extras), max_size=5),
    st.lists(st.tuples(st.sampled_from(["ralph", "team"]), minutes, sessions), max_size=3),
    st.none() | minutes,
    st.randoms(),
)
def test_a_second_sweep_does_nothing_and_undo_in_any_order_restores_every_byte(
    project, agents, modes, swarm, random
):
    for folder in (project.state, data_folder()):
        shutil.rmtree(folder, ignore_errors=True)
    for number, (age, session, fields) in enumerate(agents):
        project.agent(f"a{number}", age, session, **fields)
    for mode in modes:
        project.mode(*mode)
    if swarm is not None:
        project.swarm(swarm)
    before = snapshot(project.state)
    taken = action_ids(sweep(project))
    swept = snapshot(project.state)
    assert (action_ids(sweep(project)), snapshot(project.state)) == ([], swept)
    random.shuffle(taken)
    assert [omcd("undo", action_id).code for action_id in taken] == [0] * len(taken)
    assert (action_ids(sweep(project)), snapshot(project.state)) == ([], before)


def test_undo_keeps_what_hooks_wrote_since(project):
    project.agent("ghost", 99)
    [action_id] = action_ids(sweep(project))
    path = project.agent("new", 0)
    write(path, read(path) | {"total_failed": 5})
    omcd("undo", action_id[:5])
    assert (project.statuses(), read(path)["total_failed"]) == (
        {"ghost": "running", "new": "running"},
        4,
    )
    assert (audit_log()[-1]["event"], audit_log()[-1]["action_id"]) == ("action.undone", action_id)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path: write(path, read(path) | {"active": True}), "no longer holds omcd's values"),
        (lambda path: write(path, read(path) | {"started_at": stamp(1)}), "has changed since"),
        (lambda path: write(path, "{"), "not valid JSON"),
        (lambda path: write(path.with_suffix(".json.mutation.lock"), ""), "is held"),
        (lambda path: path.unlink(), "is gone"),
    ],
)
def test_undo_refuses_and_says_why(project, change, cause):
    path = project.mode("ralph", 99)
    [action_id] = action_ids(sweep(project))
    change(path)
    before = snapshot(project.state)
    assert cause in omcd("undo", action_id).refusal
    assert snapshot(project.state) == before


def test_files_do_not_come_back_over_new_ones(project):
    project.swarm(99)
    [action_id] = action_ids(sweep(project))
    write(project.state / "swarm.db", b"new")
    assert "taken the place" in omcd("undo", action_id).refusal
    assert list(snapshot(project.state)) == ["swarm.db"]


def test_an_action_is_undone_once(project):
    project.mode("ralph", 99)
    [action_id] = action_ids(sweep(project))
    assert omcd("undo", action_id).code == 0
    assert "undone already" in omcd("undo", action_id).refusal


@pytest.mark.parametrize("given_id", ["feedbeef", "*", "%"])
def test_an_unknown_action_is_refused(project, given_id):
    project.mode("ralph", 99)
    sweep(project)
    assert "no action" in omcd("undo", given_id).refusal


@pytest.mark.parametrize(("later", "is_active_again"), [(DAY + 1, False), (70, True)])
def test_a_reprieve_ends_with_the_debris_age_or_new_activity(project, later, is_active_again):
    project.mode("ralph", 99)
    omcd("undo", *action_ids(sweep(project)))
    if is_active_again:
        project.transcript()
    with freeze_time(ago(-later)):
        assert kinds(sweep(project)) == ["mode.expired timeout"]


@pytest.mark.parametrize(("days", "code"), [(29, 0), (31, 2)])
def test_the_journal_keeps_thirty_days(project, days, code):
    project.swarm(99)
    [action_id] = action_ids(sweep(project))
    with freeze_time(ago(-days * DAY)):
        sweep(project)
        assert omcd("undo", action_id).code == code
