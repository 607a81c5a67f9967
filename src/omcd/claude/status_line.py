"""Reads a subscription's quota from saved copies of what Claude Code passes to its status line."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, field

from omcd.claude.accounts import account_at
from omcd.claude.evidence import Evidence
from omcd.host.jsonl import Shape
from omcd.host.reading import Unreadable, modified_at
from omcd.host.values import as_time
from omcd.model.facts import Quota

_MAX_BYTES = 1 << 20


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


def read_quotas(evidence: Evidence, path: str) -> Iterator[tuple[str, Quota]]:
    """The five-hour and weekly quota in one such copy, each with the id of its session."""
    status = given = None
    with suppress(Unreadable):  # The copy may be half-written. omcd then keeps its last figure.
        status, given = evidence.status(path), evidence.load(path, _INPUT.read, _MAX_BYTES)
    if status is None or given is None:
        return
    folder = given.transcript_path.rpartition("/projects/")[0]
    account = evidence.account_of(given.session_id) or (
        folder and account_at(folder, evidence.accounts)
    )
    for name in _Limits.__struct_fields__:
        window: _Window = getattr(given.rate_limits, name) or _Window()
        used, resets_at = window.used_percentage, as_time(window.resets_at)
        if account and resets_at and 0 <= used < 1000:
            quota = Quota(account.folder, name, used, resets_at, modified_at(status))
            yield given.session_id, quota
