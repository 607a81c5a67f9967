"""Lays out an agent's reply, which is Markdown, for the terminal and for the report's page.

A reply is other people's text: its HTML and images stay text, and only a web address is a link.
"""

from functools import lru_cache
from itertools import dropwhile
from typing import Any

from markdown_it import MarkdownIt
from rich.text import Text

from omcd.base.wording import one_line, printable
from omcd.cli.output import console, line, wrapped
from omcd.transcripts.replies import Closing, closing_of

_GIST_LINES = 6
_LINES_FOR_THE_OPENING = 2  # The end of a reply says how the work went, so it gets the rest.
_LINES_FOR_THE_CLOSE = 3
_CODE = ("fence", "code_block")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802 - markdown-it's name.
        return url.startswith(("https://", "http://"))


_PARSER = _Parser("js-default", {"breaks": True}).disable("image")
_BLOCK_PARSER = _Parser("js-default").disable("inline")  # Finds paragraphs, and is much faster.


def reply_html(reply: str) -> str:
    return "\n".join(map(printable, _PARSER.render(reply).expandtabs(4).split("\n")))


@lru_cache(maxsize=1)  # The watch shows the same reply every second.
def reply_lines(reply: str, width: int) -> list[Text]:
    """The whole reply, indented under a heading."""
    # rich.markdown loads Pygments, which the report does not need.
    from rich.markdown import Markdown, TableElement

    class WholeTable(TableElement):
        """A table that wraps a word that is too long for its cell, where rich would cut it."""

        def __rich_console__(self, *arguments: Any) -> Any:
            [table] = tables = list[Any](super().__rich_console__(*arguments))
            for column in table.columns:
                column.overflow = "fold"
            return tables

    Markdown.elements["table_open"] = WholeTable
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    # rich's own parser would drop whatever looks like an HTML tag, such as the T of List<T>.
    markdown.parsed = _PARSER.parse("\n".join(map(printable, reply.expandtabs(4).split("\n"))))
    rows = console().render_lines(markdown, console().options.update_width(width - 2), pad=False)
    lines = [line("  ", *((part.text, str(part.style or "")) for part in row)) for row in rows]
    for each in lines:
        each.rstrip()
    return lines


def _plain(markdown: str) -> str:
    tokens = _PARSER.parseInline(one_line(markdown))[0].children or ()
    return "".join(token.content for token in tokens)


def _paragraphs(reply: str) -> list[str]:
    """A reply's paragraphs, as plain text. A list counts as one.

    A list under "Not done:" means something else without those words, so a heading or a lead-in
    stays with what it introduces. A title is left out, as are code and tables with no lead-in.
    """
    blocks: list[tuple[str, list[str]]] = []
    for token in _BLOCK_PARSER.parse(reply):
        if token.level == 0 and token.nesting >= 0:
            blocks.append((token.type, []))
        if token.content:
            blocks[-1][1].append(token.content)
    found: list[str] = []
    for position, (kind, parts) in enumerate(blocks):
        markdown = " · ".join(parts)
        text = one_line(markdown) if kind in _CODE else _plain(markdown)
        if not text or (kind == "heading_open" and position == 0):
            continue
        is_heading = kind == "heading_open" or markdown == f"**{text}**"
        text += ":" if is_heading and not text.endswith((":", ".", "!", "?")) else ""
        if found and found[-1].endswith(":"):
            found[-1] += f" {text}"
        elif kind not in (*_CODE, "table_open"):
            found.append(text)
    return found or [one_line(reply)]


def _turns_to_the_reader(paragraph: str) -> bool:
    return closing_of(paragraph) is not Closing.STATEMENT or "let me know" in paragraph.lower()


def first_and_last(reply: str) -> list[str]:
    """A reply's first and last paragraph.

    The last reaches back to a question that a menu or a remark follows. An offer of more help says
    nothing of the work, so it comes with the paragraph before it.
    """
    first, *others = _paragraphs(reply)
    ending = others[-1:]
    if closing_of(reply) is Closing.REQUEST:
        ending = list(dropwhile(lambda each: not _turns_to_the_reader(each), others[-3:])) or ending
    elif any(map(_turns_to_the_reader, ending)):
        ending = others[-2:]
    return [first, " ".join(ending)] if ending else [first]


def gist_lines(reply: str) -> list[Text]:
    """A reply's first and last paragraph, in at most six lines. Its last words are never cut."""
    *opening, end = (wrapped(2, ("< ", "dim"), text, hang=2) for text in first_and_last(reply))
    first = _cut(opening[0], max(_GIST_LINES - len(end), _LINES_FOR_THE_OPENING)) if opening else []
    room = _GIST_LINES - len(first)
    if len(end) > room:
        end = [*_cut(end, room - _LINES_FOR_THE_CLOSE), *end[-_LINES_FOR_THE_CLOSE:]]
    return [*first, *end]


def _cut(lines: list[Text], most: int) -> list[Text]:
    if len(lines) > most:
        lines[most - 1].truncate(console().width - 1)
        lines[most - 1].append("…")
    return lines[:most]
