"""Approval prompts, which a rollout shows only as a call that does not yield."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta

import pytest
from freezegun import freeze_time

from omcd.store.database import open_database
from omcd.store.memory import write_hold
from tests.support.codex import (
    KID,
    ROOT,
    bill,
    calls,
    codex_home,
    done,
    held,
    left_lock,
    output,
    record,
    rollout,
    runs,
    script,
    turn,
)
from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.world import age, ago, write, write_settings

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="elsewhere a holder is found by name"
)
WAITING = "session.waiting permission"
OPEN = [*turn(), script("make")]
YIELDED = [*OPEN, output("Script running with cell ID 1\nWall time 31.0 seconds\nOutput:\n")]
BILLED = [*turn(), bill(1), *runs("ls")]


def phase():
    [row] = (r for r in omcd("status", "--json").records if r["section"] == "working")
    return row["phase"]


def reviewed_by(reviewer):
    return record("turn_context", approval_policy="on-request", approvals_reviewer=reviewer)


def script_with(options):
    code = f"// @exec: {options}\nawait build()"
    return record("response_item", type="custom_tool_call", name="exec", call_id="1", input=code)


def offers_scripts(milliseconds):
    text = f"yield early if the script is still running. Defaults to {milliseconds} ms."
    return record("response_item", type="additional_tools", tools=[{"description": text}])


HELD = {
    "a script": (OPEN, 40),
    "a command": ([*turn(), calls("exec_command", cmd="make", yield_time_ms=900_000)], 40),
    "a wait": ([*YIELDED, calls("wait", cell_id="1")], 20),
    "a long wait": ([*YIELDED, calls("wait", cell_id="1", yield_time_ms=600_000)], 610),
    "a script that asks for time": ([*turn(), script_with('{"yield_time_ms": 600000}')], 610),
    "a script with other options": ([*turn(), script_with('{"max_output_tokens": 9}')], 40),
    "settings that give scripts time": ([offers_scripts(600_000), *OPEN], 610),
    "a person as the reviewer": ([*turn(), reviewed_by("user"), script("make")], 40),
    "a reply that has ended": ([*BILLED, script("make"), bill(1)], 40),
    "the first of two calls": ([*OPEN, calls("wait_agent", "2")], 40),
}


@pytest.mark.parametrize(("records", "seconds"), HELD.values(), ids=HELD)
def test_a_call_that_does_not_yield_in_time_is_at_a_prompt(project, records, seconds):
    with held(), freeze_time() as clock:
        rollout(project, records)
        clock.tick(seconds - 5)
        assert phase() == "working"
        clock.tick(5)
        assert phase() == "waiting"


NOT_HELD = {
    "an approved command that runs long": [*YIELDED, calls("wait", yield_time_ms=3_600_000)],
    "approvals are off": [*turn(approvals="never"), script("make")],
    "a model approves": [*turn(), reviewed_by("auto_review"), script("make")],
    "an older tool that runs to its end": [*turn(), calls("shell", command=["make"])],
    "and its successor": [*turn(), calls("shell_command", command="make")],
    "a poll": [*turn(), calls("write_stdin", session_id=7)],
    "a script behind a long call": [*turn(), calls("wait_agent", "2"), script("make")],
    "a reply that is still being written": [*BILLED, script("make")],
    "a time past all bounds": [*YIELDED, calls("wait", yield_time_ms=10**30)],
}


@pytest.mark.parametrize("records", NOT_HELD.values(), ids=NOT_HELD)
def test_a_healthy_long_call_is_no_prompt(project, records):
    rollout(project, records, 20)
    with held():
        assert (phase(), sweep()) == ("working", [])


def test_a_prompt_names_its_command_and_clears_once_it_is_answered(project):
    rollout(project, OPEN, 40)
    with held():
        write(codex_home() / "app-server-daemon/daemon.pid", {"pid": os.getpid()})
        [event] = sweep()
        assert (kinds([event]), event["command"]) == ([WAITING], f"codex resume {ROOT}")
        assert "> make" in omcd("status").out
        rollout(project, [*YIELDED, *done()])
        assert kinds(sweep()) == ["incident.cleared permission"]


def test_a_prompt_rings_while_another_thread_works(project):
    rollout(project, OPEN, 6)
    rollout(project, [*turn(), calls("apply_patch")], thread=KID)
    with held(), held(KID):
        [event] = sweep()
    assert (kinds([event]), event["tool"]) == ([WAITING], "exec")


def test_an_agent_inherits_the_time_that_scripts_get(project):
    rollout(project, [*turn(), *done()], 6)
    rollout(project, [offers_scripts(600_000), *OPEN], 6, KID, subagent_history_start_ordinal=2)
    with held(), held(KID):
        assert phase() == "working"


def test_a_call_that_a_crash_left_open_is_no_prompt_of_the_next_process(project):
    rollout(project, OPEN, 6)
    with held():
        age(codex_home() / "thread-writer-locks" / f"{ROOT}.lock", -0.01)
        assert phase() == "ended"


@contextmanager
def stopped_holder():
    code = (
        "import fcntl, os, signal;"
        "fcntl.flock(0, fcntl.LOCK_EX);"
        "os.kill(os.getpid(), signal.SIGSTOP);"
        "signal.pause()"
    )
    with left_lock().open() as lock:
        holder = subprocess.Popen([sys.executable, "-c", code], stdin=lock)
    try:
        os.waitpid(holder.pid, os.WUNTRACED)
        yield holder
    finally:
        holder.kill()
        holder.wait()


@pytest.mark.parametrize(("minutes", "troubles"), [(20, []), (40, ["session.stuck tool"])])
def test_a_stopped_process_is_at_no_prompt(project, minutes, troubles):
    rollout(project, OPEN, minutes)
    with stopped_holder() as holder:
        assert (phase(), kinds(sweep())) == ("working", troubles)
        holder.send_signal(signal.SIGCONT)
        assert phase() == "waiting"


def test_the_time_at_a_prompt_does_not_count_against_the_call(project):
    rollout(project, OPEN, 40)
    with stopped_holder() as holder:
        holder.send_signal(signal.SIGCONT)
        assert kinds(sweep()) == [WAITING]
        holder.send_signal(signal.SIGSTOP)
        os.waitpid(holder.pid, os.WUNTRACED)
        assert kinds(sweep()) == ["incident.cleared permission"]


def machine_wakes():
    write_settings('wake_hold = "2m"')
    with open_database() as database:
        write_hold(database, ago(0) + timedelta(minutes=2))


def test_a_call_gets_its_time_again_after_the_machine_slept(project):
    rollout(project, OPEN, 480)
    with held(), freeze_time() as clock:
        machine_wakes()
        clock.tick(35)
        assert (phase(), sweep()) == ("working", [])
        clock.tick(5)
        assert phase() == "waiting"


def test_a_prompt_that_rang_before_the_machine_slept_stays(project):
    rollout(project, OPEN, 480)
    with held():
        assert kinds(sweep()) == [WAITING]
        machine_wakes()
        sweep()
        assert (phase(), kinds(audit_log())) == ("waiting", [WAITING])


def test_the_daemon_wakes_when_a_call_should_have_yielded(project, start_daemon):
    with held():
        daemon = start_daemon(sweep_interval="1h", grace="0s", waiting_threshold="1s")
        rollout(project, OPEN, 36 / 60)
        assert daemon.wait_for("session.waiting")["reason"] == "permission"
