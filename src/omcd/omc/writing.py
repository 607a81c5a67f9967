"""Writes OMC's state files and cancel signals, holding OMC's locks for only milliseconds."""

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta

from omcd.base.errors import Failure
from omcd.base.paths import is_within
from omcd.base.wording import iso
from omcd.host.reading import Unreadable, decode, parse_object, read_bytes, read_object_or_empty
from omcd.host.values import as_time
from omcd.host.writing import Busy, make_private_folder, staging, sync_folder, write_atomically
from omcd.model.events import StateUnreadable
from omcd.omc.edits import Document
from omcd.omc.locks import upstream_lock, wait_until_free

_ATTEMPTS = 5
# An edit moves the mtime just enough for caches to notice, so that it never looks like activity.
_MTIME_STEP_NS = 1_000_000
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_CANCEL_SIGNAL_LIFE = timedelta(seconds=30)  # OMC ignores a signal with a longer life.
_SIGNAL_SOURCE = "omcd"


class Outdated(Exception):
    """The files have changed since omcd decided to act, so nothing was written."""


def check_inside(root: str, path: str) -> None:
    if not is_within(os.path.realpath(os.path.dirname(path)), root):
        raise Failure(f"{path} lies behind a symbolic link that leaves {root}")


def _encode(path: str, document: Document, original: bytes) -> bytes:
    """Encode JSON with the original's indent and line ends, but no BOM, which OMC cannot read."""
    indent = re.search(rb"\n([ \t]+)", original)
    try:
        text = json.dumps(
            document,
            ensure_ascii=False,
            allow_nan=False,
            indent=indent[1].decode() if indent else None,
            separators=(",", ": ") if indent else (",", ":"),
        )
    except ValueError:
        raise Unreadable(
            path, StateUnreadable.WRONG_SHAPE, "holds a number too large to write back"
        ) from None
    text = _LONE_SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    text += "\n" if original.endswith(b"\n") else ""
    return (text.replace("\n", "\r\n") if b"\r\n" in original else text).encode()


def rewrite(
    root: str,
    paths: Sequence[str],
    change: Callable[[dict[str, Document]], None],
    size_limit: int,
    confirm: Callable[[], None] = lambda: None,
) -> None:
    """Let `change` edit these files' JSON, and replace the files unless they changed meanwhile.

    The slow work is done before the locks are taken. `change` runs again on each retry, and
    `confirm` runs under the locks. Either may raise to cancel the write.
    """
    for attempt in range(1, _ATTEMPTS + 1):
        for path in paths:
            check_inside(root, path)
            wait_until_free(path)
        try:
            return _try_rewrite(paths, change, size_limit, confirm)
        except Busy:
            if attempt == _ATTEMPTS:
                raise
    return None


def _try_rewrite(
    paths: Sequence[str],
    change: Callable[[dict[str, Document]], None],
    size_limit: int,
    confirm: Callable[[], None],
) -> None:
    originals = {path: read_bytes(path, size_limit) for path in paths}
    try:
        documents = {path: parse_object(path, decode(path, originals[path])) for path in paths}
    except Unreadable as problem:
        raise Busy(f"{problem}; a hook may be writing it") from None
    change(documents)
    with ExitStack() as cleanup:
        staged = {}
        for path in paths:
            content = _encode(path, documents[path], originals[path])
            mtime_ns = os.stat(path).st_mtime_ns + _MTIME_STEP_NS
            staged[path] = cleanup.enter_context(staging(path, content, mtime_ns=mtime_ns))
        for path in paths:
            cleanup.enter_context(upstream_lock(path))
        confirm()
        for path in paths:
            if read_bytes(path, size_limit) != originals[path]:
                raise Busy(f"{path} keeps changing")
        for path in paths:
            os.replace(staged[path], path)
    for folder in {os.path.dirname(path) for path in paths}:
        sync_folder(folder)


def send_cancel_signal(root: str, path: str, now: datetime, size_limit: int) -> None:
    """Make OMC's Stop hook let the session stop for 30 s, even if a hook turns a mode back on."""
    check_inside(root, path)
    make_private_folder(os.path.dirname(path))
    try:
        current = read_object_or_empty(path, size_limit)
    except Unreadable:
        return  # Never overwrite an unreadable file. Switching the mode off also stops it.
    expiry = as_time(current.get("expires_at"))
    if current.get("source") != _SIGNAL_SOURCE and expiry and expiry > now:
        return
    signal = {
        "active": True,
        "requested_at": iso(now),
        "expires_at": iso(now + _CANCEL_SIGNAL_LIFE),
        # For "autopilot", OMC demands a digest of the state. Any other name needs none.
        "mode": "all",
        "source": _SIGNAL_SOURCE,
    }
    wait_until_free(path)
    with upstream_lock(path):
        write_atomically(path, json.dumps(signal, indent=2).encode())


def withdraw_cancel_signal(root: str, path: str, size_limit: int) -> None:
    # Errors are ignored, since a signal that cannot be removed expires within 30 s anyway.
    with suppress(OSError, Failure):
        check_inside(root, path)
        with upstream_lock(path):
            if read_object_or_empty(path, size_limit).get("source") == _SIGNAL_SOURCE:
                os.unlink(path)
