"""Tracks the signs that a thread is in a loop: repeated calls, and repeated errors."""

import re
from collections.abc import Mapping
from datetime import datetime
from zlib import crc32

from msgspec.structs import replace

from omcd.transcripts.entries import ApiError, Result, error_line
from omcd.transcripts.parts import UNDATED, OpenCall, Part, appended, digest, with_newest

_CALLS_COMPARED = 100  # A result counts as repeated if it is among this many latest ones.
_ERRORS_KEPT = 16
_DURATIONS_KEPT = 10
# Durations, clock times and addresses, which are removed before two errors are compared.
_VOLATILE = re.compile(
    r"\b(\d+([.,]\d+)? ?(h|m|min|minutes?|s|secs?|seconds?|ms|milliseconds?|[µun]s))+\b"
    r"|((?<![\w:.])|(?<=\dT))\d\d?:\d\d(:\d\d)?([.,]\d+)?"
    r"|\b(duration|elapsed|time)\w*\W{1,3}\d[\d.,]*|\b0x[0-9a-f]{6,}",
    re.IGNORECASE,
)


class Repetition(Part, frozen=True):
    """Counts the latest replies in a row whose calls all repeated an earlier call and result."""

    replies: int = 0
    call: OpenCall | None = None  # The last call of those replies.
    seen: tuple[int, ...] = ()  # A digest of each recent call with its result.
    is_counted: bool = False  # The current reply is included in `replies`.
    has_news: bool = False  # A call of the current reply has had a new result.
    since: datetime | None = None  # When a result was last new.
    seconds: tuple[float, ...] = ()  # How long the last successful calls since then took.
    has_slept: bool = False  # One of the calls since then was a sleep, as in a poll.

    def after_reply(self) -> "Repetition":
        """Count a new reply. Until it makes a call, it has brought nothing new."""
        return replace(self, replies=self.replies + 1, is_counted=True, has_news=False)

    def after_call(self) -> "Repetition":
        """Uncount the current reply while it has an open call, whose result may be new."""
        if not self.is_counted:
            return self
        return replace(self, replies=self.replies - 1, is_counted=False)

    def after_result(self, call: OpenCall, result: Result, *, is_last: bool) -> "Repetition":
        """Reset the count on a new result. Otherwise count the reply once its last call returns."""
        output = result.output
        if result.error:
            output = _VOLATILE.sub("", result.error).encode(errors="replace")
        if (pair := crc32(output, call.digest)) not in self.seen:
            seen = appended(self.seen, pair, _CALLS_COMPARED)
            return Repetition(seen=seen, has_news=True, since=result.at)
        took = (result.at - call.at).total_seconds() if result.at and call.at != UNDATED else 0.0
        seconds = appended(self.seconds, 0.0 if result.error else took, _DURATIONS_KEPT)
        after = replace(self, seconds=seconds, has_slept=self.has_slept or call.sleeps)
        if not is_last or self.has_news:
            return after
        return replace(after, replies=self.replies + 1, call=call, is_counted=True)


class FailedCall(Part, frozen=True):
    times: int
    offset: int
    call_id: str | None
    summary: str  # Names the tool, and holds nothing that the call printed.


class Setbacks(Part, frozen=True):
    """What has gone wrong since a thread's last successful call."""

    last_success: datetime | None = None
    blocked_stops: int = 0  # How often a Stop hook has sent the model back to work.
    failures: Mapping[int, FailedCall] = {}  # By the digest of their error.

    def after_result(self, call: OpenCall | None, result: Result, at: datetime) -> "Setbacks":
        if not result.error:
            return Setbacks(last_success=at)
        outcome = "is denied" if result.is_denied else "fails"
        summary = f"{call.tool if call else 'a call'} {outcome}"
        return self._with(error_line(result.error), result.offset, result.call_id, summary)

    def after_api_error(self, error: ApiError) -> "Setbacks":
        summary = f"API error {error.status or error.cause.reason}"
        return self._with(summary, error.offset, None, summary)

    def _with(self, error: str, offset: int, call_id: str | None, summary: str) -> "Setbacks":
        key = digest(_VOLATILE.sub("", error))
        times = self.failures[key].times if key in self.failures else 0
        failure = FailedCall(times + 1, offset, call_id, summary)
        return replace(self, failures=with_newest(self.failures, key, failure, _ERRORS_KEPT))
