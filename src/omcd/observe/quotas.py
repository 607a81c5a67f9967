"""The plan's figures, from the copies that status lines keep of their input."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct, field

from omcd.host.jsonl import Shape
from omcd.host.reading import Unreadable, modified_at, read_object
from omcd.host.values import as_time
from omcd.model.facts import WEEK, Quota
from omcd.observe.sessions import Sessions
from omcd.sessions.claude.accounts import account_at
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.fold import UNDATED
from omcd.sessions.session import Session

_MAX_BYTES = 1 << 20
# One window's reset may be given a little differently from one answer to the next.
_SAME_RESET = timedelta(minutes=10)


class _Window(Struct):
    used_percentage: float = -1
    resets_at: float | str | None = None


class _Limits(Struct):
    five_hour: _Window | None = None
    seven_day: _Window | None = None


class _StatusInput(Struct):
    session_id: str = ""
    transcript_path: str = ""
    rate_limits: _Limits = field(default_factory=_Limits)


_INPUT = Shape(_StatusInput)


def _read(path: str) -> _StatusInput:
    return _INPUT.convert(read_object(path, _MAX_BYTES))


def read_quotas(evidence: Evidence, sessions: Sessions, paths: Iterable[str]) -> Iterator[Quota]:
    for path in paths:
        with suppress(Unreadable):  # It is overwritten all the time, and the last figure is kept.
            if (status := evidence.status(path)) and (given := evidence.load(path, _read)):
                folder = given.transcript_path.rpartition("/projects/")[0]
                account = evidence.account_of(given.session_id) or (
                    folder and account_at(folder, evidence.accounts)
                )
                for name in _Limits.__struct_fields__:
                    window: _Window = getattr(given.rate_limits, name) or _Window()
                    resets_at = as_time(window.resets_at)
                    if account and resets_at and 0 <= window.used_percentage < 1000:
                        yield Quota(
                            account.folder,
                            name,
                            window.used_percentage,
                            resets_at,
                            modified_at(status),
                            _replied_at(sessions[given.session_id], modified_at(status)),
                        )


def _replied_at(session: Session, written_at: datetime) -> datetime | None:
    """When a session last had a reply, which is when its figure was true."""
    last = max(filter(None, (thread.replied_at for thread in session.threads)), default=None)
    return last and min(last, written_at)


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
