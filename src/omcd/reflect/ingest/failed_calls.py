"""Failed calls as a model reads them: as they were typed, with the error and what worked next."""

import os
import re
from difflib import SequenceMatcher, get_close_matches
from itertools import chain, pairwise

from msgspec.structs import replace

from omcd.base.redact import redact_eagerly
from omcd.base.wording import clip, one_line
from omcd.host.values import as_text
from omcd.model.stored import Stored
from omcd.reflect.ingest.fixes import CALLS_FOLLOWED, acting_parts
from omcd.reflect.ingest.pieces import FAILED, Piece, id_of
from omcd.reflect.ingest.refusals import TEST_REPORT, Refused, asks_for_help, ends_of
from omcd.reflect.ingest.sources import READING_TOOLS, SHELL_TOOLS
from omcd.transcripts.entries import Call, Result, error_line
from omcd.transcripts.shell import head_of, may_hide_exit_code

_COMMAND_LENGTH = 300
_LINE_LENGTH = 200
_LONGEST_COMPLAINT = 400  # A longer line is output that only quotes an error.
_ALIKE_COMMANDS = 0.5
_ALIKE_NAMES = 0.7
# Numbers, hashes and parent folders differ between calls that fail in the same way.
_VOLATILE = re.compile(r"\b[0-9a-f]{7,}\b|\d+|(?<![\w.])/(?:[^\s/]+/)+")
_FIRST_STATEMENT = re.compile(r"\s*.+(?:(?<=:)\s+.+)?")
_COMPLAINT = re.compile(
    r"^(?:(?:error|fatal)(?:\[\w+\])?:|[\w.]*(?:Error|Exception):|npm (?:ERR!|error) |ERR_\w+"
    r"|.{1,80}: (?:No such file or directory|[Pp]ermission denied)|Error:|ERROR:).*",
    re.MULTILINE,
)


class Unfixed(Stored):
    """A failed call that one of the next few calls may still fix."""

    piece: Piece
    is_red_test: bool = False
    since: tuple[str, ...] = ()  # The commands since then that did more than look.
    calls: int = 0


def named_error(call: Call, result: Result, refused: Refused | None) -> str | None:
    """The redacted line of output that names a call's error, or None if the call worked."""
    if call.tool not in SHELL_TOOLS:
        # A tool's error starts with the cause, and may go on to quote the tool's input.
        first = _FIRST_STATEMENT.match(result.error or "")
        return redact_eagerly(first[0]) if first else None
    if refused and len(refused.line) < _LONGEST_COMPLAINT:
        return refused.line
    if result.error:
        return error_line(redact_eagerly(result.error))
    # A pipe or a `;` hides the exit code of what comes before it, so look at the output.
    command = as_text(call.input.get("command")) or ""
    if may_hide_exit_code(command) and _COMPLAINT.search(ends_of(result.text)):
        found = _COMPLAINT.search(ends_of(redact_eagerly(result.text)))
        return found[0] if found and acting_parts(command) else None
    return None


def _as_shown(tool: str, target: str, folder: str) -> str:
    is_path = tool not in SHELL_TOOLS and folder
    return clip(target.removeprefix(f"{folder}/") if is_path else target, _COMMAND_LENGTH)


def failed_call(tool: str, target: str, line: str, folder: str) -> Piece:
    """`target` is the command, or the path that another tool was given."""
    line = clip(one_line(line.replace(f"{folder}/", "") if folder[1:] else line), _LINE_LENGTH)
    target = _as_shown(tool, target, folder)
    subject = target if tool in READING_TOOLS else ""
    if tool in SHELL_TOOLS:
        subject = " ".join(head_of(next(iter(acting_parts(target)), ["a look"]), 2))
    key = id_of(FAILED, f"{tool} {subject} {_VOLATILE.sub(' ', line)}")
    return Piece(key, line, tool, target)


def awaiting_fix(piece: Piece, output: str) -> Unfixed:
    return Unfixed(piece, bool(TEST_REPORT.search(ends_of(output))))


def track_fix(unfixed: Unfixed, tool: str, target: str, folder: str) -> Piece | Unfixed | None:
    """After a call that worked, return the piece with its fix, Unfixed to wait on, or None."""
    failed, target = unfixed.piece, _as_shown(tool, target, folder)
    is_shell = tool in SHELL_TOOLS
    if tool == failed.tool and (fix := (_command_fix if is_shell else _path_fix)(unfixed, target)):
        return replace(failed, next=fix)
    step = (target,) if is_shell and acting_parts(target) else ()
    later = replace(unfixed, since=unfixed.since + step, calls=unfixed.calls + 1)
    return later if later.calls < CALLS_FOLLOWED else None


def _command_fix(unfixed: Unfixed, command: str) -> str | None:
    failed = unfixed.piece.command
    if command.count("|") > failed.count("|"):
        return None  # The added pipe may only hide the exit code.
    if command == failed:
        return f"{unfixed.since[0]}, and then the same" if len(unfixed.since) == 1 else None
    before = list(chain.from_iterable(acting_parts(failed)))
    after = list(chain.from_iterable(acting_parts(command)))
    # Running fewer tests is no fix, and neither is asking for help.
    if unfixed.is_red_test or not (before and after) or asks_for_help(after):
        return None
    # A fix keeps each argument that the error did not name. Otherwise it is just the next step.
    arguments = (word for option, word in pairwise(before) if "-" not in (option[:1], word[:1]))
    is_same_job = all(
        word in unfixed.piece.text or get_close_matches(word, after, 1, _ALIKE_NAMES)
        for word in arguments
    )
    is_alike = SequenceMatcher(None, before, after).ratio() >= _ALIKE_COMMANDS
    return command if is_same_job and is_alike else None


def _path_fix(unfixed: Unfixed, path: str) -> str | None:
    failed = unfixed.piece.command
    if unfixed.piece.tool not in READING_TOOLS or path == failed:
        return None
    wanted, found = map(os.path.basename, (failed, path))
    return path if SequenceMatcher(None, wanted, found).ratio() >= _ALIKE_NAMES else None
