import json
import os
import uuid
from pathlib import Path

import pytest

from omcd.codex.source import RolloutConversations
from tests.support.records import parsed
from tests.support.reflecting import findings, night
from tests.support.world import Project, jsonl, stamp, write


def line(kind, **payload):
    return {"timestamp": stamp(9), "type": kind, "payload": payload}


def rollout(project, source="cli"):
    """A session in which a command is refused, and a changelog entry is asked for."""
    session = str(uuid.uuid4())

    def run(command, output):
        key = uuid.uuid4().hex
        yield line(
            "response_item",
            type="function_call",
            name="exec_command",
            call_id=key,
            arguments=json.dumps({"cmd": command}),
        )
        yield line(
            "response_item",
            type="function_call_output",
            call_id=key,
            output=f"Wall time: 1\nOutput:\n{output}",
        )

    lines = [
        line("session_meta", id=session, cwd=str(project.path), source=source),
        line("session_meta", id="its parent", cwd="/elsewhere"),
        line(
            "response_item",
            type="message",
            role="user",
            content=[{"text": "<context>add tests</context>"}],
        ),
        line("event_msg", type="user_message", message=f"Fix {session}"),
        *run("tool --old", "unknown flag: --old"),
        *run("tool --new", "ok"),
        line(
            "event_msg",
            type="user_message",
            message=f"add tests\n## My request for Codex:\nupdate the changelog {session}",
        ),
        line("response_item", type="message", role="assistant", content=[{"text": session}]),
    ]
    write(
        Path(os.environ["CODEX_HOME"], "sessions/2026/03/01", f"rollout-{session}.jsonl"),
        jsonl(lines),
    )


def test_rollouts_are_found_unaided_and_their_rules_go_to_agents_md(project, home):
    project.commit({"CLAUDE.md": "# Api\n"})
    for _ in range(3):
        rollout(project)
    rollout(project, {"subagent": "review"})
    rollout(Project(home / "web"))
    counts = night(project)
    assert (counts["sessions_read"], counts["sessions_skipped"]) == (3, {"noise": 1})
    assert [(f["pattern"], f["patch"]["file"]) for f in findings(project)] == [
        ("refused:flag tool --old", "AGENTS.md"),
        ("request:changelog", "AGENTS.md"),
    ]


@pytest.mark.parametrize(
    ("output", "error"),
    [
        ("Process exited with code 2\nOutput:\nboom", "Exit code 2\nboom"),
        ("Process exited with code 0\nOutput:\nExit code: 1", None),
        (json.dumps({"output": "boom", "metadata": {"exit_code": 1}}), "Exit code 1\nboom"),
        ("Plan updated", None),
    ],
)
def test_a_call_fails_only_by_its_own_exit_code(output, error):
    [entry] = parsed(
        RolloutConversations(), line("response_item", type="function_call_output", output=output)
    )
    assert entry.error == error


@pytest.mark.parametrize(
    "output",
    ["aborted by user after 51.2s", "exec command rejected by user", "patch rejected by user"],
)
def test_a_call_that_a_person_refused_is_neither_a_success_nor_a_failure(output):
    [entry] = parsed(
        RolloutConversations(), line("response_item", type="function_call_output", output=output)
    )
    assert (entry.declined, entry.error) == (True, None)


def test_a_local_shell_call_is_a_call():
    action = {"type": "exec", "command": ["bash", "-lc", "make test"]}
    _, call = parsed(
        RolloutConversations(), line("response_item", type="local_shell_call", action=action)
    )
    assert call.target == "make test"


def test_a_repository_that_only_codex_works_in_gets_its_night(project, home, start_daemon):
    rollout(project)
    Project(home / "idle")
    daemon = start_daemon(reflect_enabled=True, reflect_at="00:00")
    assert daemon.wait_for("reflect.finished")["project"] == str(project.path)
