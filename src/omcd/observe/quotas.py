"""One figure for each window of each account's plan, from the figures that its sessions got."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from omcd.model.facts import WEEK, Quota, latest
from omcd.transcripts.parts import UNDATED
from omcd.transcripts.session import Session

# One window's reset may be given a little differently from one answer to the next.
_SAME_RESET = timedelta(minutes=10)
_FULL = 100


def current_quotas(
    remembered: Iterable[Quota],
    found: Iterable[tuple[Quota, Session]],
    now: datetime,
    grace: timedelta,
) -> tuple[Quota, ...]:
    dated = [(_dated(quota, session), session) for quota, session in found]
    best: dict[tuple[str, str], Quota] = {}
    for quota in (*remembered, *(quota for quota, _ in dated)):
        if now < quota.resets_at <= now + 2 * max(WEEK, quota.length):
            key = quota.account, quota.window
            best[key] = _joined(best.get(key, quota), quota)
    for quota, session in dated:
        known = best.get(key := (quota.account, quota.window))
        if known and known.used_up_at and quota.used_up_at and _is_same_window(known, quota):
            is_paid = known.is_paid or _was_served(session, known.used_up_at + grace)
            best[key] = known._replace(is_paid=is_paid)
    return tuple(best[key] for key in sorted(best))


def _dated(quota: Quota, session: Session) -> Quota:
    """Date a figure by its session's last reply, which is when the figure was true."""
    last = latest(*(thread.replied_at for thread in session.threads))
    replied_at = last and min(last, quota.seen_at)
    used_up_at = (replied_at or quota.seen_at) if quota.used_percent >= _FULL else None
    return quota._replace(replied_at=replied_at, used_up_at=used_up_at)


def _was_served(session: Session, after: datetime) -> bool:
    """Whether replies still come. Those that were under way when the quota ran out are free."""
    threads = session.threads
    is_served = any(thread.replied_at and thread.replied_at > after for thread in threads)
    return is_served and not any(t.halt and t.at > after for t in threads)


def _is_same_window(one: Quota, other: Quota) -> bool:
    return abs(one.resets_at - other.resets_at) <= _SAME_RESET


def _freshness(quota: Quota) -> tuple[datetime, ...] | tuple[datetime, datetime, float]:
    if quota.replied_at:
        return quota.replied_at, quota.seen_at
    return UNDATED, quota.resets_at, quota.used_percent


def _joined(known: Quota, other: Quota) -> Quota:
    """Of two figures, that of the session that had a reply last. Idle sessions repeat old ones.

    The figure can fall: a plan is reset early, or another login takes over the folder.
    """
    if not _is_same_window(known, other):
        return max(known, other, key=_freshness)
    newest = max(known, other._replace(resets_at=known.resets_at), key=_freshness)
    if newest.used_up_at is None:
        return newest
    first = min(filter(None, (known.used_up_at, other.used_up_at)))
    return newest._replace(used_up_at=first, is_paid=known.is_paid or other.is_paid)
