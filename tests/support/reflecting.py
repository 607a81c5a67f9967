"""Sessions with a mistake in them, and stand-ins for the analyser."""

import json
import os
import uuid
from pathlib import Path

from omcd.reflect.ingest.pieces import SAID, id_of
from tests.support.commands import omcd
from tests.support.records import conversation, failure
from tests.support.world import write, write_settings

INSTRUCTIONS = "# Api\n\nRun scripts/run-tests.sh first.\n"
FIXED = INSTRUCTIONS.replace("run-tests", "run_tests")


def sessions_with(project, number, make_records, minutes=10):
    sessions = [str(uuid.uuid4()) for _ in range(number)]
    for session in sessions:
        project.transcript(conversation(*make_records()), minutes, session)
    return sessions


def mistake():
    error = "Exit code 127\nbash: scripts/run-tests.sh: No such file or directory"
    return failure(error, command="scripts/run-tests.sh")


def mistake_in(project, number, minutes=10):
    return sessions_with(project, number, mistake, minutes)


def reflect(project, *arguments):
    return omcd("reflect", *arguments, "--project", project)


def night(project, *arguments):
    """Run reflect, and return its closing event."""
    return reflect(project, "run", "--json", *arguments).records[-1]


def findings(project):
    return reflect(project, "list", "--all", "--json").records


def store(project):
    return project.path / ".git" / "omcd" / "reflect"


def open_finding(project, files=None):
    """Make an open finding with a patch, and return its id."""
    project.commit({"scripts/run_tests.sh": ""} | (files or {"CLAUDE.md": INSTRUCTIONS}))
    mistake_in(project, 3)
    night(project)
    [finding] = findings(project)
    return finding["id"]


def answer(*found, cost=0.01):
    """A shell command that answers as `claude -p` does."""
    result = {"is_error": False, "total_cost_usd": cost, "structured_output": {"findings": found}}
    return f"cat <<'END'\n{json.dumps(result)}\nEND"


def fake_claude(script, settings=""):
    """Switch the analyser on, with a script that appends its input to ~/requests."""
    path = write(
        Path(os.environ["HOME"], "claude"), f'#!/bin/sh\ncat >> "$HOME/requests"\n{script}\n'
    )
    path.chmod(0o755)
    write_settings(f'[reflect]\nanalyser = "claude"\nclaude_path = "{path}"\n{settings}')


def lesson(*sentences, title="Uses tabs", **more):
    """A model's finding, with the ids that `reflect said` gives these sentences."""
    return {"title": title, "ids": [id_of(SAID, each) for each in sentences]} | more


def teach(project, *lessons):
    path = write(Path(os.environ["HOME"], "answer.json"), {"findings": lessons})
    return reflect(project, "add", path, "--json")
