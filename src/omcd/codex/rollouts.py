"""Codex's rollouts: where they lie, which are a person's, and their lines as entries."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from msgspec import Struct, field

from omcd.base.wording import count
from omcd.host.jsonl import Shape, read_head
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable
from omcd.host.values import as_folder, as_int, as_record, as_time
from omcd.model.facts import Record
from omcd.transcripts.entries import Call, Entry, Prompt, Reply, Result, ToolKind, text_of
from omcd.transcripts.reader import Identity, Parser, Search

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
# A shell command, as a string in a script's JavaScript.
_IN_SCRIPT = re.compile(r"""\bcmd["']?\s*:\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`)""")
_OUTPUT_LEAD = "\nOutput:\n"
# An editor's extension puts the open files before this.
_REQUEST_LEAD = "## My request for Codex:"
_TOOL_KINDS = {
    "apply_patch": ToolKind.EDIT,
    **dict.fromkeys(("exec", "exec_command", "shell", "shell_command"), ToolKind.SHELL),
}
_DECLINED = ("aborted by user", "exec command rejected by user", "patch rejected by user")


class _Item(Struct):
    type: str = ""
    content: object = None


class _Payload(Struct):
    type: str = ""
    id: str | None = None
    cwd: str | None = None
    source: object = None
    role: str | None = None
    message: object = None
    content: object = None
    item: _Item = field(default_factory=_Item)
    name: str | None = None
    call_id: str | None = None
    arguments: object = None
    input: object = None
    output: object = None


class _Line(Struct):
    type: str = ""
    timestamp: str | None = None
    payload: _Payload = field(default_factory=_Payload)


_LINE = Shape(_Line)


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
                identity = Codex().identify(path)
                yield from [identity.folder] if identity and identity.folder else ()


class Codex:
    name = "codex"
    tools: Mapping[str, ToolKind] = _TOOL_KINDS
    only_appends = True
    shape = _LINE

    def find(self, search: Search) -> list[str]:
        """All rollouts, since their names say nothing of the folder."""
        paths = list(_rollouts(search.unreadable))
        if packed := sum(path.endswith(".zst") for path in paths):
            rollouts = count(packed, "compressed rollout")
            search.unreadable.append(f"{rollouts} under {codex_home()}, of any repository")
        return [path for path in paths if path.endswith(".jsonl")]

    def recognises(self, first: Record) -> bool:
        return first.get("type") == "session_meta"

    def identify(self, path: str) -> Identity | None:
        """Go by the first `session_meta`. A fork repeats its parent's after its own."""
        if (first := next(read_head(path, _LINE), None)) is None:
            return None
        meta = first.payload
        return Identity(
            session=meta.id or os.path.basename(path).removesuffix(".jsonl"),
            folder=as_folder(meta.cwd),
            is_machinery="subagent" in as_record(meta.source),
            first_time=first.timestamp or "",
        )

    def parser(self, session: str) -> Parser:  # noqa: ARG002
        return _entries_of


def _entries_of(line: _Line, offset: int) -> Sequence[Entry]:
    payload, at = line.payload, as_time(line.timestamp)
    match line.type, payload.type:
        case "event_msg", "user_message":
            return _prompt(line, offset, text_of(payload.message))
        case "event_msg", "item_completed" if payload.item.type in ("UserMessage", "userMessage"):
            return _prompt(line, offset, text_of(payload.item.content))
        case "response_item", "message" if payload.role == "assistant":
            return (Reply(at, offset, _key(line.timestamp, text_of(payload.content))),)
        case "response_item", "function_call" | "custom_tool_call":
            call = _call(payload, at, offset)
            return Reply(at, offset, f"call {call.id}"), call
        case "response_item", "function_call_output" | "custom_tool_call_output":
            return (_result(payload, at, offset),)
    return ()


def _key(time: object, text: str) -> str:
    return hashlib.sha256(json.dumps([time, text]).encode()).hexdigest()


def _prompt(line: _Line, offset: int, said: str) -> Sequence[Entry]:
    typed = said.rpartition(_REQUEST_LEAD)[2].strip()
    key = _key(line.timestamp, said)
    return (Prompt(as_time(line.timestamp), offset, key, typed),) if typed else ()


def _parsed(text: object) -> Record:
    with suppress(ValueError, RecursionError):
        return as_record(json.loads(text)) if isinstance(text, str) and text[:1] == "{" else {}
    return {}


def _unquoted(literal: str) -> str:
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], literal[1:-1])


def _call(payload: _Payload, at: datetime | None, offset: int) -> Call:
    arguments = dict(_parsed(payload.arguments))
    command = arguments.get("cmd") or arguments.get("command")
    if payload.name == "exec" and isinstance(payload.input, str):
        command = "\n".join(map(_unquoted, _IN_SCRIPT.findall(payload.input)))
    elif isinstance(command, list):
        words = list(map(str, command))
        command = words[-1] if words[1:2] in (["-c"], ["-lc"]) else shlex.join(words)
    given = json.dumps(arguments | {"command": command}).encode()
    return Call(at, offset, str(payload.call_id), payload.name or "a tool", given)


def _result(payload: _Payload, at: datetime | None, offset: int) -> Result:
    call_id, text = str(payload.call_id), text_of(payload.output)
    wrapped = _parsed(text)
    if "metadata" in wrapped:
        code = as_int(as_record(wrapped["metadata"]).get("exit_code"))
        text = text_of(wrapped.get("output"))
    else:
        heading, lead, body = text.partition(_OUTPUT_LEAD)
        exited = _EXIT_CODE.search(heading) if lead else None
        code, text = int(exited[1]) if exited else None, body if lead else text
        if "exit_code" in (printed := _parsed(text.strip())):  # A script printed the whole result.
            code, text = as_int(printed["exit_code"]), text_of(printed.get("output"))
    if text.startswith(_DECLINED):
        return Result(at, offset, call_id, call_id, declined=True)
    error = f"Exit code {code}\n{text}" if code else None
    return Result(at, offset, call_id, call_id, json.dumps(text).encode(), error)
