"""What a thread keeps of its last checks and commit. `last_steps.py` folds it."""

from collections.abc import Mapping
from datetime import datetime

from omcd.transcripts.checks import CheckKind, CheckResult, Purpose
from omcd.transcripts.parts import OpenCall, Part


class LastCheck(Part, frozen=True):
    call: OpenCall
    kind: CheckKind
    result: CheckResult
    purpose: Purpose
    task_id: str | None = None  # If it went to the background.


class LastCommit(Part, frozen=True):
    """The last try at a commit or a push."""

    at: datetime
    was_refused: bool


class Results(Part, frozen=True):
    checks: tuple[LastCheck, ...] = ()  # The last since the last prompt, and then the last tests.
    commit: LastCommit | None = None
    purposes: Mapping[str, Purpose] = {}  # Of the open shell calls.
