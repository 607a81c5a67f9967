"""Installs the scripts that the hook runs, and leaves them the markers that they obey."""

import math
import os
import shlex
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

from omcd.base.paths import is_within
from omcd.base.wording import iso
from omcd.brake.markers import Marker, brake_folder, marker_path, write_marker
from omcd.config.settings import Settings
from omcd.host.processes import probe_remembered
from omcd.host.reading import status_of
from omcd.host.writing import TEMP_MARK, make_private_folder, remove, write_atomically
from omcd.model.events import Reason, SessionPaused
from omcd.model.facts import Probe
from omcd.model.verdicts import Brake

SCRIPTS = Path(__file__).parent
_START_SECONDS = 10
_LATEST_WRITE = timedelta(minutes=2)  # How late a prompt may reach its transcript.


def folder_word() -> str:
    """The brake's folder for a shell, by way of $HOME so that machines can share it."""
    folder, home = brake_folder(), os.path.expanduser("~").rstrip("/")
    is_at_home = home and is_within(folder, home)
    return f'"$HOME"{shlex.quote(folder.removeprefix(home))}' if is_at_home else shlex.quote(folder)


def write_scripts() -> None:
    """Write the hook's scripts, and the link `omcd` without which it holds nothing."""
    folder = brake_folder()
    make_private_folder(folder)
    for name in ("brake.sh", "quota.sh"):
        write_atomically(f"{folder}/{name}", (SCRIPTS / name).read_bytes())
    remove(staged := f"{folder}/{TEMP_MARK}{os.getpid()}")
    os.symlink("brake.sh", staged)
    os.replace(staged, f"{folder}/omcd")


def renew_scripts() -> None:
    """Replace an earlier release's link, which led into a package that may have moved."""
    link = f"{brake_folder()}/omcd"
    if os.path.islink(link) and os.readlink(link) != "brake.sh":
        write_scripts()


def has_script() -> bool:
    return os.path.exists(f"{brake_folder()}/brake.sh") and os.path.exists(f"{brake_folder()}/omcd")


def put_brake_on(
    brake: Brake, reason: Reason, action_id: str, at: datetime, settings: Settings
) -> bool:
    """Leave a marker, unless the pid has gone to another process since the look."""
    process = brake.process
    write_scripts()
    # The script tells a process from a later one in its own way.
    ask = ["/bin/sh", f"{brake_folder()}/brake.sh", "start", str(process.pid)]
    start = subprocess.check_output(ask, text=True, timeout=_START_SECONDS).strip()
    # A marker that names only a session cannot hold a stranger that has taken over the pid.
    identity = None if brake.account.holds_requests else process.identity
    is_stranger = identity and probe_remembered(process.pid, identity) is not Probe.RUNNING
    if not start or is_stranger:
        return False
    marker = Marker(
        kind="pause" if isinstance(reason, SessionPaused) else "halt",
        action_id=action_id,
        at=at,
        reason=SessionPaused(reason.value),
        pid=process.pid,
        identity=identity,
        session_id=process.session_id,
    )
    limit = math.ceil(settings.unattended_pause_limit.total_seconds())
    unattended = 0 if marker.reason is SessionPaused.REQUESTED else limit
    status = status_of(brake.transcript) if brake.transcript else None
    place = iso(at), status.st_size if status else 0, brake.transcript or ""
    entry = f"{brake.account.registry}/{process.pid}.json", process.prompted_at or ""
    for_hook = start, unattended, *place, *entry, iso(at - _LATEST_WRITE)
    write_marker(marker_path(brake), marker, for_hook)
    return True
