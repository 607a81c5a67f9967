"""Sends a message to a live session's inbox, a Unix socket. Only the transcript shows receipt."""

import json
import socket
import struct
import sys
from contextlib import suppress

from omcd.base.errors import Failure, explain
from omcd.claude.source import ClaudeTranscripts
from omcd.host.processes import probe_remembered
from omcd.host.reading import Unreadable
from omcd.model.facts import Probe, Problem, Process
from omcd.transcripts.entries import MessageQueued
from omcd.transcripts.parts import digest
from omcd.transcripts.reader import EntryReader, position_at

# A message of this size fits a socket's buffer on every system, so sending never blocks.
MAX_MESSAGE_BYTES = 4000
NO_INBOX = Problem(
    "it has no inbox, as under --bare, on a cloud provider or in an old version",
    "type in it yourself",
)
# Asks for the pid at a socket's other end: LOCAL_PEERPID on macOS, SO_PEERCRED on Linux.
_PEER_OPTION = (
    (0, 2, 4) if sys.platform == "darwin" else (socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
)


def inbox_record(text: str) -> bytes:
    record = {"type": "user", "message": {"role": "user", "content": text}}
    return json.dumps(record, ensure_ascii=False).encode(errors="replace") + b"\n"


def send(process: Process, text: str) -> None:
    """Send a message to a process's inbox. A Failure means that it was not delivered."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as inbox:
            inbox.setblocking(False)
            inbox.connect(process.inbox or "")
            [owner] = struct.unpack_from("i", inbox.getsockopt(*_PEER_OPTION))
            if (
                owner != process.pid
                or probe_remembered(owner, process.identity) is not Probe.RUNNING
            ):
                raise Failure(f"its inbox, {process.inbox}, belongs to another process")
            inbox.sendall(inbox_record(text))
    except (OSError, ValueError) as error:
        raise Failure(f"its inbox, {process.inbox}, cannot be reached: {explain(error)}") from None


def has_taken(path: str, start: int, text_digest: int) -> bool:
    """Whether a transcript shows the message with this digest as queued, after offset `start`."""
    with suppress(FileNotFoundError, Unreadable):
        reader = EntryReader(ClaudeTranscripts(), "", path, position_at(path, start))
        messages = (each.text.strip() for each in reader if isinstance(each, MessageQueued))
        return text_digest in map(digest, messages)
    return False
