"""Active state files that are named after no mode."""

from collections.abc import Iterator

from omcd.base.wording import shell
from omcd.model.events import ModeInvalid
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import ProjectCase
from omcd.rules.rule import Rule


def _judge(case: ProjectCase) -> Iterator[Verdict]:
    for file in case.project.invalid_modes:
        yield Verdict(
            reason=ModeInvalid.UNKNOWN_MODE,
            subject=Subject.file(file.path),
            message=f"{case.relative(file.path)} is active, but no mode has that name",
            path=file.path,
            fields={"mode": file.path.rpartition("/")[2].removesuffix("-state.json")},
            since=file.modified_at,
            command=shell("mv", "-i", file.path, f"{file.path}.off"),
        )


RULE = Rule("invalid_modes", (ModeInvalid,), _judge)
