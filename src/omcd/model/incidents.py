"""Trouble that lasts, as it is stored, with what a message says of it."""

import hashlib
import json
from typing import Any, Literal

from omcd.model.stored import AwareTime, Stored
from omcd.model.verdicts import Urgency, Verdict


class Notification(Stored, kw_only=True):
    """What a message says of one trouble. It only points to what was typed."""

    event: str
    session_id: str | None = None
    written_at: AwareTime
    who: str
    headline: str
    story: str
    advice: str = ""
    place: str = ""
    kind: Literal["info", "success", "warning", "failure"] = "warning"
    # Each is a label, and the path, offset and call of a quote.
    quotes: tuple[tuple[str, str, int, str | None], ...] = ()


class Incident(Stored, kw_only=True):
    """One that has ended is kept for a while, so that it is not sent again if it returns."""

    event: str
    subject: str
    paths: tuple[str, ...] = ()  # What must be readable before it can clear.
    urgency: Urgency
    occasion: str | None = None  # An earlier release's has none.
    opened_at: AwareTime | None = None
    opening: dict[str, Any] = {}  # Its event, which is only ever logged and shown.  # noqa: RUF012

    # These two are columns, and the rest is the body.
    notification: Notification | None = None
    ended_at: AwareTime | None = None


def key_of(verdict: Verdict) -> str:
    """What names a verdict's incident within its scope."""
    identity = json.dumps([verdict.event, verdict.subject, verdict.reason])
    return hashlib.sha256(identity.encode()).hexdigest()


def occasion_of(verdict: Verdict) -> str:
    """What tells this trouble from the last. After a person has been there, it is new."""
    return str(verdict.occasion or verdict.attended_at)
