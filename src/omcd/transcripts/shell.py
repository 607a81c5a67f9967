"""Reads the shell commands in transcripts. Nothing here runs one.

A command is what an agent gave to its shell tool, such as `cd api && pytest | tail`. Its simple
commands are `cd api`, `pytest` and `tail`.

`split` parses a command with bash's grammar, to learn what its exit code proves. Commands that
the grammar rejects are still read by `rough_split`, and reflect's, which may have been cut short,
by `simple_commands`. No command, however long or odd, may crash or stall any of them.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser, Tree

ALL_LINES = 10**9  # The `line_limit` of a command whose output is not cut.

_MAX_LENGTH = 100_000
_MAX_DEPTH = 100  # Of groups, loops and `sh -c` within each other.

# tree-sitter-bash 0.25 passes the characters after `{` and `{1..` to C's `isdigit`, which indexes
# a table of 256 entries with them. A high code point reads unmapped memory and kills the process.
_TO_ASCII = bytes(range(128)) + b"_" * 128
_MAX_PIPES = 200
# The grammar takes no `&` after the start of a here-document, so group 1 keeps that pipe.
_PIPE = re.compile(rb"(<<-? ?['\"]?\w{1,40}['\"]?(?: 2>&1)? ?\|)|(?<![|>])\|(?!\|)&?")
_MAX_UNWATCHED_BYTES = 5000  # Up to this length, even square time and memory are small.
_CHUNK_BYTES = 256
_MAX_PASSES = 16  # How often the parser may go over a command's text.
_MAX_AMBIGUOUS_STEPS = 3000

_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", ";": ";", "&": "&"}
# Nodes that only join commands. They are flattened, because the grammar nests them wrongly
# around a redirection.
_JOINING = frozenset({"list", "pipeline", "redirected_statement", "heredoc_redirect"})
_GROUPS = frozenset({"subshell", "compound_statement"})
_WITHOUT_EFFECT = frozenset({"comment", "file_redirect", "function_definition", "heredoc_body"})
_WORD = re.compile(r"""(?:[^\s"'\\]+|"(?:[^"\\]|\\.)*"|'[^']*'|\\.)+""")
_QUOTED = re.compile(r"""(["'])(.*)\1""", re.DOTALL)
# What comes before a script that is given as one word, as in `docker exec app bash -lc SCRIPT`.
_BEFORE_SCRIPT = re.compile(
    r"(?!(?:tmux|screen|echo) |(?:docker|podman).* (?:-d|--detach) )"  # These do not wait for it.
    r"(?:.*[ /\\])?(?:(?:ba|z|da)?sh|pwsh|powershell|cmd|nix-shell)(?:\.exe)?"
    r"(?: -\S+| pipefail| Bypass){0,4} (?:-[a-z]{0,4}c|//?c|-Command|--run)|ssh (?:.* )?\w\S*"
)
# Piping into one of these keeps the end of the output, where a test runner prints its summary.
_SHOWS_THE_END = frozenset({"tail", "tee", "cat"})
_LINE_COUNT = re.compile(r"(?:head|tail)(?: (?:-n ?|-|--lines=)(\d{1,8}))?")
_UNDER_A_SECOND = re.compile(r"0*(\.\d*)?s?")
_STOPS_AT_ERROR = re.compile(r"set -\w*e")


class ShellCommand(NamedTuple):
    """A simple command. One without words stands for a loop, a condition or an unread script."""

    words: tuple[str, ...]
    decides: bool = False  # If it fails, the whole command exits with an error.
    is_filtered: bool = False  # It is piped into a program that may drop the end of its output.
    line_limit: int = ALL_LINES  # Output with fewer lines than this has lost none in the pipe.


class _Link(NamedTuple):
    """A simple command or a group, and the operator that joins it to the next."""

    node: "Node"
    followed_by: str = ";"


class _UnreadableCommand(Exception):
    """A command has a syntax error, or is past one of the limits above."""


def split(command: str) -> list[ShellCommand] | None:
    """A command's simple commands in order, or None if it cannot be parsed."""
    try:
        return _Script(command).simple_commands(ShellCommand((), decides=True), depth=0)
    except _UnreadableCommand:
        return None


@cache
def _parser() -> "Parser":
    # Imported late, because most runs of omcd never parse a command.
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _parse(source: bytes) -> "Node":
    """The syntax tree of a command. Its offsets hold for `source`, but its text does not."""
    text = source.translate(_TO_ASCII)
    # The grammar has two faults with pipes. After a pipeline of three stages it may read the next
    # lines as arguments, and a syntax error after a long one costs square time and memory.
    # Commands joined by `&` have neither, and `_Script` reads the true operator from `source`.
    readings = [_PIPE.sub(lambda pipe: pipe[1] or b"&".ljust(len(pipe[0])), text)]
    if text != readings[0] and text.count(b"|") <= _MAX_PIPES:
        readings.append(text)  # A bar may be no pipe, as in a pattern of `case`.
    for reading in readings:
        is_short = len(reading) <= _MAX_UNWATCHED_BYTES
        root = (_parser().parse(reading) if is_short else _parse_watched(reading)).root_node
        if not root.has_error:
            return root
    raise _UnreadableCommand


def _parse_watched(text: bytes) -> "Tree":
    """Parse a long text, but give up where the parser would take square time or memory."""
    chunks_left = _MAX_PASSES * len(text) // _CHUNK_BYTES
    ambiguous_steps = 0
    has_tree = False

    def read(offset: int, _point: object) -> bytes:
        # On input such as `)))...` the scanner goes to the end of the text again for each token.
        # An empty chunk tells it that the text has ended.
        nonlocal chunks_left
        chunks_left -= 1
        return text[offset : offset + _CHUNK_BYTES] if chunks_left > 0 else b""

    def watch(_kind: object, step: str) -> None:
        # Recovering from a syntax error takes memory by the square of the ambiguities that are
        # still open, and each recovery adds more. Only the parser's log shows either.
        nonlocal chunks_left, ambiguous_steps, has_tree
        if step == "accept":
            has_tree = True  # From here on, an error belongs to a reading that has lost.
        elif step.startswith("process version:1,"):
            ambiguous_steps += 1
        is_recovering = step.startswith("resume version") and not has_tree
        if is_recovering or ambiguous_steps > _MAX_AMBIGUOUS_STEPS:
            chunks_left = 0

    parser = _parser()
    parser.logger = watch
    try:
        tree = parser.parse(read)
    finally:
        del parser.logger
    if chunks_left <= 0:
        raise _UnreadableCommand
    return tree


class _Script:
    """A parsed command, or the script that one passes to `sh -c`."""

    def __init__(self, text: str) -> None:
        if len(text) > _MAX_LENGTH:
            raise _UnreadableCommand
        self._source = text.encode(errors="replace")
        self._root = _parse(self._source)
        self._has_pipefail = "pipefail" in text
        self._stops_at_error = bool(_STOPS_AT_ERROR.search(text))

    def simple_commands(self, outer: ShellCommand, depth: int) -> list[ShellCommand]:
        """Its simple commands. `outer` says how the script as a whole is joined and piped."""
        return self._within(self._root, outer, depth)

    def _within(self, parent: "Node", outer: ShellCommand, depth: int) -> list[ShellCommand]:
        if depth > _MAX_DEPTH:
            raise _UnreadableCommand
        found = []
        links = self._links(parent)
        words = [self._words(link.node) for link in links]
        deciding, piped = self._deciding(links), _piped(links, words, outer)
        for place, (node, _) in enumerate(links):
            part = ShellCommand(words[place], outer.decides and deciding[place], *piped[place])
            if node.type == "command":
                found += _unwrapped(part, depth)
            elif node.type in _GROUPS:
                found += self._within(node, part, depth + 1)
            else:
                # A loop or a condition may fail or succeed, whatever the commands in it do.
                found.append(part)
                found += self._within(node, part._replace(decides=False), depth + 1)
        return found

    def _links(self, parent: "Node") -> list[_Link]:
        links: list[_Link] = []
        ahead = parent.children[::-1]
        while ahead:
            node = ahead.pop()
            kind = node.type
            if kind in _JOINING:
                ahead += reversed(node.children)
            elif kind in _OPERATORS and links:
                written = self._source[node.start_byte : node.end_byte].decode()
                links[-1] = _Link(links[-1].node, _OPERATORS.get(written, kind))
            elif kind not in _WITHOUT_EFFECT and node.is_named and node.child_count:
                links.append(_Link(node))
        return links

    def _words(self, node: "Node") -> tuple[str, ...]:
        if node.type != "command":
            return ()
        # A regular expression is ten times as fast as asking the tree for each word.
        text = self._source[node.start_byte : node.end_byte].decode(errors="replace")
        return tuple(map(_unquoted, _WORD.findall(text)))

    def _deciding(self, links: Sequence[_Link]) -> list[bool]:
        """For each link, whether its failure makes the whole sequence fail."""
        decides = [False] * len(links)
        start = 0  # The first link of this statement whose failure may still count.
        is_fallback = False  # The link comes after `||`, so it may not have run.
        for place, (_, followed_by) in enumerate(links):
            decides[place] = not is_fallback and (followed_by != "|" or self._has_pipefail)
            is_overwritten = followed_by == ";" and place < len(links) - 1
            if followed_by in ("||", "&") or is_overwritten:
                # The statement's exit code is lost here, unless `set -e` ends the script on it.
                is_kept = is_overwritten and decides[place] and self._stops_at_error
                decides[start : place + 1] = [False] * (place - start) + [is_kept]
                start = place + 1
            is_fallback = followed_by == "||" or (is_fallback and followed_by == "|")
        return decides


def _unquoted(word: str) -> str:
    if quoted := _QUOTED.fullmatch(word):
        return quoted[2].replace('\\"', '"') if quoted[1] == '"' else quoted[2]
    return word.replace('"', "").replace("'", "")


def _piped(
    links: Sequence[_Link], words: Sequence[tuple[str, ...]], outer: ShellCommand
) -> list[tuple[bool, int]]:
    """For each link, the `is_filtered` and `line_limit` that the rest of its pipeline gives it."""
    piped = [(outer.is_filtered, outer.line_limit)] * len(links)
    for place in reversed(range(len(links) - 1)):
        if links[place].followed_by == "|":
            stage, (is_filtered, limit) = words[place + 1], piped[place + 1]
            if counted := _LINE_COUNT.fullmatch(" ".join(stage)):
                limit = min(limit, int(counted[1] or 10))
            elif stage[:1] not in (("tee",), ("cat",)):
                limit = 0
            piped[place] = is_filtered or _SHOWS_THE_END.isdisjoint(stage[:1]), limit
    return piped


def _unwrapped(command: ShellCommand, depth: int) -> list[ShellCommand]:
    """The simple commands of `sh -c SCRIPT`. Any other simple command stands for itself."""
    match command.words:
        case (*before, script) if " " in script and _BEFORE_SCRIPT.fullmatch(" ".join(before)):
            with suppress(_UnreadableCommand):
                if found := _Script(script).simple_commands(command, depth + 1):
                    return found
            return [command._replace(words=(), decides=False)]
    return [command]


@lru_cache(maxsize=16)  # An agent that polls runs one command again and again.
def sleeps(command: str) -> bool:
    """Whether a command sleeps for a second or more. Less does not slow a loop down."""
    return any(
        words[:1] == ("sleep",) and not _UNDER_A_SECOND.fullmatch("".join(words[1:]))
        for words, *_ in split(command) or ()
    )


def rough_split(command: str) -> Iterator[list[str]]:
    """The words between a command's separators, quoted or not. For what `split` cannot parse."""
    return (part.split() for part in re.split(r"[;&|(){}\n]", command[:_MAX_LENGTH]))


# These searches are made for every shell call of a transcript, which is too often to parse.
_GIT_TOOL = re.compile(rb"g(?:it|h |t )")
_MOVES_BRANCH = re.compile(rb"\b(checkout|switch|rebase|bisect|git branch -[mM]|gt create)\b")
_HIDES_EXIT_CODE = re.compile(r"[|;\n]")


def names_git(raw_arguments: bytes) -> bool:
    """Whether a shell call's undecoded arguments mention `git`, `gh` or `gt`."""
    return bool(_GIT_TOOL.search(raw_arguments))


def may_move_branch(raw_arguments: bytes) -> bool:
    """Whether a call may change the checked-out branch. Ask the much faster `names_git` first."""
    return bool(_MOVES_BRANCH.search(raw_arguments))


def may_hide_exit_code(command: str) -> bool:
    """Whether a command has a pipe or a second statement, so that a part may fail unnoticed."""
    return bool(_HIDES_EXIT_CODE.search(command))


_MAX_LEXED_LENGTH = 4000
_SEPARATORS = "();|&\n"
_REDIRECTION = re.compile(r"(?<!\S)(?:\d?>&\d|(?:\d|&)?>>? ?[^\s;|&)]+)")
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_LEADS = frozenset({"do", "then", "else", "if", "while", "time", "env", "sudo", "!", "{"})
# These run the program that follows them, unless they have an option, as in `command -v`.
_PREFIXES = ("command", "nice", "nohup")
_SYSTEM_FOLDER = re.compile(r"^/(?:usr/(?:local/)?|opt/homebrew/)?s?bin/")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{1,19}")


def simple_commands(command: str) -> list[list[str]]:
    """The words of each simple command, from its program on, and without redirections.

    Unlike `split`, this reads a command that was cut short, up to the quote that is left open.
    Reflect names its stored findings after these words, so a change here needs a migration.
    """
    text = _REDIRECTION.sub("", command[:_MAX_LEXED_LENGTH].replace("\\\n", " "))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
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
    """A simple command's program and subcommands, such as `git stash pop`."""
    subcommands = takewhile(word.fullmatch, words[1:at_most])
    return [words[0], *subcommands]
