"""Where omcd's settings and its own files lie."""

import os
from pathlib import Path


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


def daemon_lock_path() -> Path:
    return data_folder() / "daemon.lock"
