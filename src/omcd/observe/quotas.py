"""Which of the figures that sessions give for a plan's window is the present one."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from omcd.model.facts import WEEK, Quota
from omcd.transcripts.fold import UNDATED
from omcd.transcripts.session import Session

# One window's reset may be given a little differently from one answer to the next.
_SAME_RESET = timedelta(minutes=10)


def dated(quota: Quota, session: Session) -> Quota:
    """Add when its session last had a reply, which is when the figure was true."""
    last = max(filter(None, (thread.replied_at for thread in session.threads)), default=None)
    return quota._replace(replied_at=last and min(last, quota.seen_at))


def _freshness(quota: Quota) -> tuple[datetime, ...] | tuple[datetime, datetime, float]:
    if quota.replied_at:
        return quota.replied_at, quota.seen_at
    return UNDATED, quota.resets_at, quota.used_percent


def current(figures: Iterable[Quota], now: datetime) -> tuple[Quota, ...]:
    """For each window, the figure of the session that had a reply last. Idle ones repeat theirs.

    It can fall: a plan is reset early, or another login takes over the folder.
    """
    best: dict[tuple[str, str], Quota] = {}
    for quota in figures:
        if now < quota.resets_at <= now + 2 * WEEK:
            known = best.setdefault((quota.account, quota.window), quota)
            is_same_reset = abs(quota.resets_at - known.resets_at) <= _SAME_RESET
            figure = quota._replace(resets_at=known.resets_at) if is_same_reset else quota
            best[quota.account, quota.window] = max(known, figure, key=_freshness)
    return tuple(best[key] for key in sorted(best))
