"""What each API error that ends a turn means, and what a person does about it."""

import re

from omcd.codex.records import Error
from omcd.host.values import as_int, as_record
from omcd.model.events import SessionHalted
from omcd.transcripts.entries import Cause

_OTHER = SessionHalted.API_ERROR
_UNKNOWN = Cause(_OTHER, "an API error", "read the error")
_PASSING = Cause(_OTHER, "an API error", "", passes=True)
_SPENT = Cause(SessionHalted.BILLING, "a limit on spending", "raise that limit")
_NO_CREDIT = Cause(SessionHalted.BILLING, "a lack of credit", "check your plan and billing")
# Codex calls these a usage limit too, though no reset ends them. Only the message differs.
_NO_CREDIT_MESSAGE = re.compile(r"^Quota exceeded|^To use Codex with|out of credits|spend cap")

# The keys are the words in an error's `codex_error_info`.
_CAUSES = {
    "usage_limit_exceeded": Cause(
        SessionHalted.USAGE_LIMIT, "its usage limit", "wait for the reset"
    ),
    "rate_limit_exceeded": Cause(SessionHalted.RATE_LIMIT, "a rate limit", "", passes=True),
    "unauthorized": Cause(SessionHalted.AUTH, "a failed login", "run codex login"),
    "context_window_exceeded": Cause(
        SessionHalted.CONTEXT, "a full context", "type /compact or /new"
    ),
    "session_budget_exceeded": _SPENT,
    "api_key_spend_limit_exceeded": _SPENT,
    "project_spend_limit_exceeded": _SPENT,
    "organization_spend_limit_exceeded": _SPENT,
    "model_not_found": Cause(
        _OTHER, "a model that does not exist", "type /model and choose another"
    ),
    "server_overloaded": Cause(_OTHER, "an overloaded API", "", passes=True),
    "internal_server_error": _PASSING,
    "http_connection_failed": _PASSING,
    "response_stream_connection_failed": _PASSING,
    "response_stream_disconnected": _PASSING,
    "response_too_many_failed_attempts": _PASSING,
}
_BY_STATUS = {401: "unauthorized", 402: "api_key_spend_limit_exceeded", 429: "rate_limit_exceeded"}


def cause_of(error: Error) -> tuple[Cause, int | None]:
    """An error's cause and HTTP status. Codex gives a word, or an object under that word."""
    info = error.codex_error_info
    word, details = next(iter(as_record(info).items()), (str(info), None))
    status = as_int(as_record(details).get("http_status_code"))
    if word == "usage_limit_exceeded" and _NO_CREDIT_MESSAGE.search(error.message):
        return _NO_CREDIT, status
    return _CAUSES.get(_BY_STATUS.get(status or 0, word), _UNKNOWN), status
