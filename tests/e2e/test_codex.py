"""The daemon beside the real Codex."""

import os
import shutil
import signal
import time

import pytest

from tests.e2e.codex import (
    TOKENS_A_REPLY,
    codex_program,
    codex_variables,
    scripted_codex,
    shell,
    worker,
)
from tests.e2e.tmux import Tmux
from tests.support.codex import codex_home
from tests.support.commands import eventually, kinds, omcd
from tests.support.world import read, write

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


def test_the_shared_server_shows_an_approval_and_takes_its_threads_with_it(project, start_daemon):
    asks = shell(
        "touch began; sleep 99", sandbox_permissions="require_escalated", justification="?"
    )
    with scripted_codex(project, asks) as api:
        daemon = start_daemon(sweep_interval="300ms", waiting_threshold="1s")
        pane = Tmux(api, **codex_variables()).window(project.path)
        pane.type(f"{codex_program()} 'Clean up'")
        pane.wait_for("Yes, proceed")
        waits = daemon.wait_for("session.waiting", reason="permission")
        assert waits["command"] == f"codex resume {waits['session_id']}"
        eventually(lambda: pane.press("y") or (project.path / "began").exists(), lambda: pane.text)
        daemon.wait_for("incident.cleared")
        assert troubles(daemon) == ["session.waiting permission"]
        os.kill(read(codex_home() / "app-server-daemon/daemon.pid")["pid"], signal.SIGKILL)
        assert daemon.wait_for("session.crashed")["session_id"] == waits["session_id"]
    shutil.rmtree(codex_home() / "packages", ignore_errors=True)  # The server's copy, of 400 MB.
