"""Codex's sessions through the commands, with real locks."""

import errno
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import nullcontext

import pytest
from freezegun import freeze_time

from omcd.host import platforms
from omcd.host.reading import Unreadable
from omcd.model.events import StateUnreadable
from omcd.programs import source_of
from omcd.transcripts.catch_up import Unread, read_new
from tests.support.codex import (
    KID,
    ROOT,
    bill,
    calls,
    codex_home,
    counts,
    done,
    event,
    fails,
    held,
    item,
    left_lock,
    output,
    record,
    rollout,
    runs,
    says,
    script,
    turn,
)
from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.world import HOUR, age, ago, snapshot, thread_in, write, write_settings

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="elsewhere a holder is found by name"
)
OPEN = [*turn(), script("make")]
SPAWNED = [*turn(), item("SubAgentActivity", kind="started", agent_thread_id=KID), *done()]


def rows(command="status", *options):
    found = omcd(command, "--json", *options).records
    return [r for r in found if r["section"] in ("working", "hidden", "session")]


def codex_lines():
    checks = omcd("doctor", "--json").out.splitlines()
    return " ".join(line for line in checks if '"codex"' in line and '"warn"' in line)


@pytest.mark.parametrize(
    ("records", "phase", "troubles"),
    [
        (turn(), "working", []),
        ([*turn(), says("I will look.")], "working", []),
        ([*turn(), calls("a", "1"), calls("b", "2"), output("", "2")], "working", []),
        ([*turn(), *done()], "ended", []),
        ([*turn(), says("Done.", phase="final_answer")], "working", []),
        ([*OPEN, event("turn_aborted", reason="interrupted"), runs("make")[1]], "ended", []),
        ([*turn(), record("novelty"), *done()], "ended", []),
        ([*turn(), calls("request_user_input")], "waiting", ["session.waiting question"]),
        ([*turn(), fails("unauthorized")], "halted", ["session.halted auth"]),
        ([*turn(), fails("context_window_exceeded")], "halted", ["session.halted context"]),
        (
            [*turn(), fails({"x": {"http_status_code": 429}})],
            "halted",
            ["session.halted rate_limit"],
        ),
        ([*turn(), fails("a new one")], "halted", ["session.halted api_error"]),
        ([*turn(), fails("other"), *turn()], "working", []),
    ],
)
def test_a_live_session_has_its_phase(project, records, phase, troubles):
    rollout(project, records, 6)
    with held():
        [row] = rows()
        assert (row["phase"], row["program"], row["task"]) == (phase, "codex", "Go")
        assert kinds(sweep()) == troubles


@pytest.mark.parametrize(
    ("records", "has_lock", "minutes", "troubles"),
    [
        (OPEN, True, 4, []),  # It may run outside omcd's container.
        (OPEN, True, 6, ["session.crashed died"]),
        (OPEN, False, 0, []),
        (OPEN, False, 20, ["session.crashed died"]),
        ([*turn(), *done()], True, 20, []),
        ([*OPEN, event("turn_aborted", reason="interrupted")], True, 20, []),
        (OPEN, True, 48 * HOUR, []),
    ],
)
def test_a_turn_that_nothing_runs_has_crashed(project, records, has_lock, minutes, troubles):
    rollout(project, records, minutes)
    if has_lock:
        left_lock()
    events = sweep()
    assert kinds(events) == troubles
    for each in events:
        assert (each["program"], "pid" in each) == ("codex", False)
        assert each["command"] == f"cd {project.path} && codex resume {ROOT}"


@pytest.mark.parametrize("is_lock_deleted", [False, True])
def test_a_crash_of_a_process_that_omcd_saw_is_told_at_once(project, is_lock_deleted):
    rollout(project, OPEN)
    with held():
        assert sweep() == []
    if is_lock_deleted:
        shutil.rmtree(codex_home() / "thread-writer-locks")
    assert kinds(sweep()) == ["session.crashed died"]


def test_omcd_never_connects_to_the_shared_server(project):
    """After one connection, the server would send omcd's name with all of the user's requests."""
    rollout(project, OPEN, 2)
    write(codex_home() / "app-server-daemon" / "daemon.pid", {"pid": os.getpid()})
    link = codex_home() / "app-server-control" / "app-server-control.sock"
    link.parent.mkdir()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")  # A socket's own path must be short.
        server.listen()
        server.setblocking(False)
        link.symlink_to(f"{folder}/socket")
        with held():
            assert (len(rows()), sweep()) == (1, [])
            for command in (["why", ROOT], ["report"], ["doctor"]):
                assert omcd(*command).out
        with pytest.raises(BlockingIOError):
            server.accept()


def crash_in_sight(project):
    """Another process runs the session and dies, and omcd reports that. Returns its lock."""
    rollout(project, OPEN)
    code = "import fcntl, signal; fcntl.flock(0, fcntl.LOCK_EX); print(flush=True); signal.pause()"
    lock, command = left_lock(), [sys.executable, "-c", code]
    with lock.open() as file:
        holder = subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE)
    with holder:
        holder.stdout.readline()
        events = sweep()
        holder.kill()
    assert kinds(events + sweep()) == ["session.crashed died"]
    return lock


def test_a_crash_stands_while_the_next_codex_takes_its_lock_to_delete_it(project):
    lock = crash_in_sight(project)
    with held(".coordination"), lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        sweep()
    lock.unlink()
    sweep()
    assert kinds(audit_log()) == ["session.crashed died"]


def test_a_crash_is_over_once_a_running_server_keeps_its_lock(project):
    lock = crash_in_sight(project)
    left_lock(".coordination")
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert kinds(sweep()) == ["incident.cleared died"]
        with held(".coordination"):  # The server opens another thread.
            assert sweep() == []


def test_a_session_that_is_resumed_out_of_sight_gets_its_time_again(project):
    rollout(project, OPEN)
    with held():
        sweep()
    age(left_lock(), 1)
    assert sweep() == []


def test_a_session_that_went_on_with_no_lock_here_gets_its_time_again(project):
    rollout(project, turn(), 3)
    with held(), freeze_time(ago(3)):
        sweep()
    shutil.rmtree(codex_home() / "thread-writer-locks")
    rollout(project, OPEN)
    assert sweep() == []


def test_a_session_that_is_resumed_after_a_crash_is_not_at_work(project):
    rollout(project, OPEN, 40)
    with held():
        age(codex_home() / "thread-writer-locks" / f"{ROOT}.lock", -0.01)
        assert ([row["phase"] for row in rows()], sweep()) == (["ended"], [])


def test_an_agent_keeps_its_session_at_work_and_crashes_with_it(project):
    rollout(project, [bill(100), *SPAWNED], 1)
    copied = [record("session_meta", id=ROOT), bill(100), event("turn_aborted")]
    rollout(project, [*copied, *OPEN, bill(40)], 0, KID, subagent_history_start_ordinal=4)
    with held(), held(KID):
        assert [(row["session_id"], row["phase"]) for row in rows()] == [(ROOT, "working")]
        [spent] = rows("report")
        assert (spent["tokens"], spent["agents"][KID]["tokens"], spent["estimated"]) == (
            140,
            40,
            True,
        )
    with held():
        assert ([row["phase"] for row in rows()], sweep()) == (["ended"], [])
    assert kinds(sweep()) == ["session.crashed died"]


@pytest.mark.parametrize(
    ("records", "advice"),
    [
        ([*turn(), calls("apply_patch")], "may be waiting for your approval"),
        ([*turn(approvals="never"), script("make")], "press Esc"),
        (turn(), "no reply from the model"),
        ([*turn(), calls("sleep", duration_ms=3_600_000)], None),
    ],
)
def test_a_long_wait_is_a_hang_unless_it_was_announced(project, records, advice):
    rollout(project, records, 40)
    with held():
        found = [(each["event"], advice in each["message"]) for each in sweep()]
    assert found == ([("session.stuck", True)] if advice else [])


@pytest.mark.parametrize(
    ("step", "troubles"),
    [
        (lambda n: runs("pytest", 1, f"1 failed in {n}.2s"), ["session.runaway repeating"]),
        (lambda n: runs("pytest", 1, f"{n} failed"), []),
        (lambda _: [calls("write_stdin", session_id=7), output("Wall time: 1\nOutput:\n")], []),
    ],
)
def test_a_loop_is_a_runaway_and_a_poll_is_not(project, step, troubles):
    write_settings('tell_on = ["repeating"]')
    rollout(project, [*turn(), *(each for number in range(40) for each in step(number))])
    with held():
        events = sweep()
    assert kinds(events) == troubles
    assert all(each["command"] == f"omcd pause {ROOT[:13]}" for each in events)


STILL_RUNS = [
    calls("exec_command", cmd="pytest"),
    output("Process running with session ID 7\nOutput:\n"),
]
POLLED = [calls("write_stdin", session_id=7), output("Process exited with code 1\nOutput:\n")]


@pytest.mark.parametrize(
    ("records", "is_old", "check"),
    [
        (runs("pytest", 1), False, "failed"),
        ([*runs("pytest", 1), *runs("pytest")], False, "passed"),
        ([script("pytest"), output("Script completed\nOutput:\n")], True, "unknown"),
        (STILL_RUNS, True, "unknown"),
        ([*STILL_RUNS, *POLLED], True, "failed"),
    ],
)
def test_a_check_goes_by_its_own_exit_code(project, records, is_old, check):
    rollout(project, [*turn(), bill(1), *records, *done()], is_old=is_old)
    assert [row["check"] for row in rows("report")] == [check]


def test_the_report_has_what_it_made(project):
    edit = item("FileChange", status="completed", changes={"/a.py": {}, "/b.py": {}})
    commit = runs("git commit -m x", text="[main 1a2b3c4] x\n")
    rollout(project, [*turn(), bill(1), script(""), edit, output(""), *commit, *done("Which one?")])
    [row] = rows("report")
    assert (row["files_changed"], row["commits"], row["ending"]) == (2, ["1a2b3c4"], "question")


def test_a_headless_run_that_was_denied_is_unfinished(project):
    denied = output("Script failed\nOutput:\nRejected(approval request failed)")
    rollout(project, [*OPEN, denied, *done()], 20, source="exec")
    assert kinds(sweep()) == ["session.unfinished denial"]


def test_running_totals_count_once_and_only_where_there_is_no_bill(project):
    own = [*turn(), counts(10, 10), counts(10, 10), counts(5, 15)]
    rollout(project, own, 9, is_old=True)
    rollout(project, [record("session_meta", id=ROOT), *own, counts(7, 22)], 5, KID, is_old=True)
    rollout(project, [*turn(), bill(10), counts(10, 10)], thread="other", source="cli")
    assert {row["session_id"]: row["tokens"] for row in rows("report")} == {ROOT: 22, "other": 10}


def test_a_rollout_read_line_by_line_gives_the_same_thread(project):
    records = [*turn(), *STILL_RUNS, bill(1), *POLLED, counts(1, 1), *done(), runs("late")[1]]
    path = rollout(project, records)
    whole, lines, position = thread_in(path), path.read_bytes().splitlines(keepends=True), None
    path.write_bytes(b"")
    for line in lines:
        with path.open("ab") as file:
            file.write(line)
        position = read_new(source_of(str(path)), Unread(str(path), path.stat(), position)).position
    assert position.thread == whole
    assert "late" not in whole.memo


def test_a_used_up_quota_names_codex_and_dates_the_halt(project):
    window = {"used_percent": 100, "window_minutes": 10080, "resets_at": ago(-HOUR).timestamp()}
    limits = counts(1, 1, rate_limits={"primary": window})
    rollout(project, [*turn(), limits, fails("usage_limit_exceeded")], 9, source="exec")
    events = {each["event"]: each for each in sweep()}
    assert "100% of Codex's weekly quota" in events["quota.low"]["message"]
    assert events["session.halted"]["resets_at"] == events["quota.low"]["resets_at"]


CUT, NOVEL = b'{"type": "event_m', b'{"type": "novelty"}\n'


@pytest.mark.parametrize(
    ("tail", "told", "is_held"),
    [(CUT, "is cut off", True), (NOVEL, "novelty", True), (NOVEL, "novelty", False)],
)
def test_a_rollout_that_ends_in_doubt_is_unknown(project, tail, told, is_held):
    path = rollout(project, OPEN, 40)
    path.write_bytes(path.read_bytes() + tail)
    left_lock()
    with held() if is_held else nullcontext():
        assert [(row["section"], row["phase"]) for row in rows()] == [("hidden", "unknown")]
        assert (sweep(), told in codex_lines()) == ([], True)


@pytest.mark.parametrize(("has_lock", "troubles"), [(True, ["session.crashed died"]), (False, [])])
def test_a_cut_rollout_is_a_crash_only_beside_a_lock_that_was_left(project, has_lock, troubles):
    path = rollout(project, OPEN, 40)
    write(path, path.read_text() + CUT.decode(), 40)
    if has_lock:
        left_lock()
    assert kinds(sweep()) == troubles


def test_an_older_codex_is_never_taken_for_crashed(project):
    rollout(project, OPEN, 40, is_old=True)
    assert ([row["phase"] for row in rows()], sweep()) == (["unknown"], [])
    assert "an older Codex" in codex_lines()


def test_it_is_neither_stopped_nor_told_and_nothing_of_it_changes(project):
    rollout(project, OPEN)
    with held():
        before = snapshot(codex_home())
        for command in (("stop", ROOT), ("tell", ROOT, "Hi")):
            assert "omcd can only pause Codex's sessions" in omcd(*command).refusal
        assert "working" in omcd("why", ROOT[:13]).out
        assert "cannot be told" not in omcd("doctor").out
        assert snapshot(codex_home()) == before


def test_it_is_no_evidence_for_omcs_records(project):
    project.mode("ralph", 2 * HOUR, session=None)
    rollout(project, OPEN)
    with held():
        assert [each["event"] for each in sweep(project)] == ["mode.expired"]


def test_a_screen_names_the_program_only_where_both_are_in_use(project):
    rollout(project, OPEN)
    with held():
        assert "codex" not in omcd("status").out
        project.register()
        assert ("· codex" in omcd("status").out, "· claude" in omcd("status").out) == (True, True)


def test_both_folders_are_found_and_a_command_selects_its_own(project, home, monkeypatch):
    rollout(project, OPEN, 20)
    monkeypatch.setenv("CODEX_HOME", str(home / "work"))
    rollout(project, OPEN, 20, "other", source="cli")
    assert {each["command"].partition("&& ")[2] for each in sweep()} == {
        f"env CODEX_HOME={home}/.codex codex resume {ROOT}",
        f"env CODEX_HOME={home}/work codex resume other",
    }


def test_a_rollout_wakes_the_daemon(project, start_daemon):
    rollout(project, turn())
    with held():
        daemon = start_daemon(sweep_interval="1h", grace="0s")
        rollout(project, [*turn(), fails("unauthorized")])
        assert daemon.wait_for("session.halted")["program"] == "codex"


def test_doctor_counts_no_sessions_where_it_could_not_look(project):
    rollout(project, OPEN)
    write(codex_home() / "thread-writer-locks", "not a folder")
    checks = [each for each in omcd("doctor", "--json").records if each["name"] == "codex"]
    assert {each["result"] for each in checks} == {"warn"}


DENIED = Unreadable("/locks", StateUnreadable.DENIED, "cannot be probed")


def answer_for_locks(monkeypatch, *answers):
    """Plant what the system says of lock holders, look by look. The last answer repeats."""
    remaining = list(answers)

    def lock_holders(_self, files, _program):
        answer = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(answer, Exception):
            raise answer
        return dict.fromkeys(files, answer) if answer else {}

    monkeypatch.setattr(type(platforms.PLATFORM), "lock_holders", lock_holders)


@pytest.mark.parametrize(
    "answers",
    [(DENIED,), (DENIED, None), (OSError(errno.EIO, "I/O error"), None), (None, DENIED), (None, 7)],
    ids=["denied", "denied at first", "failed at first", "denied on the second look", "missed"],
)
def test_a_lock_whose_holder_is_in_doubt_is_no_crash(project, monkeypatch, answers):
    rollout(project, OPEN, 20)
    left_lock()
    answer_for_locks(monkeypatch, *answers)
    assert "session.crashed died" not in kinds(sweep())
    answer_for_locks(monkeypatch, *answers)
    assert [row["phase"] for row in omcd("why", ROOT, "--json").records] == ["unknown"]


@pytest.mark.parametrize(("limit_id", "quotas"), [("codex", 1), (None, 1), ("codex_spark", 0)])
def test_the_limit_of_one_model_is_not_the_plans_quota(project, limit_id, quotas):
    window = {"used_percent": 95, "window_minutes": 300, "resets_at": ago(-HOUR).timestamp()}
    limits = counts(1, 1, rate_limits={"limit_id": limit_id, "primary": window})
    rollout(project, [*turn(), limits, *done()])
    assert sum(row["section"] == "quota" for row in omcd("status", "--json").records) == quotas


@pytest.mark.parametrize("kind", ["raw_response_completed", "retained_context"])
def test_bookkeeping_at_the_end_leaves_a_session_at_work(project, kind):
    rollout(project, [*OPEN, event(kind)])
    with held():
        assert ([row["phase"] for row in rows()], codex_lines()) == (["working"], "")


def test_a_review_whose_parent_is_not_here_still_has_a_task(project):
    meta = {"source": {"subagent": "review"}, "session_id": ROOT}
    rollout(project, [*turn("Review the changes"), bill(9), *done()], 9, thread=KID, **meta)
    assert [row["task"] for row in rows("report")] == ["Review the changes"]
