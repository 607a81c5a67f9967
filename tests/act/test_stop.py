import subprocess
import uuid

import pytest

from tests.support.commands import OMCD, audit_log, eventually, kinds, omcd, sweep
from tests.support.records import blocked_stop, failure, reply, success
from tests.support.world import KEY, A, B, data_folder, read, snapshot, write


def active(project, session=A):
    paths = project.folder(session).glob("*-state.json")
    return sorted(p.name.removesuffix("-state.json") for p in paths if read(p)["active"])


@pytest.fixture
def running(project):
    project.register()
    for name in ("ralph", "ultrawork", "ralplan"):
        project.mode(name, 1)
    project.mode("ralph", 1, B)
    return project


def test_stop_ends_one_sessions_modes_and_undo_brings_them_back(running):
    before = snapshot(running.state)
    outcome = omcd("stop", A[:4])
    [event] = audit_log()
    assert (outcome.out.startswith("stopped"), event["command"] in outcome.out) == (True, True)
    assert (active(running), active(running, B)) == (["cancel-signal"], ["ralph"])
    omcd("undo", event["action_id"])
    assert snapshot(running.state) == before


def test_one_mode_stops_with_its_linked_modes(running):
    omcd("stop", A, "--mode", "ralph")
    assert active(running) == ["cancel-signal", "ralplan"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nobody"], "no session"),
        ([""], "no session"),
        (["aaaaaaaa"], "could be any of"),
        ([A, "--mode", "../../etc/passwd"], "is not a mode"),
        ([A, "--mode", "autopilot"], "no active autopilot"),
    ],
)
def test_refusals(running, arguments, cause):
    running.mode("team", 1, "aaaaaaaa-twin")
    before = snapshot(running.state)
    assert cause in omcd("stop", *arguments).refusal
    assert snapshot(running.state) == before


def test_one_held_lock_stops_nothing(running):
    write(running.folder(A) / "ultrawork-state.json.mutation.lock", "")
    before = snapshot(running.state)
    assert "nothing was stopped" in omcd("stop", A).refusal
    assert snapshot(running.state) == before


@pytest.mark.parametrize("is_stubborn", [False, True])
@pytest.mark.slow
def test_stopped_is_said_only_once_it_has_held(running, monkeypatch, is_stubborn):
    monkeypatch.setenv("OMCD_STOP_CONFIRM_DELAY", "1s")
    path, rewrites = running.folder(A) / "ralph-state.json", []
    as_the_hook_read_it = read(path) | {"iteration": 2}
    with subprocess.Popen([*OMCD, "stop", A], stdout=subprocess.PIPE, text=True) as stop:

        def has_ended():
            if not read(path)["active"] and (is_stubborn or not rewrites):
                rewrites.append(write(path, as_the_hook_read_it))
            return stop.poll() is not None

        eventually(has_ended)
        assert (stop.returncode, "stopped" in stop.stdout.read()) == (is_stubborn, not is_stubborn)
    assert is_stubborn or read(path) == as_the_hook_read_it | {"active": False}


def go_round(project, times, turn, **where):
    """Raise ralph's counter as blocked stops do, with a sweep after each."""
    path, events = project.folder(A) / "ralph-state.json", []
    for _ in range(times):
        project.transcript(turn(), append=True, **where)
        write(path, read(path) | {"iteration": read(path)["iteration"] + 1})
        events += sweep(project)
    return events


def progress():
    return success("Edit", file_path=uuid.uuid4().hex)


@pytest.fixture
def ralph(project):
    project.register()
    project.mode("ralph", 0, iteration=1)
    project.transcript(success(), minutes=1)
    sweep(project)
    return project


@pytest.mark.parametrize(
    ("details", "error"),
    [("no", "Bash fails"), ("yes", "error: [redacted anthropic_key] was refused")],
)
def test_a_loop_is_reported_at_the_tenth_rise_with_its_error_and_clears_on_work(
    ralph, monkeypatch, details, error
):
    monkeypatch.setenv("OMCD_NOTIFY_DETAILS", details)

    def turn():
        return failure(f"Exit code 1\nerror: {KEY} was refused")

    assert go_round(ralph, 9, turn) == []
    [event] = go_round(ralph, 1, turn)
    assert (event["event"], event["command"]) == ("mode.looping", f"omcd stop {A}")
    assert (event["error"], active(ralph)) == (error, ["ralph"])
    assert "was refused" in omcd("status").out
    assert kinds(go_round(ralph, 1, progress)) == ["incident.cleared no_progress"]
    stored = b"".join(content for content, _ in snapshot(data_folder()).values())
    assert (b"was refused" in stored) == (details == "yes")


@pytest.mark.parametrize("agent", [None, "background"])
def test_a_productive_loop_stays_silent(ralph, agent):
    ralph.transcript(agent=agent)
    assert go_round(ralph, 25, lambda: [*failure("Error"), *progress()], agent=agent) == []


def test_a_loop_whose_transcript_cannot_be_seen_stays_silent(project):
    for iteration in (1, 50):
        project.mode("ralph", 0, iteration=iteration)
        assert sweep(project) == []


def test_a_loop_is_seen_at_first_sight_from_its_transcript(project):
    project.mode("ralph", 0, iteration=30)
    project.transcript([*success(), *[reply("Done."), blocked_stop()] * 10])
    assert omcd("status", "--json", project).records[0]["event"] == "mode.looping"


def test_a_setting_stops_a_loop_and_an_undo_is_respected(ralph, monkeypatch):
    monkeypatch.setenv("OMCD_STOP_LOOPS", "true")
    stopped, *_ = go_round(ralph, 10, lambda: [reply("Done.")])
    assert (kinds([stopped]), active(ralph)) == (["mode.stopped looping"], ["cancel-signal"])
    omcd("undo", stopped["action_id"])
    go_round(ralph, 12, lambda: [reply("Done.")])
    assert active(ralph) == ["ralph"]


@pytest.mark.parametrize(
    ("is_alone", "arguments", "is_stopped"),
    [(True, [], True), (False, [], False), (False, ["--mode", "ralph"], True)],
)
def test_a_mode_with_no_owner_stops_only_if_it_must_be_this_sessions(
    project, child, is_alone, arguments, is_stopped
):
    project.register()
    project.mode("team", 1)
    project.mode("ralph", 1, session=None)
    if not is_alone:
        project.register(B, child.pid)
    said = omcd("stop", A, *arguments).out
    assert (said.startswith("stopped"), "ralph" not in active(project, None)) == (is_stopped,) * 2


def test_a_link_may_be_a_string(project):
    project.mode("team", 1, linked_ralph="true")
    project.mode("ralph", 1)
    omcd("stop", A, "--mode", "team", "--project", project)
    assert active(project) == ["cancel-signal"]


def test_a_loop_in_a_mode_with_no_owner_is_seen_and_its_command_stops_it(project, child):
    project.register()
    project.register(B, child.pid)
    project.transcript(success(), session=B)
    project.mode("ralph", 1, session=None, iteration=30)
    project.transcript([record for _ in range(12) for record in (*failure("no"), blocked_stop())])
    [event] = [event for event in sweep(project) if event["event"] == "mode.looping"]
    omcd(*event["command"].split()[1:])
    assert (event["session_id"], active(project, None)) == (A, [])
