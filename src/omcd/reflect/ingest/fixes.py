"""What fixed a failed command, judged by what happened next and not by the error's words."""

import os
import re
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache
from itertools import chain, pairwise

from omcd.model.stored import Stored
from omcd.reflect.ingest.pieces import Piece
from omcd.reflect.ingest.refusals import HELPER_PROGRAMS, SCRATCH, asks_for_help
from omcd.reflect.ingest.sources import READING_TOOLS, SHELL_TOOLS
from omcd.transcripts.shell import head_of, simple_commands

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


def what_worked(unfixed: Unfixed, tool: str, target: str) -> str | None:
    """What the material gives as a failure's fix, if a later call that worked looks like one."""
    failed = unfixed.piece
    if tool == failed.tool and tool in SHELL_TOOLS:
        return _command_fix(unfixed, target)
    if tool != failed.tool or tool not in READING_TOOLS or target == failed.command:
        return None
    wanted, found = map(os.path.basename, (failed.command, target))
    return target if SequenceMatcher(None, wanted, found).ratio() >= _ALIKE_NAMES else None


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
