"""Codex's tool calls and their results, as entries. `parser.py` explains scripts and yields."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from operator import itemgetter

from omcd.codex.records import CompletedItem, Payload
from omcd.host.values import as_int, as_list, as_record
from omcd.model.facts import Record
from omcd.transcripts.entries import Artifact, Call, Entry, Result, Todos, ToolKind, text_of

SCRIPT = "exec"  # The tool that runs JavaScript, which in turn calls the others.
TOOL_KINDS = {
    "apply_patch": ToolKind.EDIT,
    **dict.fromkeys((SCRIPT, "exec_command", "shell", "shell_command"), ToolKind.SHELL),
    "request_user_input": ToolKind.QUESTION,
    "wait_agent": ToolKind.DELEGATE,
}
_WAITS = ("sleep", "wait", "wait_agent", "write_stdin")
_LONGEST_WAIT_MS = 12 * 3600 * 1000
SCRIPT_YIELD_MS = 30_000  # Unless Codex's settings, or the script's first line, say otherwise.
_COMMAND_YIELD_MS = 30_000  # At most, whatever the call asks for.
_WAIT_YIELD_MS = 10_000  # Unless the call says otherwise.
_SCRIPT_OPTIONS = re.compile(r"\s*// @exec:(.*)")
_STATED_YIELD = re.compile(r"if the script is still running\. Defaults to (\d{1,15}) ms")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_STILL_RUNS = re.compile(r"^(?:Process|Script) running with \w+ ID (\w+)", re.MULTILINE)
# A shell command, as a string in a script.
_IN_SCRIPT = re.compile(r"""\bcmd["']?\s*:\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`)""")
_OUTPUT_LEAD = "\nOutput:\n"
_DECLINED = ("aborted by user", "exec command rejected by user", "patch rejected by user")
_DENIED = re.compile(r"approval request failed|approval policy is|rejected by user approval")
_PATCHED = re.compile(r"^[AMD] (.+)$", re.MULTILINE)
_COMMIT = re.compile(r"^\[[^\]\n]+ ([0-9a-f]{7,40})\] ", re.MULTILINE)
_PULL_REQUEST = re.compile(r"^https://\S+/pull/\d+$", re.MULTILINE)


def _parsed(text: object) -> Record:
    with suppress(ValueError, RecursionError):
        return as_record(json.loads(text)) if isinstance(text, str) and text[:1] == "{" else {}
    return {}


def _unquoted(literal: str) -> str:
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], literal[1:-1])


def commands_in(script: str) -> list[str]:
    """The shell commands that a script spells out. One that it computes shows only at its end."""
    return list(map(_unquoted, _IN_SCRIPT.findall(script)))


def command_text(command: object) -> str:
    if not isinstance(command, list):
        return text_of(command)
    words = list(map(str, command))
    return words[-1] if words[1:2] in (["-c"], ["-lc"]) else shlex.join(words)


def call_of(payload: Payload, at: datetime | None, offset: int) -> Call:
    tool = payload.name or ("shell" if payload.type == "local_shell_call" else "a tool")
    text = text_of(payload.input)
    arguments = dict(_parsed(payload.arguments) or as_record(payload.action))
    arguments |= {"input": text} if text else {}
    command = command_text(arguments.get("cmd") or arguments.get("command"))
    if tool == SCRIPT:
        command = "\n".join(commands_in(text))
    waits = None
    if tool in _WAITS or (tool == SCRIPT and not command and "write_stdin" in text):
        asked = as_int(arguments.get("duration_ms")) or 0
        waits = timedelta(milliseconds=min(max(asked, 0), _LONGEST_WAIT_MS))
    kind = TOOL_KINDS.get(tool, ToolKind.OTHER)
    given = json.dumps(arguments | {"command": command}).encode()
    target = itemgetter("command") if kind is ToolKind.SHELL else None
    return Call(at, offset, str(payload.call_id), tool, given, kind, target, waits)


def yield_ms_of(call: Call, script_default: int) -> int | None:
    """How long Codex lets a call run before it returns, or None if it runs to its end."""
    if call.tool == "exec_command":
        return _COMMAND_YIELD_MS
    if call.tool == SCRIPT:
        first_line = _SCRIPT_OPTIONS.match(text_of(call.input.get("input")))
        options, default = _parsed(first_line and first_line[1].strip()), script_default
    elif call.tool == "wait":
        options, default = call.input, _WAIT_YIELD_MS
    else:
        return None
    asked = options.get("yield_time_ms")
    asked = default if asked is None else asked
    return int(asked) if isinstance(asked, int | float) and 0 <= asked <= _LONGEST_WAIT_MS else None


def stated_script_yield_ms(tools: object) -> int | None:
    """When scripts yield under the user's settings. Codex says so in the tool's description."""
    stated = _STATED_YIELD.search(str(tools))
    return int(stated[1]) if stated else None


def result_of(payload: Payload, at: datetime | None, offset: int) -> Result:
    """A call's result. Codex's heading is left out, since its timings would hide a repetition."""
    call_id, text = str(payload.call_id), text_of(payload.output)
    wrapped, heading, task_id = _parsed(text), "", None
    if "metadata" in wrapped:
        code = as_int(as_record(wrapped["metadata"]).get("exit_code"))
        text = text_of(wrapped.get("output"))
    else:
        heading, lead, body = text.partition(_OUTPUT_LEAD)
        exited = _EXIT_CODE.search(heading) if lead else None
        code, text = int(exited[1]) if exited else None, body if lead else text
        task_id = running[1] if (running := _STILL_RUNS.search(heading)) else None
        printed = _parsed(text.strip())
        if "exit_code" in printed or "chunk_id" in printed:  # A script printed a command's JSON.
            code, text = as_int(printed.get("exit_code")), text_of(printed.get("output"))
    if text.startswith(_DECLINED):
        return Result(at, offset, call_id, call_id, declined=True)
    if code is None and heading.startswith(("Script failed", "exec_command failed")):
        is_denied = bool(_DENIED.search(text))
        return Result(at, offset, call_id, call_id, error=text.strip(), is_denied=is_denied)
    return _ended(at, offset, call_id, code, text, task_id)


def _ended(
    at: datetime | None, offset: int, call_id: str, code: int | None, text: str, task: str | None
) -> Result:
    error = f"Exit code {code}\n{text}" if code else None
    output, has_code = json.dumps(text).encode(), code is not None
    return Result(at, offset, call_id, call_id, output, error, has_exit_code=has_code, task_id=task)


def steps_of_command(
    item: CompletedItem, began: datetime | None, at: datetime | None, offset: int
) -> Iterator[Entry]:
    """The call and the result of a script's command, which Codex records only at its end."""
    command, text = command_text(item.command), item.aggregated_output or ""
    given = json.dumps({"command": command}).encode()
    yield Call(began, offset, item.id, "exec_command", given, ToolKind.SHELL, itemgetter("command"))
    yield _ended(at, offset, item.id, item.exit_code, text, None)
    yield from made_in(text, at, offset) if makes_something(command) else ()


def steps_of_edits(paths: Iterable[str], at: datetime | None, offset: int) -> Iterator[Entry]:
    """A call for each file that a patch has changed."""
    for path in paths:
        call_id, given = f"edit {at} {path}", json.dumps({"file_path": path}).encode()
        yield Call(
            at, offset, call_id, "apply_patch", given, ToolKind.EDIT, itemgetter("file_path")
        )
        yield Result(at, offset, call_id, call_id)


def files_patched(result: Result, folder: str) -> list[str]:
    if not bytes(result.output).startswith(b'"Success. Updated'):
        return []
    return [os.path.join(folder, path) for path in _PATCHED.findall(result.text)]


def makes_something(command: str) -> bool:
    return ("git " in command and " commit" in command) or "gh pr create" in command


def made_in(output: str, at: datetime | None, offset: int) -> Iterator[Artifact]:
    yield from (Artifact(at, offset, "commit", name) for name in _COMMIT.findall(output))
    yield from (Artifact(at, offset, "pull_request", url) for url in _PULL_REQUEST.findall(output))


def todos_of(plan: Call) -> Todos:
    steps = map(as_record, as_list(plan.input.get("plan")))
    are_open = {str(place): step.get("status") != "completed" for place, step in enumerate(steps)}
    return Todos(plan.at, plan.offset, are_open, is_own_list=True)
