"""Evidence of life that has gone missing. Its sessions are `unknown` meanwhile."""

from collections.abc import Iterator

from omcd.base.wording import span
from omcd.model.events import EvidenceLost
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import BaseCase
from omcd.rules.rule import Rule


def _judge(case: BaseCase) -> Iterator[Verdict]:
    lasts = case.settings.lost_evidence_limit
    for path, reason, story, lost_at in case.obstacles:
        if isinstance(reason, EvidenceLost) and not case.is_over(lost_at or case.now, lasts):
            yield Verdict(
                reason=reason,
                subject=Subject.file(path),
                message=(
                    f"{path} {story}, so omcd cannot judge what depends on it;"
                    f" that is left alone until it is back, or for {span(lasts)}"
                ),
                path=path,
                command="omcd doctor",
            )


RULE = Rule("lost_evidence", (EvidenceLost,), _judge)
