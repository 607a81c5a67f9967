"""Splits a shell line into its commands, and says what the line's exit code shows of each."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_LENGTH = 100_000
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", ";": ";", "&": "&"}
# These only join commands. The grammar nests them wrongly around a redirection.
_JOINING = frozenset({"list", "pipeline", "redirected_statement", "heredoc_redirect"})
_GROUPS = frozenset({"subshell", "compound_statement"})
_WITHOUT_EFFECT = frozenset({"comment", "file_redirect", "function_definition", "heredoc_body"})
_WORD = re.compile(r"""(?:[^\s"'\\]+|"(?:[^"\\]|\\.)*"|'[^']*'|\\.)+""")
_SHELLS = frozenset({"bash", "sh", "zsh"})
_SHOWS_THE_END = frozenset({"tail", "tee", "cat"})
_UNDER_A_SECOND = re.compile(r"0*(\.\d*)?s?")
_STOPS_AT_ERROR = re.compile(r"set -\w*e")


class ShellCommand(NamedTuple):
    words: tuple[str, ...]
    decides: bool = False  # If it fails, the line does.
    is_filtered: bool = False  # The end of its output may not be shown.


class _Link(NamedTuple):
    node: "Node"
    followed_by: str = ";"


@cache
def _parser() -> "Parser":
    # Most of omcd's commands never split a line, and are spared the import.
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def split(line: str) -> list[ShellCommand] | None:
    """A line's commands in order, or None if it cannot be split."""
    if len(line) > MAX_LENGTH:
        return None
    root = _parser().parse(line.encode(errors="replace")).root_node
    try:
        return None if root.has_error else list(_commands(root, line, ShellCommand((), True)))
    except RecursionError:
        return None


@lru_cache(maxsize=16)  # A poll runs one line again and again.
def sleeps(line: str) -> bool:
    """Whether it sleeps for a second or more. Less does not slow a loop down."""
    return any(
        words[:1] == ("sleep",) and not _UNDER_A_SECOND.fullmatch("".join(words[1:]))
        for words, _, _ in split(line) or ()
    )


def _links(parent: "Node") -> list[_Link]:
    links: list[_Link] = []
    ahead = parent.children[::-1]
    while ahead:
        node = ahead.pop()
        if node.type in _JOINING:
            ahead += reversed(node.children)
        elif node.type in _OPERATORS and links:
            links[-1] = _Link(links[-1].node, _OPERATORS[node.type])
        elif node.type not in _WITHOUT_EFFECT and node.is_named and node.child_count:
            links.append(_Link(node))
    return links


def _deciding(links: Sequence[_Link], line: str) -> list[bool]:
    """For each link, whether its failure is that of the whole."""
    decides = [False] * len(links)
    start = 0  # Of the statement.
    is_fallback = False
    has_pipefail, stops_at_error = "pipefail" in line, bool(_STOPS_AT_ERROR.search(line))
    for place, (_, followed_by) in enumerate(links):
        decides[place] = not is_fallback and (followed_by != "|" or has_pipefail)
        is_last = place == len(links) - 1
        is_forgotten = followed_by == ";" and not is_last
        if followed_by in ("||", "&") or is_forgotten:
            is_kept = is_forgotten and decides[place] and stops_at_error
            decides[start : place + 1] = [False] * (place - start) + [is_kept]
        if followed_by in (";", "&"):
            start = place + 1
        is_fallback = followed_by == "||" or (is_fallback and followed_by == "|")
    return decides


def _commands(parent: "Node", line: str, whole: ShellCommand) -> Iterator[ShellCommand]:
    links = _links(parent)
    for place, decides in enumerate(_deciding(links, line)):
        node, is_filtered = links[place].node, _is_filtered(links, place)
        part = ShellCommand((), whole.decides and decides, whole.is_filtered or is_filtered)
        if node.type == "command":
            yield from _unwrapped(part._replace(words=_words(node)))
        elif node.type in _GROUPS:
            yield from _commands(node, line, part)
        else:
            # A loop or a condition may fail or succeed, whatever its commands do.
            yield part
            yield from _commands(node, line, part._replace(decides=False))


def _is_filtered(links: Sequence[_Link], place: int) -> bool:
    while links[place].followed_by == "|" and (place := place + 1) < len(links):
        if _SHOWS_THE_END.isdisjoint(_words(links[place].node)[:1]):
            return True
    return False


def _words(command: "Node") -> tuple[str, ...]:
    # Asking the tree for each word takes ten times as long.
    words = _WORD.findall((command.text or b"").decode(errors="replace"))
    return tuple([word.strip("'\"") for word in words])


def _unwrapped(command: ShellCommand) -> Iterator[ShellCommand]:
    match command.words:
        case (program, "-c" | "-lc", script) if program in _SHELLS:
            for words, decides, is_filtered in split(script) or [ShellCommand(())]:
                yield ShellCommand(
                    words, command.decides and decides, command.is_filtered or is_filtered
                )
        case _:
            yield command
