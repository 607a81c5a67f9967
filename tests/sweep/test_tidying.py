"""Moving old sessions' files to quarantine."""

import subprocess

import pytest
from freezegun import freeze_time

from tests.support.commands import audit_log, kinds, omcd, omcd_process, sweep
from tests.support.isolation import unprivileged
from tests.support.world import DAY, A, B, ago, snapshot, write


def old_session(project, session):
    folder, jobs = project.folder(session), project.state / "session-end-jobs"
    project.agent("done", 8 * DAY, session, status="completed")
    project.mode("ralph", 8 * DAY, session, active=False)
    for path, content in {
        folder / "mission-state.json": {},
        project.state / f"agent-replay-{session}.jsonl": "",
        jobs / f"{session}.json": {"jobId": f"job-{session}", "phase": "complete"},
        jobs / "runs" / f"job-{session}" / "callback" / "1" / "nonce" / "result.json": {},
    }.items():
        write(path, content, 8 * DAY)


def test_old_sessions_are_tidied_in_one_event_and_unknown_files_stay(project):
    old_session(project, A)
    old_session(project, B)
    write(project.folder(B) / "notes.txt", "mine", 99 * DAY)
    before = snapshot(project.state)
    [event] = sweep(project)
    assert (event["event"], event["sessions"], event["files"]) == ("state.pruned", [A, B], 12)
    assert list(snapshot(project.state)) == [f"sessions/{B}/notes.txt"]
    assert not project.folder(A).exists()
    omcd("undo", event["action_id"])
    assert (sweep(project), snapshot(project.state)) == ([], before)


def test_an_old_ghost_is_closed_first_and_tidied_later(project):
    project.agent("ghost", 8 * DAY)
    [closing] = sweep(project)
    assert (closing["level"], sweep(project)) == ("info", [])
    with freeze_time(ago(-2)):
        [pruning] = sweep(project)
        assert pruning["command"] in omcd("undo", closing["action_id"]).refusal


def test_an_unfinished_end_job_stays(project):
    job = write(project.state / "session-end-jobs" / f"{A}.json", {"phase": "pending"}, 8 * DAY)
    project.agent("done", 8 * DAY, status="completed")
    assert (kinds(sweep(project)), job.exists()) == (["state.pruned silent"], True)


def replay_log(project, session, size=0):
    return write(project.state / f"agent-replay-{session}.jsonl", bytes(size), 8 * DAY)


def test_a_backlog_is_moved_in_parts_of_bounded_size(project, monkeypatch):
    monkeypatch.setenv("OMCD_MAX_QUARANTINE_MOVE_BYTES", "1000")
    for session, size in {"s1": 600, "s2": 401, "s3": 400}.items():
        replay_log(project, session, size)
    assert [event["sessions"] for event in sweep(project)] == [["s1", "s3"]]
    with freeze_time(ago(-2)):
        assert [event["sessions"] for event in sweep(project)] == [["s2"]]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["too large", "unreadable file", "unwritable folder"])
def test_a_session_that_cannot_be_moved_stays_whole_and_holds_up_no_other(
    project, monkeypatch, fault
):
    monkeypatch.setenv("OMCD_MAX_QUARANTINE_MOVE_BYTES", "10000")
    old_session(project, A)
    before = set(snapshot(project.state))
    old_session(project, B)
    if fault == "too large":
        replay_log(project, A, 10_000)
    elif fault == "unreadable file":
        replay_log(project, A).chmod(0)
    else:
        project.folder(A).chmod(0o500)
    pruned, failed = omcd_process("sweep", "--json", project, prefix=unprivileged()).records
    assert (pruned["sessions"], failed["event"], failed["sessions"]) == ([B], "action.failed", [A])
    assert ("limit of 10,000" if fault == "too large" else "permission") in failed["message"]
    assert {str(path.relative_to(project.state)) for path in project.state.rglob("*.*")} == before
    assert (
        "cannot be tidied"
        in omcd_process("why", A, "--project", project, prefix=unprivileged()).out
    )


def test_what_git_tracks_stays_until_the_suggested_command_untracks_it(project):
    old = write(project.folder(A) / "hud-state.json", {}, 30 * DAY)
    project.git("add", "--force", ".omc")
    [event], _ = sweep(project), sweep(project)
    assert (kinds(audit_log()), old.exists()) == (["state.tracked git"], True)
    subprocess.run(event["command"], shell=True, cwd=project.path, check=True)
    assert ("state.pruned silent" in kinds(sweep(project)), old.exists()) == (True, False)


@pytest.mark.parametrize(
    ("days", "is_in_use", "stays"), [(8, False, False), (6, False, True), (8, True, True)]
)
def test_flat_bookkeeping_goes_once_it_is_old_and_can_come_back(project, days, is_in_use, stays):
    path = write(project.state / "idle-notif-cooldown.json", {}, days * DAY)
    if is_in_use:
        project.register()
    events = sweep(project)
    assert path.exists() == stays
    for event in events:
        omcd("undo", event["action_id"])
    assert (sweep(project), path.exists()) == ([], True)
