"""Running omcd as a user does: in this process, in another, or as a daemon."""

import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import psutil

from omcd.cli.main import run
from tests.support.catalogue import assert_in_catalogue
from tests.support.world import data_folder

OMCD = [sys.executable, "-P", "-m", "omcd"]
# Only a failing test waits this long.
PATIENCE_SECONDS = 60


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def records(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def refusal(self):
        """The one line of a command that exited 2."""
        assert (self.code, self.out, len(self.err.splitlines())) == (2, "", 1), self
        return self.err


def omcd(*arguments):
    """Run a command in this process, where freezegun reaches it."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = run([os.fspath(argument) for argument in arguments])
    out.seek(0)
    return Outcome(code, out.read(), err.getvalue())


def omcd_process(*arguments, prefix=(), **options):
    command = [*prefix, *OMCD, *map(os.fspath, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS, **options)
    return Outcome(
        done.returncode, *(t.decode(errors="replace") for t in (done.stdout, done.stderr))
    )


def _checked(events):
    for event in events:
        assert_in_catalogue(event)
    return events


def sweep(*arguments):
    return _checked(omcd("sweep", "--json", *arguments).records)


def kinds(events):
    return [" ".join(filter(None, [event["event"], event.get("reason")])) for event in events]


def _whole_lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def audit_log():
    path = data_folder() / "audit.jsonl"
    return _checked(_whole_lines(path)) if path.exists() else []


def eventually(look, what="the condition", patience=1):
    """Wait for another process to bring something about."""
    began = time.monotonic()
    deadline = began + PATIENCE_SECONDS * patience
    while not (found := look()):
        assert time.monotonic() < deadline, (
            f"gave up waiting for {what() if callable(what) else what}"
        )
        # Ever more slowly, or the looking would take the processor from what it waits for.
        time.sleep(min(0.02 + (time.monotonic() - began) / 5, 0.25))
    return found


class Daemon:
    """A real `omcd run`. Keyword arguments are settings."""

    def __init__(self, *arguments, prefix=(), program=OMCD, **settings):
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        variables = {f"OMCD_{name.upper()}": str(value) for name, value in settings.items()}
        command = [*prefix, *program, "run", "--json", *map(os.fspath, arguments)]
        self.process = subprocess.Popen(command, stdout=self._output, env=os.environ | variables)

    def events(self, name=None, **fields):
        wanted = fields | ({"event": name} if name else {})
        return _checked(
            [e for e in _whole_lines(Path(self._output.name)) if wanted.items() <= e.items()]
        )

    def wait_for(self, name, **fields):
        def look():
            assert self.process.poll() is None, f"the daemon ended: {self.events()}"
            return self.events(name, **fields)

        return eventually(look, lambda: f"{name} {fields} after {self.events()[-5:]}")[0]

    def _presence(self):
        return (data_folder() / "daemon.lock").read_bytes()

    def wait_until_ready(self):
        self.wait_for("daemon.started")
        eventually(lambda: b'"last_sweep": "' in self._presence(), "the first sweep")

    def wait_for_sweeps(self, number=2):
        for _ in range(number):
            before = self._presence()
            eventually(lambda before=before: self._presence() != before, "another sweep")

    def wait_for_children(self):
        eventually(lambda: not psutil.Process(self.process.pid).children(), "its children to end")

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
