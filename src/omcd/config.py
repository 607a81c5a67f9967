"""Settings: their defaults, their file, and the OMCD_* variables that override it."""

import codecs
import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from datetime import time, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from omcd.errors import Refusal, explain
from omcd.wording import span

_UNIT_SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms msec millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    )
    for name in names.split()
}
_DURATION_PART = r"(\d{1,15}(?:\.\d+)?)\s*([a-z]+)\s*"
_LONGEST_DURATION = timedelta(days=36500)
_MAX_FILE_BYTES = 1 << 20
_VARIABLE_PREFIX = "OMCD_"


def parse_duration(value: object) -> timedelta:
    """Read "90s", "5 min" or "1h30m". A bare number is refused: upstream's are milliseconds."""
    if isinstance(value, timedelta):
        return value
    text = value.strip().lower() if isinstance(value, str) else ""
    parts = re.findall(_DURATION_PART, text) if re.fullmatch(f"({_DURATION_PART})+", text) else []
    if not parts or any(unit not in _UNIT_SECONDS for _, unit in parts):
        raise ValueError('must be a duration with a unit, such as "90s", "5m" or "1h"')
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if seconds > _LONGEST_DURATION.total_seconds():
        raise ValueError("must be under 100 years")
    return timedelta(seconds=seconds)


def _above_zero(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be longer than zero")
    return duration


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _parse_time_of_day(value: object) -> time:
    if isinstance(value, time):
        return value
    found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", str(value).strip())
    if not found:
        raise ValueError('must be a local time on the 24-hour clock, such as "03:00"')
    return time(int(found[1]), int(found[2]), int(found[3] or 0))


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(lambda duration: f"{duration.total_seconds():f}s", when_used="json"),
]
Period = Annotated[Duration, AfterValidator(_above_zero)]
Text = Annotated[str, AfterValidator(_without_nul)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
Amount = Annotated[float, BeforeValidator(_not_boolean), Field(gt=0, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ReflectSettings(_Section):
    enabled: bool = True
    at: Annotated[time, BeforeValidator(_parse_time_of_day)] = time(3, 0)
    time_limit: Period = timedelta(minutes=30)
    analyser: Literal["rules", "claude"] = "rules"
    min_messages: Count = 5
    min_sessions: Count = 3
    correction_similarity: Annotated[Amount, Field(le=1)] = 0.8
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
    )
    nanobot_home: Text = "~/.nanobot"
    claude_path: Text = "claude"
    model: Text = "sonnet"
    turn_time_limit: Period = timedelta(minutes=5)
    batch_bytes: Annotated[Count, Field(ge=4096)] = 60_000
    batch_cost_cap: Amount = 0.5
    nightly_cost_cap: Amount = 2.0
    queue_retention: Period = timedelta(days=30)


class Settings(_Section):
    """Every setting. config/omcd.toml explains each, and a test keeps the two alike."""

    format: Annotated[Count, Field(le=1)] = 1

    projects: tuple[Text, ...] = ()
    discover: bool = True
    discovery_window: Period = timedelta(days=30)
    exclude: tuple[Text, ...] = ()

    agent_stale_threshold: Period = timedelta(minutes=5)
    agent_terminate_threshold: Period = timedelta(minutes=10)
    unseen_wait_threshold: Period = timedelta(hours=1)
    stale_marker_threshold: Period = timedelta(hours=1)
    session_end_delay: Duration = timedelta(minutes=2)
    deadlock_check_threshold: Count = 3
    loop_threshold: Count = 10
    stop_loops: bool = False
    stop_confirm_delay: Duration = timedelta(seconds=2)

    grace: Duration = timedelta(minutes=1)
    wake_hold: Duration = timedelta(minutes=5)
    debris_age: Period = timedelta(hours=24)
    clock_skew_tolerance: Period = timedelta(minutes=5)
    clock_jump_threshold: Period = timedelta(minutes=1)
    unreadable_delay: Duration = timedelta(seconds=2)
    prune_age: Period = timedelta(days=7)
    broken_lock_age: Period = timedelta(hours=1)

    sweep_interval: Period = timedelta(seconds=60)
    full_sweep_interval: Period = timedelta(minutes=10)
    write_debounce: Duration = timedelta(milliseconds=100)
    retry_delay: Period = timedelta(seconds=2)
    max_watches: Count = 256
    max_state_file_bytes: Count = 8 << 20
    max_quarantine_move_bytes: Count = 64 << 20

    journal_retention: Period = timedelta(days=30)
    audit_max_bytes: Count = 10 << 20
    audit_backups: Count = 5
    notify_urls: Annotated[tuple[str, ...], Field(repr=False)] = ()
    notify_time_limit: Period = timedelta(minutes=1)

    reflect: ReflectSettings = Field(default_factory=ReflectSettings.model_construct)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.agent_stale_threshold >= self.agent_terminate_threshold:
            raise ValueError(
                f"agent_stale_threshold ({span(self.agent_stale_threshold)}) must be shorter than"
                f" agent_terminate_threshold ({span(self.agent_terminate_threshold)})"
            )
        return self


def _xdg_folder(variable: str, default: str) -> Path:
    # The XDG specification says to ignore an empty or relative value.
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else Path.home() / default


def config_home() -> Path:
    return _xdg_folder("XDG_CONFIG_HOME", ".config")


def default_settings_path() -> Path:
    return config_home() / "omcd" / "omcd.toml"


def data_folder() -> Path:
    """The folder of omcd's own files."""
    return _xdg_folder("XDG_STATE_HOME", ".local/state") / "omcd"


def load_settings(named_path: Path | None = None) -> Settings:
    """Read the settings, or refuse with one line that names the key at fault."""
    path = named_path or default_settings_path()
    values = _lower_keys(_read_toml(path), path) if named_path or os.path.lexists(path) else {}
    origins = _apply_variables(values)
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        raise Refusal(_describe(error, origins, path)) from None
    anchored = {
        # A daemon's working folder is arbitrary, so the file's paths start from the file.
        key: tuple(
            os.path.abspath(os.path.join("" if key in origins else path.parent, expanded))
            for expanded in map(os.path.expanduser, getattr(settings, key))
        )
        for key in ("projects", "exclude")
    }
    return settings.model_copy(update=anchored)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.is_fifo():
            raise Refusal(f"{path}: is a pipe, not a settings file")
        with path.open("rb") as file:
            raw = file.read(_MAX_FILE_BYTES + 1)
        if len(raw) > _MAX_FILE_BYTES:
            raise Refusal(f"{path}: is over 1 MiB, too large for a settings file")
        if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in raw[:4]:
            raise Refusal(f"{path}: is UTF-16; save it as UTF-8")
        return tomllib.loads(raw.decode("utf-8-sig"))
    except OSError as error:
        raise Refusal(f"cannot read settings: {explain(error)}") from None
    except UnicodeDecodeError as error:
        raise Refusal(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except RecursionError:
        raise Refusal(f"{path}: is nested too deeply") from None
    except ValueError as error:
        raise Refusal(f"{path}: is not valid TOML{_key_at(raw, str(error))}: {error}") from None


def _key_at(raw: bytes, complaint: str) -> str:
    """Name the key on the line that tomllib complains of, but never its value."""
    number = re.search(r"at line (\d+)", complaint)
    line = raw.split(b"\n")[int(number[1]) - 1 if number else -1]
    key = re.match(rb"(?:\xef\xbb\xbf)?\s*([\w.]+)\s*=", line)
    return f" at {key[1].decode()}" if key else ""


def _lower_keys(table: Mapping[str, Any], path: Path, nested: bool = False) -> dict[str, Any]:
    """Accept upstream's spelling, AGENT_STALE_THRESHOLD, as well."""
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise Refusal(f"{path}: {key.lower()}: is given twice")
        is_section = isinstance(value, dict) and not nested
        lowered[key.lower()] = _lower_keys(value, path, nested=True) if is_section else value
    return lowered


def _annotations() -> dict[str, object]:
    fields = {name: field for name, field in Settings.model_fields.items() if name != "reflect"}
    fields |= {f"reflect.{name}": field for name, field in ReflectSettings.model_fields.items()}
    return {key: field.annotation for key, field in fields.items()}


def _apply_variables(values: dict[str, Any]) -> dict[str, str]:
    """Lay OMCD_* variables over `values`, and return the variable behind each key set."""
    annotations = _annotations()
    keys = {key.replace(".", "_").upper(): key for key in annotations}
    origins = {}
    for variable, text in os.environ.items():
        if not variable.startswith(_VARIABLE_PREFIX) or not text:
            continue
        name = variable.removeprefix(_VARIABLE_PREFIX).replace("__", "_")
        if name not in keys:
            # Others may use the prefix too, so only what looks like a slip is refused.
            if close := difflib.get_close_matches(name, keys, n=1, cutoff=0.75):
                raise Refusal(f"{variable}: unknown setting; did you mean OMCD_{close[0]}?")
            continue
        key = keys[name]
        section, _, leaf = key.rpartition(".")
        table = values.setdefault(section, {}) if section else values
        if isinstance(table, dict):
            is_list = get_origin(annotations[key]) is tuple
            table[leaf] = _parse_list(variable, text) if is_list else text.strip()
            origins[key] = variable
    return origins


def _parse_list(variable: str, text: str) -> object:
    if not text.lstrip().startswith("["):
        return [text]
    try:
        return json.loads(text)
    except ValueError:
        raise Refusal(f'{variable}: must be one value or a JSON list, as in ["a", "b"]') from None


def _describe(error: ValidationError, origins: Mapping[str, str], path: Path) -> str:
    # Values stay out of the message: a notification URL is a credential.
    problem = error.errors(include_input=False)[0]
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if not key:
        return f"settings: {reason}"
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, _annotations(), n=1)
        reason = f"unknown setting; did you mean {close[0]}?" if close else "unknown setting"
    elif problem["type"] == "tuple_type":
        reason = 'must be a list, such as ["a", "b"]'
    elif problem["type"] == "model_type":
        reason = f"must be a table, under [{key}]"
    elif key == "format":
        reason = "this omcd reads format 1 only"
    return f"{origins.get(key, path)}: {key}: {reason}"
