"""One turn of `claude -p`, with no tools, hooks, attachments or transcript."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, NonNegativeFloat

from omcd.base.errors import explain
from omcd.base.redact import redact
from omcd.base.wording import clip, one_line, span
from omcd.config.settings import ReflectSettings
from omcd.host.values import as_list
from omcd.model.facts import Record

_ISOLATION = ("--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence")
_VARIABLES = {
    # Without this, an @path in the input makes Claude Code send that file.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    # By default even a 401 is tried for three minutes.
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000",
}
_MAX_OUTPUT_BYTES = 4 << 20
_COMPLAINT_LENGTH = 300


class Turn(NamedTuple):
    """Either an answer or a problem. A cost of None is unknown, not zero."""

    answer: Record | None = None
    problem: str | None = None
    cost: float | None = None


class _Printed(BaseModel):
    """The result that `claude -p` prints."""

    is_error: bool | None = None
    subtype: str | None = None
    result: str | None = None
    errors: list[str] = []
    total_cost_usd: NonNegativeFloat | None = None
    structured_output: dict[str, object] | None = None


def find_claude(settings: ReflectSettings) -> str | None:
    found = shutil.which(os.path.expanduser(settings.claude_path))
    return os.path.abspath(found) if found else None


def ask(
    settings: ReflectSettings, system_prompt: str, schema: Record, request: str, budget: float
) -> Turn:
    program = find_claude(settings)
    if program is None:
        return Turn(
            problem=f"{settings.claude_path} was not found; set reflect.claude_path", cost=0
        )
    # CLAUDECODE would make it refuse to start when omcd is run from inside a session.
    environment = {k: v for k, v in os.environ.items() if k != "CLAUDECODE"} | _VARIABLES
    with tempfile.TemporaryDirectory(
        prefix="omcd-analyser-", ignore_cleanup_errors=True
    ) as scratch:
        prompt, given, output, errors, empty = (
            Path(scratch, name) for name in ("analyser.md", "in", "out", "err", "empty")
        )
        prompt.write_text(system_prompt, encoding="utf-8")
        given.write_text(request, encoding="utf-8")
        empty.mkdir()
        command = [program, "-p", *_ISOLATION, "--system-prompt-file", str(prompt)]
        command += ["--model", settings.model, "--output-format", "json"]
        command += ["--json-schema", json.dumps(schema), "--max-turns", "3"]
        command += ["--max-budget-usd", f"{budget:.4f}"]
        with given.open("rb") as stdin, output.open("w+b") as stdout, errors.open("w+b") as stderr:
            try:
                process = subprocess.Popen(
                    command,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=empty,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                return Turn(problem=f"cannot start claude: {explain(error)}", cost=0)
            if not _ends_in_time(process, settings.turn_time_limit.total_seconds()):
                return Turn(problem=f"claude gave no answer in {span(settings.turn_time_limit)}")
            printed, complaint = (
                os.pread(f.fileno(), _MAX_OUTPUT_BYTES, 0) for f in (stdout, stderr)
            )
    return read_turn(process.returncode, printed, complaint)


def _ends_in_time(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    finally:
        # Nothing that it started may go on writing after the workspace has been checked.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return True


def read_turn(exit_code: int, printed: bytes, complaint: bytes) -> Turn:
    """Accept only exit 0 with no error and a structured answer: `subtype` says success anyway."""
    turn = _Printed()
    with suppress(ValueError, RecursionError):
        parsed = json.loads(printed)
        # With `verbose` in the user's settings, every message is printed and the result is last.
        turn = _Printed.model_validate(parsed[-1] if as_list(parsed) else parsed)
    cost = turn.total_cost_usd
    if exit_code == 0 and turn.is_error is False:
        if turn.structured_output is not None:
            return Turn(answer=turn.structured_output, cost=cost)
        return Turn(problem="the model answered in prose, not in the JSON asked for", cost=cost)
    said = (
        turn.result
        or "; ".join(turn.errors)
        or turn.subtype
        or complaint.decode(errors="replace")
        or "it printed no result"
    )
    cause = clip(one_line(redact(said)), _COMPLAINT_LENGTH)
    return Turn(problem=f"claude failed (exit {exit_code}): {cause}", cost=cost)
