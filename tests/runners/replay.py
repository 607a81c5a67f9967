"""Puts commands and their output through the fold, as if an agent had run them."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from omcd.claude.naming import TARGET_FINDERS
from omcd.rules.outcome import outcome_of
from omcd.transcripts.entries import Call, Reply, Result, ToolKind
from omcd.transcripts.fold import fold
from omcd.transcripts.last_steps import LastSteps
from omcd.transcripts.thread import Thread
from tests.support.facts import conversation

START = datetime(2026, 1, 1, tzinfo=UTC)


def replayed(command, exit_code, output, reply="Done."):
    """The outcome of a run that has one command, and then one reply."""
    moments = ((START + timedelta(seconds=number), number) for number in count())
    error = f"Exit code {exit_code}\n{output}" if exit_code else None
    arguments, shell = json.dumps({"command": command}).encode(), ToolKind.SHELL
    entries = [
        Call(*next(moments), "c", "Bash", arguments, shell, TARGET_FINDERS[shell]),
        Result(*next(moments), None, "c", json.dumps(output).encode(), error, has_exit_code=True),
        Reply(*next(moments), None, text=reply),
    ]
    thread, last_steps = Thread(), LastSteps()
    for entry in entries:
        thread = fold(last_steps.note(thread, entry), entry)
    return outcome_of(conversation(main=last_steps.settled(thread)).session, has_mode=False)
