"""OMC's cancel signal, which makes a session's Stop hook pass."""

import json
import os
from contextlib import suppress
from datetime import datetime, timedelta

from omcd.base.errors import Failure
from omcd.base.wording import iso
from omcd.host.reading import Unreadable, read_object_or_empty
from omcd.host.values import as_time
from omcd.host.writing import make_private_folder, write_atomically
from omcd.omc import names
from omcd.omc.locks import upstream_lock, wait_until_free
from omcd.omc.writing import check_inside

_CANCEL_SIGNAL_LIFE = timedelta(seconds=30)  # Upstream ignores a signal that claims more.
_SIGNAL_SOURCE = "omcd"


def cancel_signal_path(root: str, session_id: str) -> str:
    return f"{names.session_folder(root, session_id)}/{names.CANCEL_SIGNAL}"


def send_cancel_signal(root: str, path: str, now: datetime, size_limit: int) -> None:
    """Let the session's Stop hook pass for 30 s, even if it has written a mode back."""
    check_inside(root, path)
    make_private_folder(os.path.dirname(path))
    try:
        current = read_object_or_empty(path, size_limit)
    except Unreadable:
        return  # What cannot be read is never overwritten, and the edit alone stops the mode.
    expiry = as_time(current.get("expires_at"))
    if current.get("source") != _SIGNAL_SOURCE and expiry and expiry > now:
        return
    signal = {
        "active": True,
        "requested_at": iso(now),
        "expires_at": iso(now + _CANCEL_SIGNAL_LIFE),
        # Upstream wants a digest of the state with "autopilot", and obeys any other name.
        "mode": "all",
        "source": _SIGNAL_SOURCE,
    }
    wait_until_free(path)
    with upstream_lock(path):
        write_atomically(path, json.dumps(signal, indent=2).encode())


def withdraw_cancel_signal(root: str, path: str, size_limit: int) -> None:
    # A signal that stays expires by itself.
    with suppress(OSError, Failure):
        check_inside(root, path)
        with upstream_lock(path):
            if read_object_or_empty(path, size_limit).get("source") == _SIGNAL_SOURCE:
                os.unlink(path)
