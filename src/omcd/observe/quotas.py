"""The plan's figures, from the copies that status lines keep of their input."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct, field

from omcd.host.jsonl import Shape
from omcd.host.reading import Unreadable, modified_at, read_object
from omcd.host.values import as_time
from omcd.model.facts import WEEK, Quota
from omcd.sessions.claude.accounts import account_at
from omcd.sessions.claude.evidence import Evidence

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


def read_quotas(evidence: Evidence, paths: Iterable[str]) -> Iterator[Quota]:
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
                        )


def current(figures: Iterable[Quota], now: datetime) -> tuple[Quota, ...]:
    """The highest figure for each window's latest reset. Idle sessions repeat old ones."""
    best: dict[tuple[str, str], Quota] = {}
    for quota in figures:
        if now < quota.resets_at <= now + 2 * WEEK:
            known = best.setdefault(quota[:2], quota)
            if quota.resets_at > known.resets_at + _SAME_RESET:
                best[quota[:2]] = quota
            elif (
                quota.resets_at >= known.resets_at - _SAME_RESET
                and quota.used_percent > known.used_percent
            ):
                best[quota[:2]] = quota._replace(resets_at=known.resets_at)
    return tuple(sorted(best.values()))
