"""Mode locks that nothing will ever release."""

from collections.abc import Iterator

from omcd.base.wording import span
from omcd.model.events import LockRemoved
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict, Quarantine, Urgency, Verdict
from omcd.rules.case import ProjectCase
from omcd.rules.rule import Conclusion, Rule, not_yet


def _judge(case: ProjectCase) -> Iterator[Conclusion]:
    for lock in case.project.broken_locks:
        subject = Subject.file(lock.path)
        if case.project.tracked is None or lock.path in case.project.tracked:
            yield NoVerdict(subject, "git may track it, so it stays")
            continue
        if not case.is_over(lock.modified_at, case.settings.broken_lock_age):
            yield not_yet(subject, case.now - lock.modified_at, case.settings.broken_lock_age)
            continue
        mode = lock.path.rpartition("/")[2].partition("-state.json")[0]
        yield Verdict(
            reason=LockRemoved.MALFORMED,
            subject=subject,
            message=f"a broken lock has blocked {mode} for {span(case.now - lock.modified_at)}",
            path=lock.path,
            fields={"mode": mode},
            urgency=Urgency.LOGGED,
            target=mode,
            since=lock.modified_at,
            change=Quarantine((lock,)),
            rests_on_silence=True,
        )


RULE = Rule("broken_locks", (LockRemoved,), _judge, heeds_undo=True)
