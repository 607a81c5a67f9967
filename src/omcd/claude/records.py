"""The parts of a Claude Code transcript's records that omcd reads."""

from datetime import datetime

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from omcd.host.jsonl import Shape
from omcd.model.spend import UNKNOWN_MODEL, Tier, Tokens
from omcd.transcripts.entries import Step, TokenCount, Usage


class _Camel(Struct, rename="camel", gc=False):
    pass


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

    def usages(
        self, at: datetime | None, offset: int, key: str, model: str, step: Step
    ) -> list[Usage]:
        tokens = Tokens(
            self.input_tokens,
            self.output_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
        )
        # The split of cache writes by lifetime may be all zeros, so it never replaces their total.
        for_an_hour = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        searches = self.server_tool_use.web_search_requests if self.server_tool_use else 0
        tier = Tier.FAST if self.speed == "fast" else Tier.STANDARD
        found = [
            Usage(
                at, offset, key, model, tokens, min(for_an_hour, tokens.cache_write), searches,
                tier, self.inference_geo == "us", step,
            )
        ]  # fmt: skip
        for number, part in enumerate(self.iterations or ()):
            if part.type == "advisor_message":
                advice = part.usages(at, offset, key, part.model or UNKNOWN_MODEL, step)[0]
                found.append(replace(advice, part=f"/{number}"))
        return found


class ModelCall(Struct, gc=False):
    """The request or the response of a compaction, which Claude Code logs as separate records."""

    model: str | None = None
    usage: Billing = field(default_factory=Billing)
    request_id: str | None = field(default=None, name="requestId")


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Raw = Raw()
    tool_use_id: str = ""
    content: Raw = Raw()
    is_error: bool | None = None


Content = str | list[Block] | None


class ApiMessage(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: Content = None
    stop_reason: str | None = ""
    usage: Billing | None = None


class Origin(_Camel):
    kind: str | None = None


class Permission(_Camel):
    decision: str = ""


class Attachment(_Camel):
    type: str = ""
    prompt: Content = None
    origin: Origin | None = None
    sent: ModelCall | None = None
    came: ModelCall | None = None
    message: object = None
    met: bool = False


class Commit(_Camel):
    sha: str = ""
    kind: str = ""


class PullRequest(_Camel):
    url: str = ""


class GitOperation(_Camel):
    commit: Commit | None = None
    pr: PullRequest | None = None


class ToolResult(_Camel):
    """A tool's result. Each tool has its own shape, so a plain name may hold anything."""

    status: object = None
    agent_id: str | None = None
    background_task_id: str | None = None
    git_operation: GitOperation | None = None
    id: object = None
    scheduled_for: float | None = None
    next_fire_at: float | None = None
    recurring: bool = False
    max_age_ms: float | None = None
    task_id: object = None
    timeout_ms: object = None
    persistent: object = None


class Limits(_Camel):
    resets_at: float | str | None = None


class ProgressNote(_Camel):
    """A progress note, in which older versions kept subagents' replies."""

    agent_id: str | None = None
    message: "Record | str | None" = None


class Record(_Camel):
    type: str = ""
    subtype: str = ""
    uuid: str | None = None
    timestamp: str | float | None = None
    session_id: str | None = None
    cwd: str | None = None
    git_branch: str | None = None
    entrypoint: str | None = None
    is_sidechain: bool = False
    team_name: str | None = None
    agent_name: str | None = None
    message: ApiMessage = field(default_factory=ApiMessage)
    request_id: str | None = None

    is_meta: bool = False
    is_compact_summary: bool = False
    origin: Origin | None = None
    prompt_source: str | None = None
    tool_use_result: ToolResult | str | list[Raw] | None = None
    tool_denial_by_person: bool = False
    permission_decision: Permission | None = None
    user_feedback: str | None = None

    is_api_error_message: bool = False
    error: object = None
    api_error: str | None = None
    api_error_status: int | None = None
    quota_limits: Limits | None = None

    attachment: Attachment | None = None
    data: ProgressNote | None = None
    content: Raw = Raw()
    command_outcome: Origin | None = None
    prevent_continuation: bool = False
    operation: str = ""
    permission_mode: str | None = None
    query_source: str = ""
    task_id: str = ""
    cron: str = ""
    pr_url: str | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    continued_in_session_id: str | None = None


RECORD = Shape(Record)
