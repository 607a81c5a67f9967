"""The parts of a rollout's records that omcd reads."""

from typing import Annotated

from msgspec import Meta, Raw, Struct, field

from omcd.host.jsonl import Shape
from omcd.host.values import as_record, as_text
from omcd.model.spend import Tokens
from omcd.transcripts.entries import TokenCount


class TokenFigures(Struct, gc=False):
    input_tokens: TokenCount = 0  # Includes the cached tokens.
    cached_input_tokens: TokenCount = 0
    cache_write_input_tokens: TokenCount = 0
    output_tokens: TokenCount = 0  # Includes the reasoning tokens.

    @property
    def tokens(self) -> Tokens:
        read, written = self.cached_input_tokens, self.cache_write_input_tokens
        return Tokens(max(self.input_tokens - read - written, 0), self.output_tokens, read, written)


class Totals(Struct):
    total_token_usage: TokenFigures = field(default_factory=TokenFigures)
    last_token_usage: TokenFigures = field(default_factory=TokenFigures)


class Window(Struct):
    used_percent: Annotated[float, Meta(ge=0, le=10**6)] = 0
    window_minutes: Annotated[int, Meta(ge=0, le=10**7)] | None = None
    resets_at: float | None = None


class RateLimits(Struct):
    limit_id: str | None = None
    primary: Window | None = None
    secondary: Window | None = None


class Error(Struct):
    message: str = ""
    codex_error_info: object = None


class Duration(Struct):
    secs: Annotated[int, Meta(ge=0, le=10**8)] = 0


class CompletedItem(Struct):
    """A finished step of a turn, such as a message, a command or a patch."""

    type: str = ""
    id: str = ""
    content: object = None
    command: object = None
    status: str | None = None
    exit_code: int | None = None
    process_id: str | None = None
    duration: Duration = field(default_factory=Duration)
    aggregated_output: str | None = None
    changes: dict[str, Raw] | None = None
    kind: str | None = None
    agent_thread_id: str | None = None
    questions: object = None  # Set if a message asks the user something without blocking.


class ThreadSettings(Struct):
    service_tier: str | None = None


class GoalUpdate(Struct):
    objective: str = ""
    status: str = ""


class Payload(Struct):
    type: str = ""
    # Of `session_meta` and `turn_context`.
    id: str | None = None
    session_id: str | None = None
    parent_thread_id: str | None = None
    subagent_history_start_ordinal: int | None = None
    history_mode: str | None = None
    history_base: object = None  # The earlier rollout that this one continues or is forked from.
    cwd: str | None = None
    git: object = None
    source: object = None
    originator: str | None = None
    model: str | None = None
    approval_policy: object = None
    approvals_reviewer: str | None = None
    # Of `task_started`, `thread_settings_applied` and `thread_goal_updated`.
    turn_attribution: object = None
    thread_settings: ThreadSettings | None = None
    goal: GoalUpdate | None = None
    # Of messages and calls.
    tools: object = None  # Those that the model is offered, with their descriptions.
    role: str | None = None
    phase: str | None = None
    message: object = None
    content: object = None
    item: CompletedItem = field(default_factory=CompletedItem)
    name: str | None = None
    call_id: str | None = None
    arguments: object = None
    action: object = None  # The arguments of a `local_shell_call`.
    input: object = None
    output: object = None
    # Of bills, and of a turn's end.
    response_id: str | None = None
    usage: TokenFigures | None = None
    info: Totals | None = None
    rate_limits: RateLimits | None = None
    error: Error | None = None
    reason: str | None = None

    @property
    def is_agent(self) -> bool:
        return "subagent" in as_record(self.source)

    @property
    def runs_hooks(self) -> bool:
        """Whether hooks run in the thread. They do not in the one that reviews approvals."""
        return "other" not in as_record(as_record(self.source).get("subagent"))

    @property
    def asks_a_person(self) -> bool:
        """Whether a call that needs approval goes to a person, and not to a model or nobody."""
        return self.approval_policy != "never" and self.approvals_reviewer in (None, "user")

    @property
    def parent(self) -> str | None:
        spawn = as_record(as_record(as_record(self.source).get("subagent")).get("thread_spawn"))
        return self.parent_thread_id or as_text(spawn.get("parent_thread_id"))

    @property
    def root(self) -> str | None:
        """The session of an agent. Older versions name only its parent."""
        named = self.session_id if self.session_id != self.id else None
        return (named or self.parent) if self.is_agent else None


class RolloutRecord(Struct):
    type: str = ""
    timestamp: str | None = None
    ordinal: int | None = None  # The record's number. Older versions write none.
    payload: Payload = field(default_factory=Payload)


RECORD = Shape(RolloutRecord)
