"""The real OMC hooks and the real Claude Code, as installed under peers/.

They get a scratch home, a dummy key and no inherited variable but PATH. They start only where
loopback is the sole network, because both would otherwise look online.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import uuid
from functools import cache
from pathlib import Path

from tests.support import isolation
from tests.support.world import A, claude_home

MODULES = Path(__file__).with_name("peers") / "node_modules"


def require_peers():
    is_installed = shutil.which("node") and (MODULES / ".installed").exists()
    isolation.require(is_installed, "needs node, and the packages that tests/run installs with npm")


def claude_program():
    return next(MODULES.glob("@anthropic-ai/claude-code-*/claude"))


def peer_environment(**more):
    assert isolation.is_inside()
    assert [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]
    scratch = os.environ["XDG_RUNTIME_DIR"]
    kept = {
        name: os.environ[name] for name in ("PATH", "HOME", "CLAUDE_CONFIG_DIR", "XDG_RUNTIME_DIR")
    }
    return kept | {"TMPDIR": scratch, "CLAUDE_CODE_TMPDIR": scratch, "OMC_NOTIFY": "0"} | more


def _is_up(interface):
    return bool(subprocess.check_output(["ip", "link", "show", "up", "dev", interface]))


@cache
def _socket_folder():
    """Given a long path, Claude Code would put its inbox in a folder that all of them share."""
    return tempfile.TemporaryDirectory(dir="/tmp")


def claude_environment(api):
    return peer_environment(
        XDG_RUNTIME_DIR=_socket_folder().name,
        SHELL="/bin/bash",
        ANTHROPIC_API_KEY="dummy",
        ANTHROPIC_BASE_URL=api.url,
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        CLAUDE_CODE_MAX_RETRIES="0",
    )


class Hooks:
    """Plays Claude Code's part for one session, by firing the hooks that a package wires."""

    def __init__(self, package, project, session=A, **variables):
        self._package = MODULES / package
        self._project = project
        self._session = session
        self._wiring = json.loads((self._package / "hooks" / "hooks.json").read_bytes())["hooks"]
        self._environment = peer_environment(CLAUDE_PLUGIN_ROOT=str(self._package), **variables)

    def fire(self, event, match="", only="", **fields):
        payload = {
            "session_id": self._session,
            "transcript_path": str(self._project.transcripts / f"{self._session}.jsonl"),
            "cwd": str(self._project.path),
            "permission_mode": "default",
            "hook_event_name": event,
        }
        return [
            self._run(hook["command"], payload | fields)
            for group in self._wiring[event]
            if group.get("matcher", "*") in ("", "*") or re.fullmatch(group["matcher"], match)
            for hook in group["hooks"]
            if only in hook["command"]
        ]

    def _run(self, command, payload):
        words = [
            w.replace("${CLAUDE_PLUGIN_ROOT}", str(self._package)) for w in shlex.split(command)
        ]
        return subprocess.run(
            words,
            input=json.dumps(payload),
            capture_output=True,
            text=True,
            cwd=self._project.path,
            env=self._environment,
            check=True,
        ).stdout

    def start_mode(self, name):
        self.fire("UserPromptSubmit", prompt=f"use {name} to fix the failing tests")
        skill = {"skill": f"oh-my-claudecode:{name}"}
        self.fire("PreToolUse", "Skill", tool_name="Skill", tool_input=skill)

    def subagent(self, event, agent_id):
        agent = {"agent_id": agent_id, "agent_type": "oh-my-claudecode:executor"}
        self.fire(f"Subagent{event}", only="subagent-tracker", **agent)

    def stop_is_blocked(self):
        answers = self.fire("Stop", only="persistent-mode", stop_hook_active=False)
        return any(json.loads(answer).get("decision") == "block" for answer in answers)


def tool(name, /, **arguments):
    return {"tools": [{"name": name, "input": arguments}]}


PROMPT, SUBTASK = "use ralph to fix the failing tests", "Subtask: build it"
LONG_CALL = tool("Bash", command="tail -f /dev/null", timeout=600_000)
DELEGATE = tool(
    "Agent",
    description="Build it",
    prompt=SUBTASK,
    subagent_type="general-purpose",
    run_in_background=False,
)


def ralph_script(parent_steps, agent_steps=(), **more):
    # Once the skill is loaded, its own text is the newest user message.
    start = [tool("Skill", skill="oh-my-claudecode:ralph")]
    return more | {
        SUBTASK: agent_steps,
        "Base directory for this skill": parent_steps,
        PROMPT: start,
    }


class ClaudeCode:
    """One `claude -p` with the OMC plugin. It ends with the test's pid namespace at the latest."""

    def __init__(self, project, api, *options, package="omc5", interactive=False):
        self.session = str(uuid.uuid4())
        command = [claude_program(), "-p", "--plugin-dir", MODULES / package, *options]
        command += ["--session-id", self.session, "--allowedTools", "Bash,Agent,Skill"]
        if interactive:
            command += [
                "--input-format",
                "stream-json",
                "--output-format",
                "stream-json",
                "--verbose",
            ]
        self.process = subprocess.Popen(
            command,
            cwd=project.path,
            env=claude_environment(api),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if interactive else subprocess.DEVNULL,
            text=True,
        )
        if not interactive:
            self.process.stdin.write(PROMPT)
            self.process.stdin.close()

    def say(self, text):
        """Take one turn of an interactive session."""
        turn = {"type": "user", "message": {"role": "user", "content": text}}
        print(json.dumps(turn), file=self.process.stdin, flush=True)
        assert any(json.loads(line)["type"] == "result" for line in self.process.stdout)

    def is_in_a_long_call(self):
        transcripts = claude_home().glob(f"projects/*/{self.session}/subagents/*.jsonl")
        return any("tail -f /dev/null" in path.read_text() for path in transcripts)


def bash(command, **more):
    return tool("Bash", command=command, **more)


def headless(project, api, text, tools="Bash"):
    """One whole `claude -p`, without OMC. Return its session."""
    session = str(uuid.uuid4())
    command = [claude_program(), "-p", text, "--session-id", session, "--allowedTools", tools]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    subprocess.run(
        [*command, "--permission-mode", "default"],
        cwd=project.path,
        env=claude_environment(api),
        **quiet,
    )
    return session
