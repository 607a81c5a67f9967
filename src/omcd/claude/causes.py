"""What each API error that ends a turn means, and what a person does about it."""

import re

from omcd.model.events import SessionHalted
from omcd.transcripts.entries import Cause

_AUTH, _BILLING, _CONTEXT = SessionHalted.AUTH, SessionHalted.BILLING, SessionHalted.CONTEXT
_OTHER = SessionHalted.API_ERROR
_FULL_CONTEXT = Cause(_CONTEXT, "a full context", "type /compact or /clear")
_CLOUD = Cause(_AUTH, "its cloud provider's credentials", "renew them with the provider's own tool")
_TRANSIENT = Cause(_OTHER, "an API error", "", passes=True)

# Keyed by the `apiError` or `error` field of the transcript's record.
CAUSES = {
    "usage_limit_reached": Cause(
        SessionHalted.USAGE_LIMIT, "its usage limit", "wait for the reset"
    ),
    "rate_limit": Cause(SessionHalted.RATE_LIMIT, "a rate limit", "", passes=True),
    "authentication_failed": Cause(_AUTH, "a failed login", "type /login"),
    "oauth_org_not_allowed": Cause(
        _AUTH, "a login that its organisation does not allow", "type /login and choose another"
    ),
    "verification_required": Cause(
        _AUTH, "an account that is not verified", "verify it with Anthropic"
    ),
    "cloud_credential_error": _CLOUD,
    "provider_credentials": _CLOUD,
    "billing_error": Cause(_BILLING, "a lack of credit", "add credit"),
    "account_on_hold": Cause(_BILLING, "an account that is on hold", "settle that with Anthropic"),
    "prompt_too_long": _FULL_CONTEXT,
    "autocompact_thrashing": Cause(
        _CONTEXT,
        "a context that fills again after each compaction",
        "type /clear and give the task anew",
    ),
    "message_over_context_limit": Cause(
        _CONTEXT, "a message that is larger than its context", "type /rewind to take that back"
    ),
    "model_not_found": Cause(
        _OTHER, "a model that does not exist or is not open to it", "type /model and choose another"
    ),
    "max_output_tokens": Cause(
        _OTHER, "a reply that grew too long", "ask for the work in smaller parts"
    ),
    "refusal": Cause(_OTHER, "the model's refusal", "type /rewind and put the request another way"),
    "overloaded": Cause(_OTHER, "an overloaded API", "", passes=True),
    "server_error": _TRANSIENT,
    "invalid_request": Cause(_OTHER, "a request that the API refused", "read the error"),
    "unknown": Cause(_OTHER, "an API error", ""),
}

# Older versions of Claude Code give only a vague `error`, so match the text that they show.
_BY_TEXT = {
    "usage_limit_reached": r"You(.ve| have) (hit|reached) your .{0,40}limit|You.re out of"
    r"|(Claude (AI )?usage|Usage|Session|Weekly|Opus weekly|\d+-hour) limit reached",
    "prompt_too_long": r"Prompt is too long",
    "server_error": r"API Error: (5\d\d|.{0,30}([Cc]onnect|timed out))|Request timed out",
}
_BY_STATUS = {401: "authentication_failed", 408: "server_error", 429: "rate_limit"}


def cause_of(kind: str, api_error: str | None, status: int | None, text: str) -> Cause:
    """The most specific cause that a record gives. `kind` is its `error` field."""
    by_text = (name for name, pattern in _BY_TEXT.items() if re.match(pattern, text))
    by_status = "server_error" if (status or 0) >= 500 else _BY_STATUS.get(status or 0)
    is_vague = kind in ("unknown", "invalid_request", "rate_limit")
    names = (api_error, *by_text, by_status, kind) if is_vague else (api_error, kind, by_status)
    return next((CAUSES[name] for name in names if name in CAUSES), CAUSES["unknown"])
