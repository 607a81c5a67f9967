"""The daemon beside the real Codex."""

import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest
from freezegun import freeze_time

from omcd.codex.source import Rollouts
from omcd.transcripts.entries import Unfamiliar
from tests.e2e.codex import (
    TOKENS_A_REPLY,
    answer,
    codex_program,
    codex_variables,
    function,
    scripted_codex,
    shell,
    type_prompt,
    worker,
)
from tests.e2e.programs import peer_environment, require_peers
from tests.e2e.tmux import Tmux
from tests.support.codex import codex_home, record
from tests.support.commands import eventually, kinds, omcd, sweep
from tests.support.records import parsed
from tests.support.world import ago, read, write

pytestmark = pytest.mark.isolated


def rows(command, section):
    return [each for each in omcd(command, "--json").records if each["section"] == section]


def troubles(daemon):
    return kinds(each for each in daemon.events() if each["level"] != "info")


def test_a_worker_that_finishes_is_quiet_and_one_that_is_killed_is_not(project, start_daemon):
    waits = "touch began; until test -e go; do sleep 0.1; done"
    write(project.path / "test.sh", f"{waits}; echo '1 failed in 0.01s'; exit 1")
    with scripted_codex(project, shell("sh test.sh")):
        daemon = start_daemon(sweep_interval="300ms")
        killed = worker(project, "Doomed")
        eventually((project.path / "began").exists)
        assert [(r["phase"], r["task"]) for r in rows("status", "working")] == [
            ("working", "Doomed")
        ]
        daemon.wait_for_sweeps()
        assert troubles(daemon) == []
        killed.kill()
        crash = daemon.wait_for("session.crashed", program="codex")
        assert crash["command"].endswith(f"codex resume {crash['session_id']}")
        write(project.path / "go", "")
        assert worker(project, "Test it").wait() == 0
        daemon.wait_for_sweeps()
    [done] = [each for each in rows("report", "session") if each["task"] == "Test it"]
    assert (done["state"], done["check"], done["tokens"]) == (
        "finished",
        "failed",
        2 * TOKENS_A_REPLY,
    )
    assert troubles(daemon) == ["session.crashed died"]


def test_a_usage_limit_is_told_with_the_quota_and_without_a_sweep(project, start_daemon):
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": int(time.time()) + 7200}
    headers = {f"x-codex-primary-{name}": str(value) for name, value in window.items()}
    limit = {"status": 429, "error": {"type": "usage_limit_reached"}, "headers": headers}
    with scripted_codex(project, limit):
        daemon = start_daemon(sweep_interval="1h", grace="1s")
        worker(project, "Go").wait()
    halt, [quota] = daemon.wait_for("session.halted", reason="usage_limit"), rows("status", "quota")
    assert (quota["program"], quota["window"]) == ("codex", "five_hour")
    assert halt["resets_at"] == quota["resets_at"]


ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "May I?"}


def on_a_terminal(api, project, options=""):
    pane = Tmux(api, **codex_variables()).window(project.path)
    pane.type(f"{codex_program()} {options} 'Clean up'")
    return pane


def has_written(text):
    return any(text in path.read_text() for path in codex_home().glob("sessions/*/*/*/*.jsonl"))


def phases_in(seconds):
    """What omcd would say if Codex wrote nothing for so long."""
    with freeze_time(ago(-seconds / 60)):
        return [row["phase"] for row in rows("status", "working")]


def test_an_approval_under_the_shared_server_rings_and_a_long_command_does_not(
    project, start_daemon
):
    asks = shell("touch began; sleep 99", **ESCALATED)
    asks["input"] = '// @exec: {"yield_time_ms": 1000}\n' + asks["input"]
    with scripted_codex(project, asks) as api:
        daemon = start_daemon(sweep_interval="300ms", waiting_threshold="1s")
        pane = on_a_terminal(api, project)
        pane.wait_for("Yes, proceed")
        waits = daemon.wait_for("session.waiting", reason="permission")
        assert waits["command"] == f"codex resume {waits['session_id']}"
        eventually(lambda: pane.press("y") or (project.path / "began").exists(), lambda: pane.text)
        daemon.wait_for("incident.cleared")
        assert has_written("Script running with cell ID")
        assert troubles(daemon) == ["session.waiting permission"]
    os.kill(read(codex_home() / "app-server-daemon/daemon.pid")["pid"], signal.SIGKILL)
    shutil.rmtree(codex_home() / "packages", ignore_errors=True)  # The server's copy, of 400 MB.


def test_the_shared_server_takes_its_threads_with_it(project, start_daemon):
    with scripted_codex(project, shell("touch began; sleep 99")) as api:
        daemon = start_daemon(sweep_interval="300ms")
        on_a_terminal(api, project, "--dangerously-bypass-approvals-and-sandbox")
        eventually((project.path / "began").exists)
        daemon.wait_for_sweeps()
        os.kill(read(codex_home() / "app-server-daemon/daemon.pid")["pid"], signal.SIGKILL)
        daemon.wait_for("session.crashed", program="codex")
    shutil.rmtree(codex_home() / "packages", ignore_errors=True)


def test_an_approval_is_seen_with_no_server_unless_codex_is_stopped(project):
    with scripted_codex(project, shell("true", **ESCALATED)) as api:
        on_a_terminal(api, project, "--no-daemon").wait_for("Yes, proceed")
        eventually(lambda: has_written("token_usage_record"))
        assert (phases_in(0), phases_in(40)) == (["working"], ["waiting"])
        for process in psutil.process_iter():  # Those of this test's own pid namespace.
            if process.name() == "codex":
                process.suspend()
        eventually(lambda: phases_in(40) == ["working"])


@pytest.mark.parametrize(
    "options",
    [
        "--dangerously-bypass-approvals-and-sandbox",
        "--approve-for-me",
        "-c features.code_mode.default_exec_yield_time_ms=600000",
    ],
)
def test_a_long_script_is_no_approval_where_none_could_hold_it_yet(project, options):
    rests = shell("") | {"input": "await new Promise(done => setTimeout(done, 99_000))"}
    with scripted_codex(project, rests) as api:
        on_a_terminal(api, project, f"--no-daemon {options}")
        eventually(lambda: has_written("token_usage_record"))
        assert phases_in(400) == ["working"]


TICKS = [shell(f"sleep 0.3; echo {number} >>ticks") for number in range(300)]
TRUSTED = "--dangerously-bypass-hook-trust"


def pause_until_held(session_id="--all"):
    assert omcd("pause", session_id).code == 0
    eventually(lambda: any(each.get("held") for each in rows("status", "attention")))


def is_still(api, thread=None):
    """Whether the model is asked nothing for as long as several of TICKS would take."""

    def asked():
        return sum(thread in (None, each["prompt_cache_key"]) for each in api.requests)

    time.sleep(1.5)  # Each other thread may have had a request under way.
    before = asked()
    time.sleep(2)
    return asked() == before > 0


HIRE = function("spawn_agent", "collaboration", task_name="ticks", message="Subtask")


@pytest.mark.parametrize(
    ("steps", "words"),
    [(TICKS, ["Go"]), ([HIRE, *TICKS], ["Go"]), (TICKS, ["review", "Go"])],
    ids=["alone", "with an agent", "in a review"],
)
def test_a_pause_holds_every_request_until_it_is_lifted(project, steps, words):
    with scripted_codex(project, *steps, script={"Subtask": TICKS}) as api:
        assert "trust the hook" in omcd("hook", "install", "--codex").out
        worker(project, TRUSTED, *words)
        eventually(lambda: len(api.requests) > 4)
        pause_until_held()
        assert is_still(api)
        assert kinds(rows("status", "attention")) == ["session.paused requested"]
        before = len(api.requests)
        assert omcd("unpause", "--all").code == 0
        eventually(lambda: len(api.requests) > before + 1)


def test_a_call_that_a_model_approves_after_the_pause_is_no_failure_of_the_brake(project):
    script = {"APPROVAL REQUEST": [answer('{"outcome": "allow"}')]}
    asks = shell("touch approved; sleep 99", **ESCALATED)
    with scripted_codex(project, asks, script=script) as api:
        omcd("hook", "install", "--codex")
        api.is_answering.clear()
        worker(project, TRUSTED, "Go", approvals="--approve-for-me")
        eventually(lambda: api.requests)
        assert omcd("pause", "--all").code == 0
        time.sleep(2)  # A request within a second of the pause would be excused anyway.
        api.is_answering.set()
        eventually((project.path / "approved").exists)
        assert kinds(rows("status", "attention")) == ["session.paused requested"]


def test_a_hook_that_is_not_trusted_holds_nothing_and_omcd_says_so(project):
    with scripted_codex(project, *TICKS) as api:
        omcd("hook", "install", "--codex")
        worker(project, "Go")
        eventually(lambda: api.requests)
        assert "asked the brake" in omcd("pause", "--all").out
        eventually(lambda: "brake.failed not_holding" in kinds(sweep()))
        assert "trust the hook" in omcd("pause", "--all").refusal
        assert "trust the hook" in omcd("doctor", "--json").out


def test_a_pause_holds_one_session_of_the_shared_server_once_a_person_trusts_the_hook(project):
    script = {"Clean up": TICKS, "Explain": [answer("It adds up the prices.")]}
    with scripted_codex(project, script=script) as api:
        omcd("hook", "install", "--codex")
        tmux = Tmux(api, **codex_variables())
        first = tmux.window(project.path)
        first.type(f"{codex_program()} --dangerously-bypass-approvals-and-sandbox 'Clean up'")
        first.wait_for("Trust all")
        time.sleep(1)
        first.press("2")
        first.wait_for("\u203a 2. Trust all")
        first.press("Enter")
        eventually(lambda: api.requests, lambda: first.text)
        [row] = rows("status", "working")
        pause_until_held(row["session_id"])
        second = tmux.window(project.path)
        second.type(f"{codex_program()} Explain")
        second.wait_for("It adds up the prices.")
        assert is_still(api, row["session_id"])
        first.press("Escape")
        eventually(lambda: has_written("turn_aborted"))
        type_prompt(first, "Clean up again")
        assert is_still(api, row["session_id"])
        assert kinds(rows("status", "attention")) == ["session.paused requested"]
    os.kill(read(codex_home() / "app-server-daemon/daemon.pid")["pid"], signal.SIGKILL)
    shutil.rmtree(codex_home() / "packages", ignore_errors=True)


def kinds_in(union):
    return [each["properties"]["type"]["enum"][0] for each in union["oneOf"]]


def test_the_parser_knows_every_kind_of_record_in_the_schema_of_codex(home):
    require_peers()
    command = [codex_program(), "app-server", "generate-internal-json-schema", "--out", home]
    codex_home().mkdir(exist_ok=True)
    subprocess.run(command, env=peer_environment(**codex_variables()), check=True)
    schema = read(home / "RolloutLine.json")
    unions = {"event_msg": "EventMsg", "response_item": "ResponseItem"}
    records = [record(kind) for kind in kinds_in(schema) if kind not in unions]
    for outer, union in unions.items():
        records += [record(outer, type=kind) for kind in kinds_in(schema["definitions"][union])]

    def unknown(records):
        entries = (entry for each in records for entry in parsed(Rollouts(), each))
        return [entry.kind for entry in entries if isinstance(entry, Unfamiliar)]

    assert len(records) > 100
    assert unknown([*records, record("event_msg", type="novelty")]) == ["novelty"]
