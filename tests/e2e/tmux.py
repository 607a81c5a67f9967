"""Interactive Claude Code in a real tmux, whose server has a socket of its own."""

import os
import shlex
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from tests.e2e.programs import MODULES, claude_environment, claude_program
from tests.support.commands import OMCD, eventually
from tests.support.world import claude_home, read, write


def _finish_onboarding(folder):
    """What a person who has used Claude Code in this folder before has already answered."""
    path = claude_home() / ".claude.json"
    answers = read(path) if path.exists() else {"projects": {}}
    answers["projects"][str(folder)] = {"hasTrustDialogAccepted": True}
    approval = {"approved": ["dummy"], "rejected": []}
    write(path, answers | {"hasCompletedOnboarding": True, "customApiKeyResponses": approval})


class Tmux:
    """It ends with the test's pid namespace. `claude` and `omcd` are on its shells' PATH."""

    def __init__(self, api, *projects, **variables):
        folder = Path(os.environ["XDG_RUNTIME_DIR"])
        programs = Path(tempfile.mkdtemp(dir=folder))
        (programs / "claude").symlink_to(claude_program())
        write(programs / "omcd", f'#!/bin/sh\nexec {shlex.join(OMCD)} "$@"\n').chmod(0o755)
        own = {k: v for k, v in os.environ.items() if k.startswith(("XDG_", "OMCD_"))}
        path = f"{programs}:{os.environ['PATH']}"
        # A socket's path must be short.
        self._sockets = tempfile.TemporaryDirectory(dir="/tmp")
        more = {"PATH": path, "TMUX_TMPDIR": self._sockets.name, "TERM": "xterm", "LANG": "C.UTF-8"}
        self.environment = own | claude_environment(api) | more | variables
        for project in projects:
            _finish_onboarding(project.path)
        shell = ("bash", "--noprofile", "--norc")
        self("-f", "/dev/null", "new-session", "-d", "-s", "night", "-x", "150", "-y", "50", *shell)
        self("set-option", "-g", "default-command", " ".join(shell))

    def __call__(self, *arguments):
        command = ["tmux", *map(os.fspath, arguments)]
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    def window(self, folder):
        return Pane(self, self("new-window", "-d", "-P", "-F", "#{pane_id}", "-c", folder))

    def claude(self, project, *options, omc=False, tools="Bash,Agent,Skill", variables=()):
        pane = self.window(project.path)
        pane.session = str(uuid.uuid4())
        words = [
            "env",
            *variables,
            "claude",
            "--session-id",
            pane.session,
            "--permission-mode",
            "default",
            *options,
        ]
        words += ["--plugin-dir", str(MODULES / "omc5")] if omc else []
        pane.type(shlex.join([*words, "--allowedTools", tools]))
        pane.wait_until_ready()
        return pane


class Pane:
    session = None

    def __init__(self, tmux, pane_id):
        self._tmux = tmux
        self.id = pane_id

    @property
    def text(self):
        return self._tmux("capture-pane", "-p", "-J", "-t", self.id)

    @property
    def entry(self):
        """The registry's entry for the Claude Code that runs here, if there is one."""
        for path in claude_home().glob("sessions/*.json"):
            with suppress(ValueError, FileNotFoundError):
                entry = read(path)
                if entry.get("tmux", "").endswith(f".{self.id}") and psutil.pid_exists(
                    entry["pid"]
                ):
                    return entry
        return {}

    def wait_for(self, text):
        eventually(lambda: text in self.text, lambda: f"{text!r} on this screen:\n{self.text}")

    def wait_for_status(self, status):
        eventually(lambda: self.entry.get("status") == status, lambda: f"{status}:\n{self.text}")

    def wait_until_ready(self):
        self.wait_for_status("idle")
        self.wait_for("\u276f")

    def press(self, *keys):
        self._tmux("send-keys", "-t", self.id, *keys)

    def type(self, line):
        """Enter comes once the text shows, or Claude Code would take it for part of a paste."""
        before = self.text
        self.press("-l", line)
        eventually(lambda: self.text != before and line[-8:] in self.text, lambda: self.text)
        self.press("Enter")

    def approve(self):
        """A prompt takes no key for its first moments, so that none is answered by accident."""
        while self.entry.get("status") == "waiting":
            self.press("Enter")
            time.sleep(0.5)
