"""The markers that the brake's hook looks for, one for each process that is paused or stopped."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from pydantic import AwareDatetime, Field

from omcd.config.paths import data_folder
from omcd.host.processes import probe_remembered
from omcd.host.reading import Unreadable, list_names, read_bytes
from omcd.host.writing import remove, write_atomically
from omcd.model.events import SessionPaused
from omcd.model.facts import Pause, Probe
from omcd.model.stored import Stored

_SUFFIX = ".marker"
_MAX_BYTES = 1 << 16


class Marker(Stored):
    kind: Literal["pause", "halt"] = Field(alias="kind")  # On disk, a stop is called "halt".
    action_id: str = Field(alias="action_id")
    at: AwareDatetime = Field(alias="at")
    reason: SessionPaused = Field(alias="reason")
    pid: int = Field(alias="pid")
    identity: str | None = Field(alias="identity")
    session_id: str = Field(alias="session_id")
    format: Literal[1] = Field(1, alias="format")


def brake_folder() -> str:
    return str(data_folder() / "brake")


def marker_path(pid: int) -> str:
    return f"{brake_folder()}/{pid}{_SUFFIX}"


def write_marker(marker: Marker, for_hook: Sequence[object]) -> None:
    """The hook reads the first lines, which brake.sh names. omcd reads the last."""
    values = (marker.kind, marker.action_id, marker.session_id, *for_hook, marker.to_json())
    lines = (str(value).replace("\n", " ") + "\n" for value in values)
    write_atomically(marker_path(marker.pid), os.fsencode("".join(lines)))


def read_marker(path: str) -> Marker | None:
    with suppress(FileNotFoundError, Unreadable, ValueError):
        last_line = read_bytes(path, _MAX_BYTES).rstrip().rpartition(b"\n")[2]
        return Marker.model_validate(json.loads(last_line))
    return None


def marker_paths() -> list[str]:
    with suppress(Unreadable):
        return [
            f"{brake_folder()}/{name}"
            for name in list_names(brake_folder())
            if name.endswith(_SUFFIX)
        ]
    return []


def read_markers() -> list[Marker]:
    return list(filter(None, map(read_marker, marker_paths())))


def read_pauses() -> dict[int, Pause]:
    pauses = (marker for marker in read_markers() if marker.kind == "pause")
    return {m.pid: Pause(m.identity, m.action_id, m.at, m.reason) for m in pauses}


def is_marker_of(path: str, action_id: str) -> bool:
    marker = read_marker(path)
    return marker is not None and marker.action_id == action_id


def remove_marker(path: str) -> None:
    remove(path)
    shutil.rmtree(f"{path}.seen", ignore_errors=True)


def forget_markers() -> None:
    """Remove those whose process is gone. The caller holds omcd's lock."""
    for marker in read_markers():
        if probe_remembered(marker.pid, marker.identity) is Probe.GONE:
            remove_marker(marker_path(marker.pid))


def live_markers() -> list[Marker]:
    return [m for m in read_markers() if probe_remembered(m.pid, m.identity) is not Probe.GONE]
