"""Everything that omcd prints goes through here, so other people's text always stays text."""

from __future__ import annotations

import errno
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, TextIO

from omcd.base.paths import is_within
from omcd.base.redact import redact, redact_all
from omcd.base.wording import printable, shell
from omcd.host.values import as_time
from omcd.store.audit import AuditEvent, Echo, to_json

if TYPE_CHECKING:
    # rich is imported on first use, since a quiet sweep and --json never need it.
    from rich.console import Console
    from rich.text import Text

LEVEL_STYLES = {"info": "cyan", "warning": "yellow", "error": "bold red"}
_NARROWEST = 20
_LINES_PER_WRITE = 200
_PRIORITIES = {"info": 6, "warning": 4, "error": 3}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}

Piece = str | tuple[str, str]


@cache
def console() -> Console:
    from rich.console import Console

    class RaisingConsole(Console):
        def on_broken_pipe(self) -> None:
            """Raise, where rich would exit in the middle of an action."""
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))

    return RaisingConsole(highlight=False, markup=False, emoji=False, soft_wrap=True)


def line(*pieces: Piece) -> Text:
    """Join pieces, each plain text or (text, style)."""
    from rich.text import Text

    styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    return Text.assemble(*((printable(redact(text)), style) for text, style in styled))


def say(*pieces: Piece) -> None:
    console().print(line(*pieces))


def show(lines: Iterable[Text]) -> None:
    """Print lines, many at a time, since each call costs rich more than a line does."""
    from rich.text import Text

    remaining = iter(lines)
    while rows := list(islice(remaining, _LINES_PER_WRITE)):
        if console().is_terminal:
            console().print(Text("\n").join(rows))
        else:
            print("\n".join(row.plain for row in rows), flush=True)


def wrapped(indent: int, *pieces: Piece, hang: int = 0) -> list[Text]:
    """Wrap at the terminal's width. Commands are never wrapped, so that they can be pasted."""
    # Only the later rows are indented by `hang`, so the first has that much more room.
    text, width = line(*pieces), max(console().width - indent - hang, _NARROWEST)
    if text.cell_len <= width + hang:
        text.rstrip()
        text.pad_left(indent)
        return [text]
    rows = text[hang:].wrap(console(), width, no_wrap=False)
    rows[0] = text[:hang] + rows[0]
    for row in rows:
        row.rstrip()
    return [line(" " * (indent + hang * bool(n))) + row for n, row in enumerate(rows)]


def _is_here(folder: str) -> bool:
    with suppress(OSError):
        return os.getcwd() == folder
    return False


def command_line(indent: int, command: str | None, project: str | None = None) -> list[Text]:
    if not command:
        return []
    # These programs find their project from the folder that they run in.
    if project and command.startswith(("omc ", "git ")) and not _is_here(project):
        command = f"{shell('cd', project)} && {command}"
    return [line(" " * indent, ("$ ", "dim"), (command, "bold"))]


def diff_lines(diff: Iterable[str], indent: int) -> list[Text]:
    return [line(" " * indent, (row.expandtabs(4), _DIFF_STYLES.get(row[:1], ""))) for row in diff]


def complain(message: str) -> None:
    print(f"omcd: {printable(redact(message))}", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(redact_all(value)), flush=True)


def homely(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path.removeprefix(home)}" if home != "/" and is_within(path, home) else path


def event_lines(event: AuditEvent, time_format: str = "%H:%M:%S") -> list[Text]:
    moment = as_time(event["timestamp"])
    stamp = f"{moment.astimezone():{time_format}}" if moment else event["timestamp"]
    project = f" [{homely(str(event['project']))}]" if event.get("project") else ""
    name = (f"{event['event']:<17} ", LEVEL_STYLES.get(event["level"], ""))
    text = line((f"{stamp} ", "dim"), name, str(event.get("message", "")), (project, "dim"))
    command = str(event.get("command") or "")
    return [text, *command_line(len(stamp) + 1, command, event.get("project"))]


def _journal_stream() -> TextIO | None:
    for stream in (sys.stderr, sys.stdout):
        with suppress(OSError, ValueError):
            status = os.fstat(stream.fileno())
            if os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}":
                return stream
    return None


def _for_journal(event: AuditEvent) -> str:
    words = [f"{event['event']}: {event['message']}"]
    words += [f"[{event['project']}]"] if event.get("project") else []
    words += [f"next: {event['command']}"] if event.get("command") else []
    return f"<{_PRIORITIES[event['level']]}>{printable(' '.join(words))}"


def event_echo(as_json: bool) -> Echo:
    journal = _journal_stream()

    def echo(event: AuditEvent) -> None:
        try:
            if as_json:
                print(to_json(event), flush=True)
            elif journal:
                print(_for_journal(event), file=journal, flush=True)
            else:
                show(event_lines(event))
        except OSError:
            # A closed terminal must not stop a sweep, and the audit log has the event.
            console.cache_clear()  # The old console would keep, and retry, all unwritten text.

    return echo


def section(heading: str, style: str, rows: Iterable[Text]) -> list[Text]:
    """Put a blank line and a heading before these rows, if there are any."""
    body = list(rows)
    return [line(), line((heading, style)), *body] if body else []


def paragraphs(texts: Iterable[str]) -> list[Text]:
    """Wrap each text, indented under a heading."""
    return [row for text in texts for row in wrapped(2, text, hang=2)]
