"""Codex's rollouts: where they lie, which are a person's, and their lines as entries."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from omcd.host.jsonl import read_head
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable
from omcd.host.values import as_int, as_record, as_text
from omcd.model.facts import Record
from omcd.sessions.claude.home import as_folder
from omcd.sessions.entries import Call, Entry, Prompt, Reply, Result, text_of
from omcd.sessions.source import Identity, Parser, Search
from omcd.wording import count

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_OUTPUT_LEAD = "\nOutput:\n"
# An editor's extension puts the open files before this.
_REQUEST_LEAD = "## My request for Codex:"
_DECLINED = ("aborted by user", "exec command rejected by user", "patch rejected by user")


def codex_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex"))


def _rollouts(unreadable: list[str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            unreadable.append(f"{error.filename} cannot be read: {error.strerror}")

    for top in (f"{codex_home()}/sessions", f"{codex_home()}/archived_sessions"):
        if mount := silent_mount(top):
            unreadable.append(f"{mount} is a mount that does not answer")
            continue
        for folder, _, names in os.walk(top, onerror=note):
            yield from (f"{folder}/{name}" for name in names if name.startswith("rollout-"))


def recent_codex_folders(since: datetime) -> Iterator[str]:
    for path in _rollouts([]):
        with suppress(OSError, Unreadable):
            if path.endswith(".jsonl") and os.stat(path).st_mtime >= since.timestamp():
                identity = Codex().identify(path, read_head(path))
                yield from [identity.folder] if identity and identity.folder else ()


class Codex:
    name = "codex"
    only_appends = True
    wanted_bytes = b""

    def find(self, search: Search) -> list[str]:
        """Their names say nothing of the folder, so all are given."""
        paths = list(_rollouts(search.unreadable))
        if packed := sum(path.endswith(".zst") for path in paths):
            rollouts = count(packed, "compressed rollout")
            search.unreadable.append(f"{rollouts} under {codex_home()}, of any repository")
        return [path for path in paths if path.endswith(".jsonl")]

    def recognises(self, first: Record) -> bool:
        return first.get("type") == "session_meta"

    def identify(self, path: str, head: Iterable[Record]) -> Identity | None:
        """A fork repeats its parent's `session_meta` after its own."""
        if (first := next(iter(head), None)) is None:
            return None
        meta = as_record(first.get("payload"))
        return Identity(
            session=as_text(meta.get("id")) or os.path.basename(path).removesuffix(".jsonl"),
            folder=as_folder(meta.get("cwd")),
            is_machinery="subagent" in as_record(meta.get("source")),
            first_time=as_text(first.get("timestamp")) or "",
        )

    def parser(self, session: str) -> Parser:  # noqa: ARG002
        return _entries_of


def _entries_of(line: Record) -> Sequence[Entry]:
    payload, time = as_record(line.get("payload")), line.get("timestamp")
    match line.get("type"), payload.get("type"):
        case "event_msg", "user_message":
            return _prompt(time, text_of(payload.get("message")))
        case "event_msg", "item_completed":
            item = as_record(payload.get("item"))
            is_typed = item.get("type") in ("UserMessage", "userMessage")
            return _prompt(time, text_of(item.get("content"))) if is_typed else ()
        case "response_item", "message" if payload.get("role") == "assistant":
            return (Reply(_key(time, text_of(payload.get("content"))), time, None),)
        case "response_item", "function_call" | "custom_tool_call":
            call = _call(payload)
            return Reply(f"call {call.id}", time, None), call
        case "response_item", "function_call_output" | "custom_tool_call_output":
            return (_result(time, payload),)
    return ()


def _key(time: object, text: str) -> str:
    return hashlib.sha256(json.dumps([time, text]).encode()).hexdigest()


def _prompt(time: object, said: str) -> Sequence[Entry]:
    typed = said.rpartition(_REQUEST_LEAD)[2].strip()
    return (Prompt(_key(time, said), time, typed),) if typed else ()


def _parsed(text: object) -> Record:
    with suppress(ValueError, RecursionError):
        return as_record(json.loads(text)) if isinstance(text, str) and text[:1] == "{" else {}
    return {}


def _call(payload: Record) -> Call:
    arguments = dict(_parsed(payload.get("arguments")))
    command = arguments.get("cmd") or arguments.get("command")
    if isinstance(command, list):
        words = list(map(str, command))
        command = words[-1] if words[1:2] in (["-c"], ["-lc"]) else shlex.join(words)
    tool = as_text(payload.get("name")) or "a tool"
    return Call(str(payload.get("call_id")), tool, arguments | {"command": command})


def _result(time: object, payload: Record) -> Result:
    call_id, text = str(payload.get("call_id")), text_of(payload.get("output"))
    wrapped = _parsed(text)
    if "metadata" in wrapped:
        code, text = (
            as_int(as_record(wrapped["metadata"]).get("exit_code")),
            text_of(wrapped.get("output")),
        )
    else:
        heading, lead, body = text.partition(_OUTPUT_LEAD)
        exited = _EXIT_CODE.search(heading) if lead else None
        code, text = int(exited[1]) if exited else None, body if lead else text
    if text.startswith(_DECLINED):
        return Result(call_id, time, call_id, declined=True)
    error = f"Exit code {code}\n{text}" if code else None
    return Result(call_id, time, call_id, error=error, output=text)
