"""Every setting, with its type and its default."""

import tomllib
from datetime import time, timedelta
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from omcd.base.wording import span
from omcd.config import value_types
from omcd.config.value_types import Amount, Count, Duration, Pattern, Period, Rate, Text

# A setting with this default takes the value of `debris_age`, unless it is set itself.
_AS_DEBRIS_AGE = Field(default_factory=lambda earlier: earlier["debris_age"])


class _Table(BaseModel):
    # A value may be a credential, so no error quotes one.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True
    )


class Price(_Table):
    """US dollars for a million tokens. prices.toml, beside this file, explains the fields."""

    model: Text
    input: Rate
    output: Rate
    cache_read: Rate | None = None
    fast_factor: Amount = 2
    long_context: Count | None = None
    long_input_factor: Amount = 1
    long_output_factor: Amount = 1


class RequestKind(_Table):
    """A kind of request that people repeat to agents. requests.toml explains the fields."""

    name: value_types.Word
    asks: Annotated[tuple[Pattern, ...], Field(min_length=1)]
    rule: Text
    wish: Text | None = None
    unless: Pattern | None = None
    stated: tuple[Pattern, ...] = ()
    command: Text | None = None
    enforce: Text = "a hook or a slash command"


class ReflectSettings(_Table):
    enabled: bool = True
    at: value_types.TimeOfDay = time(3, 0)
    time_limit: Period = timedelta(minutes=30)
    analyser: Literal["rules", "claude"] = "rules"
    min_messages: Count = 5
    min_sessions: Count = 3
    correction_similarity: value_types.Share = 0.8
    requests: tuple[RequestKind, ...] = ()
    watch_retention: Period = timedelta(days=90)
    max_watched: Count = 1000
    error_rate_window: Period = timedelta(days=7)
    instruction_files: tuple[str, ...] = (
        "**/CLAUDE.md",
        "**/CLAUDE.local.md",
        "**/AGENTS.md",
        "**/SKILL.md",
        "**/.claude/skills/**/*.md",
        "**/.claude/commands/**/*.md",
        "**/.claude/agents/**/*.md",
        "**/.claude/rules/**/*.md",
        ".omc/skills/**/*.md",
        "skills/**/*.md",
        "commands/**/*.md",
        "agents/**/*.md",
        "SOUL.md",
        "USER.md",
        "memory/MEMORY.md",
    )
    nanobot_home: Text = "~/.nanobot"
    claude_path: Text = "claude"
    model: Text = "sonnet"
    turn_time_limit: Period = timedelta(minutes=5)
    commit_time_limit: Period = timedelta(minutes=10)
    said_bytes: value_types.BatchSize = 300_000
    failed_bytes: value_types.BatchSize = 100_000
    batch_bytes: value_types.BatchSize = 150_000
    batch_cost_cap: Amount = 0.5
    nightly_cost_cap: Amount = 2.0
    queue_retention: Period = timedelta(days=30)


class Settings(_Table):
    """Every setting. config/omcd.toml explains each, and a test keeps the two alike."""

    format: Count = 1

    projects: tuple[Text, ...] = ()
    discover: bool = True
    discovery_window: Period = timedelta(days=30)
    exclude: tuple[Text, ...] = ()
    claude_folders: tuple[Text, ...] = ()
    inspect_processes: bool = True

    agent_stale_threshold: Period = timedelta(minutes=5)
    agent_terminate_threshold: Period = timedelta(minutes=10)
    unseen_wait_threshold: Period = timedelta(hours=1)
    waiting_threshold: Duration = timedelta(minutes=5)
    stuck_tool_threshold: Period = timedelta(minutes=30)
    stuck_reply_threshold: Period = timedelta(minutes=10)
    usage_limit_delay: Duration = timedelta(minutes=5)
    stuck_retry_threshold: Period = timedelta(minutes=30)
    long_turn_threshold: Period = timedelta(minutes=10)
    ended_threshold: Duration = timedelta(minutes=5)
    question_threshold: Period = timedelta(minutes=30)
    news_age: Period = timedelta(hours=1)
    restart_delay: Duration = timedelta(minutes=1)
    cut_off_threshold: Count = 3
    tmux_cut_off_threshold: Count = 2
    cut_off_window: Period = timedelta(minutes=1)
    failed_ticks_threshold: Count = 3
    collision_window: Period = timedelta(minutes=10)
    wait_call_threshold: Period = timedelta(seconds=5)
    poll_threshold: Period = timedelta(hours=2)
    spawning_threshold: Count = 40
    find_leftovers: bool = True

    repeat_threshold: Count = 10
    runaway_window: Period = timedelta(minutes=10)
    fan_out_threshold: Count = 50
    spend_rate_threshold: Amount = 25
    session_budget: Rate = 100
    daily_budget: Rate = 0
    prices: tuple[Price, ...] = ()
    usage_retention: Period = timedelta(days=400)
    history_interval: Period = timedelta(hours=1)
    pause_on: tuple[
        Literal["repeating", "fan_out", "spend_rate", "session", "daily", "seven_day"], ...
    ] = ()
    pause_time_limit: Period = timedelta(hours=24)
    unattended_pause_limit: Period = timedelta(minutes=1)

    tell_on: tuple[
        Literal["api_error", "rate_limit", "mode", "wakeup", "deadlock", "repeating"], ...
    ] = ()
    tell_delay: Duration = timedelta(minutes=1)
    tell_max_delay: Period = timedelta(minutes=15)
    tell_max_lines: Count = 8
    tell_quiet_lines: Count = 3
    tell_time_limit: Period = timedelta(milliseconds=1200)
    quota_low_percent: Amount = 80
    quota_pause_percent: Amount = 90
    service_start_limit: Period = timedelta(seconds=30)
    stale_marker_threshold: Period = timedelta(hours=1)
    session_end_delay: Duration = timedelta(minutes=2)
    deadlock_check_threshold: Count = 3
    team_start_threshold: Period = timedelta(minutes=30)
    heartbeat_threshold: Period = timedelta(minutes=5)
    loop_threshold: Count = 10
    stop_loops: bool = False
    stop_confirm_delay: Duration = timedelta(seconds=2)

    grace: Duration = timedelta(minutes=1)
    wake_hold: Duration = timedelta(minutes=5)
    debris_age: Period = timedelta(hours=24)
    session_memory: Period = _AS_DEBRIS_AGE
    lost_evidence_limit: Period = _AS_DEBRIS_AGE
    reprieve_time: Period = _AS_DEBRIS_AGE
    budget_window: Period = _AS_DEBRIS_AGE
    notify_give_up_time: Period = _AS_DEBRIS_AGE
    clock_skew_tolerance: Period = timedelta(minutes=5)
    clock_jump_threshold: Period = timedelta(minutes=1)
    unreadable_delay: Duration = timedelta(seconds=2)
    prune_age: Period = timedelta(days=7)
    broken_lock_age: Period = timedelta(hours=1)

    sweep_interval: Period = timedelta(seconds=60)
    reload_interval: Period = timedelta(seconds=5)
    write_debounce: Duration = timedelta(milliseconds=100)
    slice_time: Period = timedelta(milliseconds=100)
    changes_per_commit: Count = 32
    progress_delay: Duration = timedelta(seconds=1)
    retry_delay: Period = timedelta(seconds=2)
    max_watches: Count = 256
    max_state_file_bytes: Count = 8 << 20
    max_quarantine_move_bytes: Count = 64 << 20

    journal_retention: Period = timedelta(days=30)
    audit_max_bytes: Count = 10 << 20
    audit_backups: Count = 5
    notify_urls: tuple[str, ...] = Field(default=(), repr=False)
    notify_details: bool = False
    notify_skip: tuple[Text, ...] = ()
    report_at: value_types.TimeOrNever = None
    heartbeat_url: value_types.WebAddress = Field(default="", repr=False)
    heartbeat_interval: Period = timedelta(minutes=5)
    notify_gather_time: Duration = timedelta(seconds=10)
    notify_repeat_window: Duration = timedelta(hours=1)
    notify_time_limit: Period = timedelta(minutes=1)
    notify_retry_delay: Period = timedelta(seconds=30)
    notify_max_retry_delay: Period = timedelta(minutes=30)
    metrics_file: Text = ""

    reflect: ReflectSettings = ReflectSettings()

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.agent_stale_threshold >= self.agent_terminate_threshold:
            raise ValueError(
                f"agent_stale_threshold ({span(self.agent_stale_threshold)}) must be shorter than"
                f" agent_terminate_threshold ({span(self.agent_terminate_threshold)})"
            )
        return self

    @property
    def public(self) -> Self:
        """These settings without their URLs, which are secret, for a child that sends nothing."""
        return self.model_copy(update={"notify_urls": (), "heartbeat_url": ""})


def _shipped(name: str) -> list[dict[str, Any]]:
    text = Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")
    return list(tomllib.loads(text)[name])


@cache
def shipped_prices() -> list[Price]:
    return [Price(**price) for price in _shipped("prices")]


def shipped_requests() -> list[RequestKind]:
    return [RequestKind(**kind) for kind in _shipped("requests")]
