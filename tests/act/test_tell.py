"""Lines for an inbox that this test's own process listens on."""

import json
import socket
import tempfile
from contextlib import suppress

import pytest
from freezegun import freeze_time

from tests.support.commands import audit_log, kinds, omcd, sweep
from tests.support.crashes import crashes
from tests.support.records import overload, prompt
from tests.support.world import A, ago, claude_home, write


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("OMCD_TELL_TIME_LIMIT", "0.1s")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/inbox")
        server.listen()
        server.setblocking(False)
        yield server


def halted(project, path, **fields):
    project.register(status="idle", messagingSocketPath=path, **fields)
    project.transcript([prompt("Go", permissionMode="default"), overload()], 5)


def received(inbox):
    lines = []
    with suppress(BlockingIOError):
        while True:
            with inbox.accept()[0] as connection, connection.makefile() as file:
                lines += [json.loads(line)["message"]["content"] for line in file]
    return lines


def test_a_line_that_is_not_taken_is_not_called_told_and_its_words_are_not_logged(project, inbox):
    halted(project, inbox.getsockname())
    outcome = omcd("tell", A, 'say "walrus"\nnow')
    assert (outcome.code, "not been seen to take it" in outcome.err) == (1, True)
    assert received(inbox) == ['say "walrus"\nnow']
    assert "walrus" not in str(audit_log())
    assert "cannot be taken back" in omcd("undo", audit_log()[0]["action_id"]).refusal


def test_a_line_past_the_limit_is_refused_and_not_sent(project, inbox):
    halted(project, inbox.getsockname())
    assert "4,000 bytes" in omcd("tell", A, "é" * 2000).refusal
    assert received(inbox) == []


@pytest.mark.parametrize("fault", ["missing", "stale", "another's"])
def test_an_inbox_that_is_not_its_own_gets_nothing(project, inbox, child, fault):
    path = inbox.getsockname() + "x" * (fault != "another's")
    if fault == "stale":
        with socket.socket(socket.AF_UNIX) as closed:
            closed.bind(path)
    halted(project, path, pid=child.pid)
    outcome = omcd("tell", A, "Go on")
    assert (outcome.code, "nothing was sent" in outcome.err, path in outcome.err) == (1, True, True)
    assert received(inbox) == []


def test_an_inbox_whose_queue_is_full_is_not_waited_for(project, inbox):
    inbox.listen(0)
    with suppress(BlockingIOError, ConnectionRefusedError):
        while True:
            with socket.socket(socket.AF_UNIX) as earlier:
                earlier.setblocking(False)
                earlier.connect(inbox.getsockname())
    halted(project, inbox.getsockname())
    outcome = omcd("tell", A, "Go on")
    assert (outcome.code, "cannot be reached" in outcome.err, received(inbox)) == (1, True, [])


@pytest.mark.parametrize("value", ["refuse", "hold", 7])
def test_the_inbound_setting_is_obeyed(project, inbox, monkeypatch, value):
    monkeypatch.setenv("OMCD_TELL_ON", "api_error")
    write(claude_home() / "settings.json", {"crossSessionInbound": value})
    halted(project, inbox.getsockname())
    assert "crossSessionInbound" in omcd("tell", A, "Go on").refusal
    assert kinds(sweep()) == ["session.halted api_error", "tell.failed not_allowed"]
    assert received(inbox) == []


def test_nothing_is_sent_unless_asked_for_or_in_a_dry_run(project, inbox, monkeypatch):
    halted(project, inbox.getsockname())
    sweep()
    monkeypatch.setenv("OMCD_TELL_ON", "api_error")
    sweep("--dry-run")
    assert received(inbox) == []
    sweep()
    assert len(received(inbox)) == 1


def test_sigkill_at_any_step_never_sends_a_line_twice(project, inbox, home, monkeypatch):
    monkeypatch.setenv("OMCD_TELL_ON", "api_error")
    halted(project, inbox.getsockname())
    counts = set()
    for _ in crashes(home, "sweep"):
        sweep()
        with freeze_time(ago(-10)):
            sweep()
        counts.add(len(received(inbox)))
        assert kinds(audit_log()).count("session.told api_error") == 1
    assert max(counts) == 1
