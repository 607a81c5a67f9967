"""Reports files that cannot be read or have gone missing, for a project, session or machine."""

from collections.abc import Iterator

from omcd.base.wording import span
from omcd.model.events import EvidenceLost, StateUnreadable
from omcd.model.facts import ReadError
from omcd.model.subjects import Subject
from omcd.model.verdicts import Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion, Context, Rule


def is_settled(ctx: Context, read_error: ReadError) -> bool:
    """Whether to report a bad file yet. OMC writes in place, so a fresh one may be half-written."""
    written, delay = read_error.modified_at, ctx.settings.unreadable_delay
    if not read_error.may_be_mid_write or written is None or written - ctx.now > delay:
        return True
    return ctx.is_over(written, delay)


def _unreadable(ctx: Context) -> Iterator[Conclusion]:
    for read_error in ctx.read_errors:
        subject = Subject.file(read_error.path)
        if not isinstance(read_error.reason, StateUnreadable):
            continue
        if not is_settled(ctx, read_error):
            yield Skipped(subject, "a hook may still be writing it", is_undecided=True)
            continue
        yield Verdict(
            reason=read_error.reason,
            subject=subject,
            message=f"{ctx.relative(read_error.path)} {read_error.detail}; left as it is",
            path=read_error.path,
            urgency=Urgency.LOGGED,
            # A folder's mtime says nothing about when access to it was denied.
            since=None if read_error.reason is StateUnreadable.DENIED else read_error.modified_at,
        )


def _lost_evidence(ctx: Context) -> Iterator[Verdict]:
    """Report transcripts and folders that have gone. Their sessions are `unknown` meanwhile."""
    lasts = ctx.settings.lost_evidence_limit
    for path, reason, story, lost_at in ctx.read_errors:
        if isinstance(reason, EvidenceLost) and not ctx.is_over(lost_at or ctx.now, lasts):
            yield Verdict(
                reason=reason,
                subject=Subject.file(path),
                message=(
                    f"{path} {story}, so omcd cannot judge what depends on it;"
                    f" that is left alone until it is back, or for {span(lasts)}"
                ),
                path=path,
                advice="put it back, or make it reachable again",
                command="omcd doctor",
            )


RULES = [
    Rule("unreadable", (StateUnreadable,), _unreadable),
    Rule("lost_evidence", (EvidenceLost,), _lost_evidence),
]
