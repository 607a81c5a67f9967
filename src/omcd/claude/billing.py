"""What Claude Code's records say was billed."""

from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from omcd.model.spend import UNKNOWN_MODEL, Tier, Tokens
from omcd.transcripts.entries import Step, TokenCount, Usage


class _Lifetimes(Struct, gc=False):
    ephemeral_1h_input_tokens: TokenCount = 0


class _ServerTools(Struct, gc=False):
    web_search_requests: TokenCount = 0


class Billing(Struct, gc=False):
    input_tokens: TokenCount = 0
    output_tokens: TokenCount = 0
    cache_read_input_tokens: TokenCount = 0
    cache_creation_input_tokens: TokenCount = 0
    cache_creation: _Lifetimes | None = None
    server_tool_use: _ServerTools | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[Billing] | None" = None
    # These two are set only on the items of `iterations`.
    type: str | None = None
    model: str | None = None


class ModelCall(Struct, gc=False):
    """The request or the response of a compaction, which Claude Code logs as separate records."""

    model: str | None = None
    usage: Billing = field(default_factory=Billing)
    request_id: str | None = field(default=None, name="requestId")


def usages(
    billing: Billing, at: datetime | None, offset: int, key: str, model: str, step: Step
) -> list[Usage]:
    tokens = Tokens(
        billing.input_tokens,
        billing.output_tokens,
        billing.cache_read_input_tokens,
        billing.cache_creation_input_tokens,
    )
    # The split of cache writes by lifetime may be all zeros, so it never replaces their total.
    for_an_hour = billing.cache_creation.ephemeral_1h_input_tokens if billing.cache_creation else 0
    searches = billing.server_tool_use.web_search_requests if billing.server_tool_use else 0
    tier = Tier.FAST if billing.speed == "fast" else Tier.STANDARD
    found = [
        Usage(
            at, offset, key, model, tokens, min(for_an_hour, tokens.cache_write), searches,
            tier, billing.inference_geo == "us", step,
        )
    ]  # fmt: skip
    for number, part in enumerate(billing.iterations or ()):
        if part.type == "advisor_message":
            advice = usages(part, at, offset, key, part.model or UNKNOWN_MODEL, step)[0]
            found.append(replace(advice, part=f"/{number}"))
    return found
