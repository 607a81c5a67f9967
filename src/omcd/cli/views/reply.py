"""Lays out an agent's reply, which is Markdown, for the terminal and for the report's page.

A reply is other people's text: its HTML and images stay text, and only a web address is a link.
"""

from functools import lru_cache

from markdown_it import MarkdownIt
from rich.text import Text

from omcd.base.wording import one_line, printable
from omcd.cli.output import console, line, wrapped

_GIST_LINES = 6
_LINES_FOR_THE_OPENING = 2  # The end of a reply says how the work went, so it gets the rest.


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
    from rich.markdown import Markdown  # It loads Pygments, which the report does not need.

    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    # rich's own parser would drop whatever looks like an HTML tag, such as the T of List<T>.
    markdown.parsed = _PARSER.parse("\n".join(map(printable, reply.expandtabs(4).split("\n"))))
    rows = console().render_lines(markdown, console().options.update_width(width - 2), pad=False)
    lines = [line("  ", *((part.text, str(part.style or "")) for part in row)) for row in rows]
    for each in lines:
        each.rstrip()
    return lines


def first_and_last(reply: str) -> list[str]:
    """A reply's first and last paragraph, as plain text. A list counts as one paragraph."""
    blocks: list[list[str]] = []
    is_prose = False
    for token in _BLOCK_PARSER.parse(reply):
        if token.level == 0 and token.nesting == 1:
            is_prose = token.type not in ("heading_open", "table_open")
            blocks.append([])
        if is_prose and token.type == "inline":
            blocks[-1].append(one_line(token.content))
    first, *others = [" · ".join(block) for block in blocks if block] or [one_line(reply)]
    parsed = (_PARSER.parseInline(text)[0].children or () for text in (first, *others[-1:]))
    return ["".join(token.content for token in tokens) for tokens in parsed]


def gist_lines(reply: str) -> list[Text]:
    """A reply's first and last paragraph, in at most six lines."""
    *opening, end = (wrapped(2, ("< ", "dim"), text, hang=2) for text in first_and_last(reply))
    first = _cut(opening[0], max(_GIST_LINES - len(end), _LINES_FOR_THE_OPENING)) if opening else []
    return [*first, *_cut(end, _GIST_LINES - len(first))]


def _cut(lines: list[Text], most: int) -> list[Text]:
    if len(lines) > most:
        lines[most - 1].truncate(console().width - 1)
        lines[most - 1].append("…")
    return lines[:most]
