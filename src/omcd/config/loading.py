"""Reading the settings from their file, and the OMCD_* variables that override it."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from omcd.base.errors import Refusal, explain
from omcd.config.paths import default_settings_path
from omcd.config.settings import ReflectSettings, Settings

_MAX_FILE_BYTES = 1 << 20
_VARIABLE_PREFIX = "OMCD_"
# Settings that earlier releases had. They are ignored, so that an old file or service still works.
_DROPPED_SETTINGS = ("codex_server_time_limit", "full_sweep_interval")


def load_settings(named_path: Path | None = None) -> Settings:
    """Read the settings, or refuse with one line that names the key at fault."""
    path = named_path or default_settings_path()
    values = _lower_keys(_read_toml(path), path) if named_path or os.path.lexists(path) else {}
    _drop_old_settings(values)
    origins = _apply_variables(values)
    if str(values.get("format", 1)) != "1":
        raise Refusal(f"{origins.get('format', path)}: format: this omcd reads format 1 only")
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        key, reason = _first_fault(error)
        where = f"{origins.get(key, path)}: {key}" if key else "settings"
        raise Refusal(f"{where}: {reason}") from None

    def anchor(key: str, given: str) -> str:
        """Make a path absolute. A relative path in the file starts from the file's folder."""
        start = "" if key in origins else path.parent
        return os.path.abspath(os.path.join(start, os.path.expanduser(given)))

    anchored: dict[str, object] = {
        key: tuple(anchor(key, given) for given in getattr(settings, key))
        for key in ("projects", "exclude", "claude_folders")
    }
    if settings.metrics_file:
        anchored["metrics_file"] = anchor("metrics_file", settings.metrics_file)
    return settings.model_copy(update=anchored)


def _drop_old_settings(values: dict[str, Any]) -> None:
    for key in _DROPPED_SETTINGS:
        values.pop(key, None)
    match values:
        case {"reflect": {"requests": list(requests)}}:
            for request in filter(lambda each: isinstance(each, dict), requests):
                request.pop("heading", None)  # It chose where a new rule went in the file.


def _first_fault(error: ValidationError) -> tuple[str, str]:
    """The first key that pydantic rejected, and what is wrong with it."""
    fault = error.errors()[0]
    key = ".".join(part for part in fault["loc"] if isinstance(part, str))
    match fault["type"]:
        case "extra_forbidden":
            close = difflib.get_close_matches(key, _annotations(), n=1)
            return key, f"unknown setting; did you mean {close[0]}?" if close else "unknown setting"
        # For these two, pydantic's own message speaks of Python's types, not TOML's.
        case "tuple_type":
            return key, 'must be a list, such as ["a", "b"]'
        case "model_type":
            return key, "must be a table"
    return key, fault["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.is_fifo():
            raise Refusal(f"{path}: is a pipe, not a settings file")
        with path.open("rb") as file:
            raw = file.read(_MAX_FILE_BYTES + 1)
        if len(raw) > _MAX_FILE_BYTES:
            raise Refusal(f"{path}: is over 1 MiB, too large for a settings file")
        return tomllib.loads(raw.decode("utf-8-sig"))
    except OSError as error:
        raise Refusal(f"cannot read settings: {explain(error)}") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path}: is not UTF-8; save it as UTF-8") from None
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
    """Put keys in lower case, so that OMC's spelling, as in AGENT_STALE_THRESHOLD, works too."""
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise Refusal(f"{path}: {key.lower()}: is given twice")
        is_section = isinstance(value, dict) and not nested
        lowered[key.lower()] = _lower_keys(value, path, nested=True) if is_section else value
    return lowered


def _annotations() -> dict[str, object]:
    own = {key: kind for key, kind in Settings.__annotations__.items() if key != "reflect"}
    return own | {f"reflect.{key}": kind for key, kind in ReflectSettings.__annotations__.items()}


def _apply_variables(values: dict[str, Any]) -> dict[str, str]:
    """Lay OMCD_* variables over `values`, and return the variable behind each key set."""
    annotations = _annotations()
    keys = {key.replace(".", "_").upper(): key for key in annotations}
    origins = {}
    for variable, text in os.environ.items():
        if not variable.startswith(_VARIABLE_PREFIX) or not text:
            continue
        name = variable.removeprefix(_VARIABLE_PREFIX).replace("__", "_")
        if name.lower() in _DROPPED_SETTINGS:
            continue
        if name not in keys:
            # Other programs may use the prefix too, so refuse only what looks like a typo.
            if close := difflib.get_close_matches(name, keys, n=1, cutoff=0.75):
                raise Refusal(f"{variable}: unknown setting; did you mean OMCD_{close[0]}?")
            continue
        key = keys[name]
        section, _, leaf = key.rpartition(".")
        table = values.setdefault(section, {}) if section else values
        if isinstance(table, dict):
            is_list = get_origin(annotations[key]) is tuple
            table[leaf] = _parse_list(variable, text, annotations[key]) if is_list else text.strip()
            origins[key] = variable
    return origins


def _parse_list(variable: str, text: str, annotation: object) -> object:
    if not text.lstrip().startswith("["):
        # Split at commas only in a list of fixed words, since a path or a URL may hold one.
        is_words = get_origin(get_args(annotation)[0]) is Literal
        return text.replace(",", " ").split() if is_words else [text]
    try:
        return json.loads(text)
    except ValueError:
        raise Refusal(f'{variable}: must be one value or a JSON list, as in ["a", "b"]') from None
