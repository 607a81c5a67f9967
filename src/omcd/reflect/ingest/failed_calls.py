"""Failed calls as a model reads them: as they were typed, with their errors."""

import re

from omcd.base.redact import redact_eagerly
from omcd.base.wording import clip, one_line
from omcd.host.values import as_text
from omcd.reflect.ingest.fixes import acting_parts
from omcd.reflect.ingest.pieces import FAILED, Piece, id_of
from omcd.reflect.ingest.refusals import Refused, ends_of
from omcd.reflect.ingest.sources import READING_TOOLS, SHELL_TOOLS
from omcd.transcripts.entries import Call, Result, error_line
from omcd.transcripts.shell import head_of, may_hide_exit_code

_COMMAND_LENGTH = 300
_LINE_LENGTH = 200
_LONGEST_COMPLAINT = 400  # A longer line is output that only quotes an error.
# Numbers, hashes and parent folders differ between calls that fail in the same way.
_VOLATILE = re.compile(r"\b[0-9a-f]{7,}\b|\d+|(?<![\w.])/(?:[^\s/]+/)+")
_FIRST_STATEMENT = re.compile(r"\s*.+(?:(?<=:)\s+.+)?")
_COMPLAINT = re.compile(
    r"^(?:(?:error|fatal)(?:\[\w+\])?:|[\w.]*(?:Error|Exception):|npm (?:ERR!|error) |ERR_\w+"
    r"|.{1,80}: (?:No such file or directory|[Pp]ermission denied)|Error:|ERROR:).*",
    re.MULTILINE,
)
_COMPLAINT_HINTS = ("rror", "fatal", "Exception:", "ERR", ": No such", "ermission denied")
_EXIT_CODE = re.compile(r"Exit code:? -?\d+")
# What a program prints after its error: a hint, or its usage.
_ADVICE = re.compile(
    r"^\W*hint:.*|^ *\(use \"git .*|^[Uu]sage:.*(?:\n(?!.*[Ee]rror).*)*", re.MULTILINE
)
# When its sandbox denies a command, Codex prints the command and a Rust value with the output.
_DENIED = re.compile(
    r'\w+ failed for `.*?Denied.*aggregated_output: StreamOutput \{ text: \\?"(.*?)\\?", trunc',
    re.DOTALL,
)


def named_error(call: Call, result: Result, refused: Refused | None) -> str | None:
    """The redacted line of output that names a call's error, or None if the call worked."""
    if call.tool not in SHELL_TOOLS and not _EXIT_CODE.match(result.error or ""):
        # A tool's error starts with the cause, and may go on to quote the tool's input.
        first = _FIRST_STATEMENT.match(result.error or "")
        return redact_eagerly(first[0]) if first else None
    if refused and len(refused.line) < _LONGEST_COMPLAINT:
        return refused.line
    if result.error:
        cause = _cause_in(redact_eagerly(result.error))
        # A call that only waits for a command, as Codex's write_stdin, has nothing else to show.
        return None if call.tool not in SHELL_TOOLS and _EXIT_CODE.fullmatch(cause) else cause
    # A pipe or a `;` hides the exit code of what comes before it, so look at the output.
    ends = ends_of(result.text)
    if not (any(map(ends.__contains__, _COMPLAINT_HINTS)) and _COMPLAINT.search(ends)):
        return None
    if may_hide_exit_code(command := as_text(call.input.get("command")) or ""):
        found = _COMPLAINT.search(ends_of(redact_eagerly(result.text)))
        return found[0] if found and acting_parts(command) else None
    return None


def _cause_in(error: str) -> str:
    if denied := _DENIED.match(error):
        output = re.sub(r"\\+n", "\n", denied[1])
        return "the sandbox denied it: " + error_line(re.sub(r"\\+(?=['\"])", "", output))
    # A line that ends in a colon says little without the next.
    cause = error_line(re.sub(r"(?<=[a-z]):\n\s*", ": ", _ADVICE.sub("", error)))
    return cause if cause and not _EXIT_CODE.fullmatch(cause) else error_line(error)


def as_shown(tool: str, target: str, folder: str) -> str:
    is_path = tool not in SHELL_TOOLS and folder
    return clip(target.removeprefix(f"{folder}/") if is_path else target, _COMMAND_LENGTH)


def failed_call(tool: str, target: str, line: str, folder: str) -> Piece:
    """`target` is the command, or the path that another tool was given."""
    line = clip(one_line(line.replace(f"{folder}/", "") if folder[1:] else line), _LINE_LENGTH)
    target = as_shown(tool, target, folder)
    subject = ""
    if tool in READING_TOOLS or _EXIT_CODE.fullmatch(line):
        subject = target  # Such an error does not tell one call from another.
    elif tool in SHELL_TOOLS:
        subject = " ".join(head_of(next(iter(acting_parts(target)), ["a look"]), 2))
    key = id_of(FAILED, f"{tool} {subject} {_VOLATILE.sub(' ', line)}")
    return Piece(key, line, tool, target)
