"""The plan's windows, as `status` and `report` show them."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from rich.text import Text

from omcd.base.wording import iso
from omcd.cli.output import homely, wrapped
from omcd.model.facts import Quota
from omcd.rules.quotas import describe


def quota_lines(quotas: Iterable[Quota], now: datetime, *, names_account: bool) -> Iterator[Text]:
    for quota in quotas:
        account = f"{homely(quota.account)}: " if names_account else ""
        yield from wrapped(0, f"{account}{describe(quota, now)}.", hang=2)


def quota_records(quotas: Iterable[Quota]) -> Iterator[dict[str, object]]:
    for quota in quotas:
        yield {
            "section": "quota",
            "account": quota.account,
            "window": quota.window,
            "used_percent": quota.used_percent,
            "resets_at": iso(quota.resets_at),
            "seen_at": iso(quota.seen_at),
            "runs_out_at": quota.runs_out_at and iso(quota.runs_out_at),
        }
