"""Credentials in state files. They are never rewritten: ralph feeds its prompt back."""

from collections.abc import Iterator

from omcd.base.wording import shell
from omcd.model.events import StateSecret
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import ProjectCase
from omcd.rules.rule import Rule


def _judge(case: ProjectCase) -> Iterator[Verdict]:
    for file, key, kind in case.project.secrets:
        yield Verdict(
            reason=StateSecret.CREDENTIAL,
            subject=Subject.record(file.path, key),
            message=f"{case.relative(file.path)} holds a credential ({kind}) in `{key}`; revoke it",
            path=file.path,
            fields={"key": key, "kind": kind},
            since=file.modified_at,
            command=shell("less", file.path),
        )


RULE = Rule("secrets", (StateSecret,), _judge)
