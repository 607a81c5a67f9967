"""Putting a line in a live session's inbox. It never answers; its transcript shows what it took."""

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

# It fits a socket's buffer everywhere, so sending never waits.
MAX_MESSAGE_BYTES = 4000
NO_INBOX = Problem(
    "it has no inbox, as under --bare, on a cloud provider or in an old version",
    "type in it yourself",
)
# On macOS: SOL_LOCAL and LOCAL_PEERPID. On Linux the pid is the first of three numbers.
_PEER_OPTION = (
    (0, 2, 4) if sys.platform == "darwin" else (socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
)


def inbox_record(text: str) -> bytes:
    line = {"type": "user", "message": {"role": "user", "content": text}}
    return json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n"


def send(process: Process, text: str) -> None:
    """Put a line in a process's inbox. A Failure means that nothing has been taken."""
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
    """Whether a transcript shows a line, after the offset where it ended before."""
    with suppress(FileNotFoundError, Unreadable):
        reader = EntryReader(ClaudeTranscripts(), "", path, position_at(path, start))
        lines = (each.text.strip() for each in reader if isinstance(each, MessageQueued))
        return text_digest in map(digest, lines)
    return False
