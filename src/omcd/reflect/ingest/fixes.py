"""What fixed a failed command, judged by what happened next and not by the error's words."""

import re
from typing import NamedTuple

from msgspec import field

from omcd.model.stored import Stored
from omcd.reflect.ingest.refusals import HELPER_PROGRAMS, SCRATCH, TEST_REPORT
from omcd.transcripts.entries import error_line
from omcd.transcripts.shell import head_of, simple_commands

# How many calls after a failed one may still be its fix.
CALLS_FOLLOWED = 3
MOST_WORDS = 40
_GIT_LOOKS = ("branch", "diff", "log", "show", "status")
# These put the work aside, so a check that passes after one has not been fixed.
_GIT_UNDOES = ("checkout", "reset", "restore", "stash", "switch")
_PLAIN_WORD = re.compile(r"[\w@:./=+,-]+")
_SUBCOMMAND_OR_SCRIPT = re.compile(r"\w[\w:./-]*")
_CUT = "…"


class Failed(Stored):
    """A call that failed. For a tool other than the shell, `words` is its path."""

    tool: str
    words: list[str]
    line: str
    is_red_test: bool = False
    # The commands since then that did more than look, with "" for one that no rule may prescribe.
    since: list[str] = field(default_factory=list)
    calls: int = 0


class Fix(NamedTuple):
    kind: str  # "option" if one was left out or swapped, "step" if another command came first.
    subject: str
    culprit: str
    worked: str


def _is_git(words: list[str], subcommands: tuple[str, ...]) -> bool:
    return words[0] == "git" and " ".join(words[1:2]) in subcommands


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


def failed_command(tool: str, command: str, error: str) -> Failed | None:
    """The simple command that failed, or None unless exactly one can be at fault."""
    found = acting_parts(command)
    if len(found) != 1 or len(found[0]) > MOST_WORDS or found[0][0].startswith(SCRATCH):
        return None
    is_red_test = bool(TEST_REPORT.search(error))
    return Failed(tool=tool, words=found[0], line=error_line(error), is_red_test=is_red_test)


def find_fix(failed: Failed, command: str) -> Fix | None:
    """Compare a later command that worked with the failed one, and return the fix that it shows."""
    for words in acting_parts(command):
        if words == failed.words:
            subject, step = _as_rule_text(words), failed.since[0] if len(failed.since) == 1 else ""
            return Fix("step", subject, "", step) if subject and step else None
        lost = [word for word in failed.words if word not in words]
        gained = [word for word in words if word not in failed.words]
        is_swap = len(lost) == 1 >= len(gained) and all(w.startswith("-") for w in lost + gained)
        # A test that passes without an option has not been fixed.
        if is_swap and not (failed.since or failed.is_red_test):
            subject = " ".join(head_of(failed.words, word=_SUBCOMMAND_OR_SCRIPT))
            return Fix("option", subject, lost[0].partition("=")[0], "".join(gained))
        failed.since = [*failed.since, _as_rule_text(words)]
    return None
