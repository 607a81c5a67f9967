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
    codex_program,
    codex_variables,
    scripted_codex,
    shell,
    worker,
)
from tests.e2e.programs import peer_environment, require_peers
from tests.e2e.tmux import Tmux
from tests.support.codex import codex_home, record
from tests.support.commands import eventually, kinds, omcd
from tests.support.records import parsed
from tests.support.world import ago, read, write

pytestmark = pytest.mark.isolated


def rows(command, section):
    return [each for each in omcd(command, "--json").records if each["section"] == section]


def troubles(daemon):
    return kinds(each for each in daemon.events() if each["level"] != "info")


def test_a_worker_that_finishes_is_quiet_and_one_that_is_killed_is_not(project, start_daemon):
    write(project.path / "test.sh", "touch began; until test -e go; do sleep 0.1; done; exit 1")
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


def kinds_in(union):
    return [each["properties"]["type"]["enum"][0] for each in union["oneOf"]]


def test_the_parser_knows_every_kind_of_record_in_the_schema_of_codex(home):
    require_peers()
    command = [codex_program(), "app-server", "generate-internal-json-schema", "--out", home]
    codex_home().mkdir(exist_ok=True)
    subprocess.run(command, env=peer_environment(**codex_variables()), check=True)
    schema = read(home / "RolloutRecord.json")
    unions = {"event_msg": "EventMsg", "response_item": "ResponseItem"}
    records = [record(kind) for kind in kinds_in(schema) if kind not in unions]
    for outer, union in unions.items():
        records += [record(outer, type=kind) for kind in kinds_in(schema["definitions"][union])]

    def unknown(records):
        entries = (entry for each in records for entry in parsed(Rollouts(), each))
        return [entry.kind for entry in entries if isinstance(entry, Unfamiliar)]

    assert len(records) > 100
    assert unknown([*records, record("event_msg", type="novelty")]) == ["novelty"]
