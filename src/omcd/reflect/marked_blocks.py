"""The blocks of an instruction file that another program rewrites, as OMC's setup does.

Whatever is put between such a pair of marks is lost at that program's next run.
"""

import re
from collections.abc import Iterator

_MARK = re.compile(
    r"<!--(?P<comment>(?:(?!-->).){1,300})-->"
    r"|^(?:#|\[//\]: #) *(?P<line>(?:>>>|<<<|\(?(?:BEGIN|START|END)\b).{0,300})"
    # A tag counts only if its name has a hyphen, like <claude-mem-context>: people write others.
    r"|^<(?P<tag>/?\w+(?:-\w+)+)>\s*$",
    re.MULTILINE,
)
_CODE_FENCE = re.compile(r"^ *(`{3,}+|~{3,}+).*?^ *\1", re.MULTILINE | re.DOTALL)
_OPENING = {"start", "begin", ">>>"}
_CLOSING = {"end", "stop", "<<<", "/"}


def _words(mark: re.Match[str]) -> list[str]:
    label = (mark["comment"] or mark["line"] or mark["tag"]).strip().lower()
    return re.findall(r"^/|>>>|<<<|[^\W_]+", label)


def _closes(closing: list[str], opening: list[str]) -> bool:
    """Whether two marks pair. The opening one may say more, such as a version."""
    name = set(closing) - _CLOSING
    if closing[0] == "/" or _OPENING.isdisjoint(opening):
        return bool(name) and name <= set(opening)
    return not name or not name.isdisjoint(opening)


def without_code(text: str) -> str:
    """The text with each block of code made one line of backticks, of the same length."""
    return _CODE_FENCE.sub(lambda code: "`" * len(code[0]), text)


def marked_blocks(text: str) -> Iterator[range]:
    """Where each block lies, with its marks."""
    opened: list[tuple[list[str], int]] = []
    for mark in _MARK.finditer(without_code(text)):
        words = _words(mark)
        if _CLOSING.isdisjoint(words) or not _OPENING.isdisjoint(words):
            opened.append((words, mark.start()))
            continue
        # Close the outermost mark that fits, since a block may hold comments with the same words.
        for place, (opening, start) in enumerate(opened):
            if _closes(words, opening):
                del opened[place:]
                yield range(start, mark.end())
                break


def without_blocks(text: str) -> str:
    """The text with its blocks blanked out. Every other character keeps its place."""
    for block in list(marked_blocks(text)):
        blank = re.sub(r"[^\n]", " ", text[block.start : block.stop])
        text = text[: block.start] + blank + text[block.stop :]
    return text


def block_changed_by(old: str, new: str) -> str | None:
    """The opening mark of the first block of `old` that `new` no longer has unchanged."""
    blocks = (old[block.start : block.stop] for block in marked_blocks(old))
    return next((block.splitlines()[0] for block in blocks if block not in new), None)
