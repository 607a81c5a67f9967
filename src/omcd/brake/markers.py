"""The markers that the brake's hook looks for, and the receipts that it leaves.

A paused or stopped process has a marker. A paused session has a copy, which its next process obeys.
One Codex process may run many sessions, so there only the session has a marker.
"""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal

from omcd.base.errors import Refusal
from omcd.config.paths import data_folder
from omcd.host.processes import probe, probe_remembered
from omcd.host.reading import Unreadable, list_names, modified_at, read_bytes, status_of
from omcd.host.values import is_safe_name
from omcd.host.writing import remove, write_atomically
from omcd.model.events import SessionPaused
from omcd.model.facts import Pause, Probe, Process
from omcd.model.stored import AwareTime, Stored
from omcd.model.verdicts import Brake

_SUFFIX = ".marker"
_SESSION_SUFFIX = ".session"
_MAX_BYTES = 1 << 16


class Marker(Stored):
    kind: Literal["pause", "halt"]  # On disk, a stop is called "halt".
    action_id: str
    at: AwareTime
    reason: SessionPaused
    pid: int
    identity: str | None  # None if only the session has a marker.
    session_id: str
    format: Literal[1] = 1


def brake_folder() -> str:
    return str(data_folder() / "brake")


def _process_path(pid: int) -> str:
    return f"{brake_folder()}/{pid}{_SUFFIX}"


def _session_path(session_id: str) -> str | None:
    return f"{brake_folder()}/{session_id}{_SESSION_SUFFIX}" if is_safe_name(session_id) else None


def marker_path(brake: Brake) -> str:
    """The file that puts a brake on. Raises Refusal."""
    if not brake.account.holds_requests:
        return _process_path(brake.process.pid)
    if (path := _session_path(brake.process.session_id)) is None:
        raise Refusal("the session's id cannot be the name of a file")
    return path


def write_marker(path: str, marker: Marker, for_hook: Sequence[object]) -> None:
    """Write a marker. The hook reads the first lines, which brake.sh names, and omcd the last."""
    values = (marker.kind, marker.action_id, marker.session_id, *for_hook, marker.to_json())
    content = os.fsencode("".join(str(value).replace("\n", " ") + "\n" for value in values))
    write_atomically(path, content)
    if (copy := _session_path(marker.session_id)) and copy != path:
        # A stop takes the place of a pause, and ends with its process.
        write_atomically(copy, content) if marker.kind == "pause" else remove(copy)


def read_markers() -> dict[str, Marker]:
    """Every marker, by its path."""
    found = {}
    with suppress(Unreadable):
        for name in list_names(brake_folder()):
            with suppress(FileNotFoundError, Unreadable, ValueError):
                if name.endswith((_SUFFIX, _SESSION_SUFFIX)):
                    content = read_bytes(path := f"{brake_folder()}/{name}", _MAX_BYTES)
                    found[path] = Marker.load(json.loads(content.rstrip().rpartition(b"\n")[2]))
    return found


def is_on(action_id: str) -> bool:
    return any(marker.action_id == action_id for marker in read_markers().values())


def remove_markers(action_id: str) -> None:
    for path, marker in read_markers().items():
        if marker.action_id == action_id:
            remove(path)
            shutil.rmtree(f"{path}.seen", ignore_errors=True)  # An earlier script kept these.
    shutil.rmtree(f"{brake_folder()}/{action_id}.receipts", ignore_errors=True)


def _has_gone(marker: Marker) -> bool:
    if marker.identity is None:
        return probe(marker.pid) is Probe.GONE
    return probe_remembered(marker.pid, marker.identity) is Probe.GONE


def standing_markers() -> list[Marker]:
    """One marker for each action that holds a process, or will hold a session that comes back."""
    markers = read_markers().items()
    standing = (m for path, m in markers if path.endswith(_SESSION_SUFFIX) or not _has_gone(m))
    return list({marker.action_id: marker for marker in standing}.values())


def forget_markers(before: datetime) -> None:
    """Remove the markers that can hold nothing any more. The caller holds omcd's lock."""
    kept = {m.action_id for m in standing_markers() if m.at >= before or not _has_gone(m)}
    for marker in read_markers().values():
        if marker.action_id not in kept:
            remove_markers(marker.action_id)


class Brakes:
    """The markers and receipts at one moment."""

    def __init__(self) -> None:
        self._markers = read_markers()

    def marker_of(self, process: Process) -> Marker | None:
        if not self._markers or process.probe is not Probe.RUNNING:
            return None
        own = self._markers.get(_process_path(process.pid))
        if own and own.identity == process.identity:
            return own
        return self._markers.get(_session_path(process.session_id) or "")

    def put_on(self, process: Process) -> Process:
        if (marker := self.marker_of(process)) is None:
            return process
        if marker.kind == "halt":
            return process._replace(stopped_at=marker.at)
        receipt = None
        with suppress(Unreadable):
            receipt = status_of(f"{brake_folder()}/{marker.action_id}.receipts/{process.pid}/held")
        held_at = modified_at(receipt) if receipt else None
        return process._replace(pause=Pause(marker.action_id, marker.at, marker.reason, held_at))


def quota_files() -> list[str]:
    """What the status line's wrapper has left."""
    with suppress(Unreadable):
        return [f"{brake_folder()}/{n}" for n in list_names(brake_folder()) if n.endswith(".quota")]
    return []
