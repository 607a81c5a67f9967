"""A shell line as the simple commands in it."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

_MAX_LENGTH = 4000
_SEPARATORS = "();|&\n"
_REDIRECTION = re.compile(r"(?<!\S)(?:\d?>&\d|(?:\d|&)?>>? ?[^\s;|&)]+)")
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_LEADS = frozenset({"do", "then", "else", "if", "while", "time", "env", "sudo", "!", "{"})
# These run the program that follows. With an option they may only look.
_PREFIXES = ("command", "nice", "nohup")
_SYSTEM_FOLDER = re.compile(r"^/(?:usr/(?:local/)?|opt/homebrew/)?s?bin/")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{1,19}")


def simple_commands(line: str) -> list[list[str]]:
    """Split a line into commands, each from its program on. An open quote ends it."""
    text = _REDIRECTION.sub("", line[:_MAX_LENGTH].replace("\\\n", " "))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    with suppress(ValueError):
        for word in lexer:
            if word and not word.strip(_SEPARATORS):
                commands.append([])
            elif commands[-1] or not (word in _LEADS or _ASSIGNMENT.fullmatch(word)):
                commands[-1].append(word)
    return list(map(_from_program, filter(None, commands)))


def _from_program(words: list[str]) -> list[str]:
    while len(words) > 1 and words[0] in _PREFIXES and not words[1].startswith("-"):
        words = words[1:]
    return [_SYSTEM_FOLDER.sub("", words[0]), *words[1:]]


def head_of(
    words: Sequence[str], at_most: int = 3, word: re.Pattern[str] = _SUBCOMMAND
) -> list[str]:
    """The program and its subcommands."""
    subcommands = takewhile(word.fullmatch, words[1:at_most])
    return [words[0], *subcommands]
