"""The hook as Codex runs it. This process stands in for Codex: it holds locks and starts hooks."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.codex import KID, ROOT, bill, codex_home, held, rollout, runs, turn
from tests.support.commands import PATIENCE_SECONDS, eventually, kinds, omcd, sweep
from tests.support.world import A, data_folder, read, stamp, write, write_settings

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="elsewhere a holder is found by name"
)
OWN_HOOKS = (
    '{\n  "hooks": {"PreModelRequest": [{"hooks": [{"type": "command", "command": "a"}]}]}\n}\n'
)


def hooks_file():
    return codex_home() / "hooks.json"


@pytest.fixture
def running(project, home, monkeypatch):
    """Two sessions in one process, as in the shared server."""
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "it's $(a) state"))
    for thread in (ROOT, KID):
        rollout(project, turn(), thread=thread, source="cli")
    assert omcd("hook", "install", "--codex").code == 0
    with held(), held(KID):
        yield


@contextmanager
def hook(session=ROOT, **variables):
    command = read(hooks_file())["hooks"]["PreModelRequest"][-1]["hooks"][0]["command"]
    variables |= {"PATH": os.defpath, "HOME": os.environ["HOME"]}
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(["sh", "-c", command], env=variables, **pipes) as process:
        with process.stdin:
            process.stdin.write(json.dumps({"session_id": session, "thread_id": "x"}).encode())
        try:
            yield process
        finally:
            process.kill()


def lets_through(process):
    return (process.wait(PATIENCE_SECONDS), process.stdout.read()) == (0, b"")


def attention():
    return [each for each in omcd("status", "--json").records if each["section"] == "attention"]


def wait_until_held():
    eventually(lambda: [each["held"] for each in attention()] == [True])


def test_installing_keeps_the_users_hooks_and_touches_nothing_else():
    write(hooks_file(), OWN_HOOKS)
    assert "trust" in omcd("hook", "install", "--codex").out
    assert len(read(hooks_file())["hooks"]["PreModelRequest"]) == 2
    assert "already" in omcd("hook", "install", "--codex").out
    assert list(codex_home().iterdir()) == [hooks_file()]
    omcd("hook", "uninstall", "--codex")
    assert hooks_file().read_text() == OWN_HOOKS


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_file_that_does_not_parse_is_refused(command):
    write(hooks_file(), '{"hooks": ')
    assert "left as it is" in omcd("hook", command, "--codex").refusal
    assert hooks_file().read_text() == '{"hooks": '


def test_without_the_hook_a_pause_is_refused(project):
    rollout(project, turn())
    with held():
        assert "omcd hook install --codex" in omcd("pause", ROOT).refusal


def test_a_pause_holds_its_session_and_no_other_of_the_process(running):
    assert "before its next request" in omcd("pause", ROOT).out
    with hook(KID) as other:
        assert lets_through(other)
    assert [each["held"] for each in attention()] == [False]
    with hook(CLAUDE_PID="1", CLAUDE_CODE_SESSION_ID=A) as own:
        wait_until_held()
        assert own.poll() is None
        omcd("unpause", ROOT)
        assert lets_through(own)


def test_a_missing_script_lets_requests_through(running):
    omcd("pause", ROOT)
    (data_folder() / "brake/brake.sh").unlink()
    with hook() as own:
        assert lets_through(own)


def test_only_uninstalling_from_codex_lifts_its_pauses(running):
    omcd("hook", "install")
    omcd("pause", ROOT)
    with hook() as own:
        omcd("hook", "uninstall")
        wait_until_held()
        omcd("hook", "uninstall", "--codex")
        assert lets_through(own)


@pytest.mark.parametrize(
    ("later", "trouble"),
    [
        ([bill(1), *runs("make")], "session.paused requested"),  # That request was under way.
        ([bill(1), *runs("make"), bill(1)], "brake.failed not_holding"),
    ],
)
def test_the_brake_has_failed_once_a_later_request_is_answered(project, running, later, trouble):
    omcd("pause", ROOT)
    before = [each | {"timestamp": stamp(1)} for each in turn()]
    rollout(project, [*before, *(each | {"timestamp": stamp(-0.1)} for each in later)])
    assert kinds(attention()) == [trouble]
    assert ("trust it under /hooks" in str(attention())) == ("brake.failed" in trouble)


def test_pause_on_holds_a_runaway_though_no_daemon_runs(project, running):
    write_settings('pause_on = ["repeating"]\nunattended_pause_limit = "1s"')
    rollout(project, [*turn(), *(each for _ in range(40) for each in runs("pytest", 1, "no"))])
    assert "session.paused repeating" in kinds(sweep())
    assert "omcd stop" not in str(attention())  # `stop` refuses a Codex session.
    with hook() as own, pytest.raises(subprocess.TimeoutExpired):
        own.wait(3)
