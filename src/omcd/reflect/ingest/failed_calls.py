"""Failed calls, as they were typed and with their errors, and what fixed them.

A fix is judged by what happened next, and not by the error's words.
"""

import os
import re
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache
from itertools import chain, pairwise

from omcd.base.redact import redact_eagerly
from omcd.base.wording import clip, one_line
from omcd.host.values import as_text
from omcd.model.stored import Stored
from omcd.reflect.ingest.pieces import FAILED, Piece, id_of
from omcd.reflect.ingest.refusals import (
    HELPER_PROGRAMS,
    SCRATCH,
    STARTUP_FILE,
    Refused,
    asks_for_help,
    ends_of,
)
from omcd.reflect.ingest.sources import READING_TOOLS, SHELL_TOOLS
from omcd.transcripts.entries import Call, Result, error_line
from omcd.transcripts.shell import head_of, may_hide_exit_code, simple_commands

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
_BESIDE_THE_ERROR = re.compile(
    # A hint, or the program's usage.
    r"^(?:(?:\W*hint:| *\(use \"git |(?:Try|Run|See|Use) .*-help|info Visit ).*"
    r"|[Uu]sage:.*(?:\n(?!.*[Ee]rror).*)*"
    # News of an update, and what a shell's startup file has printed.
    rf"|(?:npm notice|\[notice\]|{STARTUP_FILE}).*|A new release of (?:.+\n?)*"
    # A task runner's word that its task has failed.
    r"|(?:g?make\S*: \*\*\* \[| ?ELIFECYCLE|error(?: Command|: [Rr]ecipe \S+) failed).*)",
    re.MULTILINE,
)
# When its sandbox denies a command, Codex prints the command and a Rust value with the output.
_DENIED = re.compile(
    r'\w+ failed for `.*?Denied.*aggregated_output: StreamOutput \{ text: \\?"(.*?)\\?", trunc',
    re.DOTALL,
)

# How many calls after a failed one may still be its fix.
CALLS_FOLLOWED = 3
_ALIKE_COMMANDS = 0.5
_ALIKE_NAMES = 0.7
_GIT_LOOKS = ("branch", "diff", "log", "show", "status")
# These put the work aside, so a check that passes after one has not been fixed.
_GIT_UNDOES = ("checkout", "reset", "restore", "stash", "switch")
_PLAIN_WORD = re.compile(r"[\w@:./=+,-]+")
_SUBCOMMAND_OR_SCRIPT = re.compile(r"\w[\w:./-]*")
_CUT = "…"


class Unfixed(Stored):
    """A failed call that one of the next few calls may still fix."""

    piece: Piece
    is_red_test: bool = False
    awaits_rules: bool = False  # The rules look for the fix of the last call that gave an error.
    since: tuple[str, ...] = ()  # The commands since then that did more than look.
    calls: int = 0


def _is_git(words: list[str], subcommands: tuple[str, ...]) -> bool:
    return words[0] == "git" and " ".join(words[1:2]) in subcommands


@lru_cache(maxsize=16)  # A failed command is compared with several later ones.
def acting_parts(command: str) -> list[list[str]]:
    """The simple commands within a command that do more than look around."""
    # A command that was shortened may have done anything, so it counts as one unknown program.
    commands = [[_CUT]] if command.endswith(_CUT) else simple_commands(command)
    return [
        words
        for words in commands
        if not (words[0] in HELPER_PROGRAMS or _is_git(words, _GIT_LOOKS))
    ]


def named_error(call: Call, result: Result, output: str, refused: Refused | None) -> str | None:
    """The redacted line of output that names a call's error, or None if the call worked."""
    if call.tool not in SHELL_TOOLS and not _EXIT_CODE.match(output):
        # A tool's error starts with the cause, and may go on to quote the tool's input.
        first = _FIRST_STATEMENT.match(output)
        return redact_eagerly(first[0]) if first else None
    if refused and len(refused.line) < _LONGEST_COMPLAINT:
        return refused.line
    if result.error:
        cause = _cause_in(redact_eagerly(result.error))
        # A call that only waits for a command, as Codex's write_stdin, has nothing else to show.
        return None if call.tool not in SHELL_TOOLS and _EXIT_CODE.fullmatch(cause) else cause
    # A pipe or a `;` hides the exit code of what comes before it, so look at the output.
    ends = ends_of(output)
    if not (any(map(ends.__contains__, _COMPLAINT_HINTS)) and _COMPLAINT.search(ends)):
        return None
    if may_hide_exit_code(command := as_text(call.input.get("command")) or ""):
        found = _COMPLAINT.search(ends_of(redact_eagerly(output)))
        return found[0] if found and acting_parts(command) else None
    return None


def _cause_in(error: str) -> str:
    if denied := _DENIED.match(error):
        output = re.sub(r"\\+n", "\n", denied[1])
        return "the sandbox denied it: " + error_line(re.sub(r"\\+(?=['\"])", "", output))
    # A line that ends in a colon says little without the next.
    cause = error_line(re.sub(r"(?<=[a-z]):\n\s*", ": ", _BESIDE_THE_ERROR.sub("", error)))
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


def _as_rule_text(words: list[str]) -> str:
    """The command as a rule would give it, or "" if it needs quoting or puts work aside."""
    is_plain = all(map(_PLAIN_WORD.fullmatch, words))
    return " ".join(words) if is_plain and not _is_git(words, _GIT_UNDOES) else ""


def fix_for_rules(unfixed: Unfixed, command: str) -> tuple[tuple[str, str, str], str] | None:
    """The refusal and its fix, if a command worked with an option changed or after another."""
    failed, *others = acting_parts(unfixed.piece.command) or [[]]
    if others or not failed or failed[0].startswith(SCRATCH):
        return None  # Exactly one simple command must be at fault.
    steps = [words for earlier in unfixed.since for words in acting_parts(earlier)]
    for words in acting_parts(command):
        if words == failed:
            subject, step = _as_rule_text(words), _as_rule_text(steps[0]) if len(steps) == 1 else ""
            return (("step", subject, ""), step) if subject and step else None
        # A test that passes without an option has not been fixed.
        if not (steps or unfixed.is_red_test) and (swap := _swapped_option(failed, words)):
            lost, gained = swap
            subject = " ".join(head_of(failed, word=_SUBCOMMAND_OR_SCRIPT))
            return ("option", subject, lost.partition("=")[0]), gained
        steps.append(words)
    return None


def _swapped_option(failed: list[str], worked: list[str]) -> tuple[str, str] | None:
    """The one option that a command lost, and the one that took its place, which may be ""."""
    lost = [word for word in failed if word not in worked]
    gained = [word for word in worked if word not in failed]
    is_swap = len(lost) == 1 >= len(gained) and all(word.startswith("-") for word in lost + gained)
    return (lost[0], "".join(gained)) if is_swap else None


def what_worked(unfixed: Unfixed, target: str) -> str | None:
    """What the material gives as a failure's fix, if a later call of its tool looks like one."""
    failed = unfixed.piece
    if failed.tool in SHELL_TOOLS:
        return _command_fix(unfixed, target)
    wanted, found = map(os.path.basename, (failed.command, target))
    is_alike = SequenceMatcher(None, wanted, found).ratio() >= _ALIKE_NAMES
    return target if is_alike and target != failed.command else None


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
