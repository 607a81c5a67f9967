"""Mode state in Claude Code's own folder."""

from collections.abc import Iterator

from omcd.base.wording import shell
from omcd.model.events import StateMisplaced
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import MachineCase
from omcd.rules.rule import Rule


def _judge(case: MachineCase) -> Iterator[Verdict]:
    for file in case.machine.misplaced_modes:
        yield Verdict(
            reason=StateMisplaced.CLAUDE_FOLDER,
            subject=Subject.file(file.path),
            message=f"{file.path} is mode state, which belongs in a worktree's .omc/state",
            path=file.path,
            since=file.modified_at,
            command=shell("mv", "-i", file.path, f"{file.path}.off"),
        )


RULE = Rule("misplaced_modes", (StateMisplaced,), _judge)
