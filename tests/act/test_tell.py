"""Lines for an inbox that this test's own process listens on."""

import json
import os
import socket
import tempfile
from contextlib import suppress

import pytest
from freezegun import freeze_time

from omcd.base.errors import Failure
from omcd.claude import policy
from omcd.claude.inbox import send
from omcd.host.processes import probe_registered
from omcd.model.facts import Process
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


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_a_project_can_refuse_lines_that_the_user_accepts(project, inbox, name):
    halted(project, inbox.getsockname())
    write(claude_home() / "settings.json", {"crossSessionInbound": "accept"})
    path = write(project.path / ".claude" / name, {"crossSessionInbound": "refuse"})
    assert (str(path) in omcd("tell", A, "Go on").refusal, received(inbox)) == (True, [])


def test_an_administrator_can_refuse_lines_that_the_user_accepts(project, inbox, home, monkeypatch):
    monkeypatch.setattr(policy, "MANAGED_FOLDER", str(home / "managed"))
    halted(project, inbox.getsockname())
    write(claude_home() / "settings.json", {"crossSessionInbound": "accept"})
    path = write(home / "managed" / "managed-settings.json", {"crossSessionInbound": "hold"})
    assert (str(path) in omcd("tell", A, "Go on").refusal, received(inbox)) == (True, [])


@pytest.mark.parametrize("is_absent", [True, False])
def test_without_a_readable_transcript_it_may_be_bypassing_permissions(project, inbox, is_absent):
    project.register(status="idle", messagingSocketPath=inbox.getsockname())
    if not is_absent:
        write(project.transcripts / f"{A}.jsonl", '{"type": "user"}\n'.encode("utf-16") * 2)
    assert ("bypassing" in omcd("tell", A, "Go on").refusal, received(inbox)) == (True, [])


@pytest.mark.parametrize("differs", ["pid", "identity"])
def test_an_inbox_must_belong_to_the_very_process_that_was_seen(inbox, differs):
    probe, identity = probe_registered(os.getpid(), None, None)
    seen = Process(os.getpid(), A, probe, identity=identity, inbox=inbox.getsockname())
    other = {"pid": os.getppid(), "identity": f"{identity}0"}[differs]
    with pytest.raises(Failure, match="belongs to another process"):
        send(seen._replace(**{differs: other}), "Go on")
    send(seen, "Hello")
    assert received(inbox) == ["Hello"]
