"""`status --watch` on a terminal. Nothing else imports Textual."""

import subprocess
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, ScrollableContainer
from textual.message import Message
from textual.widgets import DataTable, Footer, Input, Static

from omcd.base.errors import explain
from omcd.base.wording import count, printable
from omcd.cli.app import GIVEN
from omcd.cli.output import LEVEL_STYLES, command_line, console, line, wrapped
from omcd.cli.views.rows import banner, quota_lines, session_line
from omcd.cli.why import story
from omcd.host.children import PYTHON
from omcd.host.clock import wait_for
from omcd.model.events import Section
from omcd.model.facts import Account
from omcd.queries.rows import RowState, SessionRow
from omcd.queries.status import REFRESH, StatusReport, news_since_now
from omcd.queries.why import explain_row
from omcd.rules.panes import pane_command
from omcd.store.audit import AuditEvent

_SIDE_BY_SIDE_COLUMNS = 140
_SCROLLBAR = 2
Look = Callable[[Callable[[], None]], StatusReport]  # It is given what to call between scopes.


class ListItem(NamedTuple):
    """A row of the list: a session, or trouble that is no session's."""

    key: str
    text: Text
    row: SessionRow | None = None
    event: AuditEvent | None = None


@dataclass
class Looked(Message):
    heading: Sequence[Text]
    entries: Sequence[ListItem] | None = None
    row_width: int = 0
    why: Sequence[Text] = ()


def _entries(report: StatusReport, width: int) -> list[ListItem]:
    """The rows of the list: first what needs a person, then the ready sessions, then the rest."""
    rows = report.rows
    urgent, others = [], []
    for row in (*rows.ready, *(each for each in report.shown if not each.is_ready)):
        entry = ListItem(row.id or f"project {row.project}", session_line(row, report, width), row)
        if row.state is RowState.NEEDS_YOU:
            urgent.append(entry)
        else:
            others.append(entry)
    for number, trouble in enumerate((*rows.other_trouble, *rows.in_section(Section.UNREADABLE))):
        event = trouble.event
        text = line("  ", (event["message"], LEVEL_STYLES[event["level"]]))
        text.truncate(width, overflow="ellipsis")
        urgent.append(ListItem(f"{event['event']} {event.get('path')} {number}", text, event=event))
    marked = (each._replace(text=line(("!", "bold red")) + each.text[1:]) for each in urgent)
    return [*marked, *others]


def _heading(report: StatusReport, rows: int) -> list[Text]:
    style = "bold red" if report.short_status.needs_you else "bold"
    taken = f" · {count(rows, 'row')} at {report.now.astimezone():%H:%M:%S}"
    counts = line((str(report.short_status), style), (taken, "dim"))
    return [*banner(report), counts, *quota_lines(report.quotas, report.now, report.accounts)]


def _why(entry: ListItem | None, report: StatusReport) -> list[Text]:
    if entry is None:
        return [line("No session is running.")]
    if event := entry.event:
        command = command_line(2, event.get("command"), event.get("project"))
        return [*wrapped(0, event["message"]), *command]
    if not (entry.row and entry.row.ctx):
        return []
    task = entry.row.words.task
    lines = wrapped(0, (f"> {task}", "dim"), hang=2) if task else []
    return [*lines, *story(explain_row(entry.row, report.contexts))]


class _Overtaken(Exception):
    """A session has changed, so the look that is under way would be old when it ends."""


def _give_up_if(has_news: Callable[[], bool]) -> None:
    if has_news():
        raise _Overtaken


class _List(DataTable[Text]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "select_cursor", "go to it")]


class Watch(App[None]):
    """The screen. One thread does all the looking, so that a slow look never freezes the keys."""

    ENABLE_COMMAND_PALETTE = False
    NOTIFICATION_TIMEOUT = 10  # A command may say several sentences.
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_SIDE_BY_SIDE_COLUMNS, "-wide")]  # noqa: RUF012
    CSS = """
    * { scrollbar-size: 1 1; }
    #heading { height: auto; }
    #list { height: auto; max-height: 60%; overflow-x: hidden; }
    #list > .datatable--cursor {
        text-style: reverse; background: ansi_default; color: ansi_default;
    }
    #side { height: 1fr; border-top: solid ansi_default; }
    #why { width: auto; text-wrap: nowrap; }
    .-wide #body { layout: horizontal; }
    .-wide #list { width: 3fr; height: 100%; max-height: 100%; }
    .-wide #side { width: 2fr; height: 100%; border-top: none; border-left: solid ansi_default; }
    Input { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "command('pause')", "pause"),
        Binding("u", "command('unpause')", "unpause"),
        Binding("m", "mute", "(un)mute"),
        Binding("d", "command('dismiss')", "dismiss"),
        Binding("t", "tell", "tell"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("escape", "close_input", show=False),
    ]

    def __init__(self, look: Look, accounts: Sequence[Account]) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # The terminal's own colours, be it light or dark.
        self._look, self._accounts = look, accounts
        self._entries: Sequence[ListItem] = ()
        self._row_width: int | None = None
        self._chosen: str | None = None
        self._recipient: str | None = None
        self._muted: frozenset[str | None] = frozenset()
        self._is_closed = False
        self._list = _List(id="list", show_header=False, cursor_type="row", cell_padding=0)

    def compose(self) -> ComposeResult:
        yield Static("Looking…", id="heading")
        with Container(id="body"):
            yield self._list
            yield ScrollableContainer(Static(id="why"), id="side")
        yield Input()
        yield Footer()

    def on_mount(self) -> None:
        self._list.focus()
        threading.Thread(target=self._keep_looking, daemon=True).start()

    def on_unmount(self) -> None:
        self._is_closed = True

    def _keep_looking(self) -> None:
        while not self._is_closed:
            has_news = news_since_now(self._accounts)
            try:
                try:
                    report = self._look(partial(_give_up_if, has_news))
                except _Overtaken:  # Start again only once, or on a busy machine no look would end.
                    has_news = news_since_now(self._accounts)
                    report = self._look(lambda: None)
                while wait_for(partial(self._has_moved, self._show(report), has_news), REFRESH):
                    if has_news() or self._is_closed:
                        break
            except Exception as error:  # noqa: BLE001 - An old list must not pass for a fresh one.
                heading = line((f"omcd cannot look: {explain(error)}", "bold red"))
                self.post_message(Looked([heading]))
                wait_for(has_news, REFRESH)

    def _has_moved(self, shown: object, has_news: Callable[[], bool]) -> bool:
        return self._is_closed or shown != (self._chosen, self.size.width) or has_news()

    def _show(self, report: StatusReport) -> object:
        """Draw a report, and return the choice and the width that it was drawn for."""
        chosen, width = self._chosen, self.size.width
        left = width * 3 // 5 if width >= _SIDE_BY_SIDE_COLUMNS else width
        self._muted, console().width = frozenset(report.mutes.until), width
        row_width = left - _SCROLLBAR
        entries = _entries(report, row_width)
        heading = _heading(report, len(entries))
        console().width = (width - left or width) - _SCROLLBAR - 1
        entry = next((each for each in entries if each.key == chosen), next(iter(entries), None))
        self.post_message(Looked(heading, entries, row_width, _why(entry, report)))
        return chosen, width

    def on_looked(self, looked: Looked) -> None:
        self.query_one("#heading", Static).update(Text("\n").join(looked.heading))
        self.query_one("#why", Static).update(Text("\n").join(looked.why))
        if looked.entries is None:
            return
        keys = [entry.key for entry in looked.entries]
        if looked.row_width == self._row_width and keys == [entry.key for entry in self._entries]:
            for old, new in zip(self._entries, looked.entries, strict=True):
                if old.text != new.text:
                    self._list.update_cell(new.key, "line", new.text)
        else:
            # Keep the cursor on its session when rows move, or a key would act on another.
            chosen = self._entry.key if self._entry else None
            self._list.clear(columns=True)
            # Give the width. Textual would measure it later, and cut the rows drawn until then.
            self._list.add_column("", key="line", width=looked.row_width)
            for entry in looked.entries:
                self._list.add_row(entry.text, key=entry.key)
            self._list.move_cursor(row=keys.index(chosen) if chosen in keys else 0)
        self._entries, self._row_width = looked.entries, looked.row_width

    @property
    def _entry(self) -> ListItem | None:
        return self._entries[self._list.cursor_row] if self._entries else None

    @property
    def _session_id(self) -> str | None:
        return self._entry.row.id if self._entry and self._entry.row else None

    def on_data_table_row_highlighted(self) -> None:
        self._chosen = self._entry.key if self._entry else None

    def on_data_table_row_selected(self) -> None:
        ctx = self._entry.row.ctx if self._entry and self._entry.row else None
        if not (command := pane_command(ctx.process, ctx.account) if ctx else None):
            self.notify("omcd knows no pane of this.")
            return
        with self.suspend():
            has_failed = subprocess.run(["/bin/sh", "-c", command], check=False).returncode
        if has_failed:
            self.notify("Its pane could not be reached.", severity="error")

    def action_command(self, name: str) -> None:
        if self._session_id:
            self._start(name, self._session_id)

    def action_mute(self) -> None:
        self.action_command("unmute" if self._session_id in self._muted else "mute")

    def action_tell(self) -> None:
        if self._entry and self._entry.row and (ctx := self._entry.row.ctx):
            self._recipient, field = ctx.session.id, self.query_one(Input)
            field.placeholder = printable(f"Tell {ctx.title}; Enter sends, Esc cancels")
            field.display = True
            field.focus()

    def action_close_input(self) -> None:
        field = self.query_one(Input)
        field.value, field.display = "", False
        self._list.focus()

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        if self._recipient and submitted.value.strip():
            self._start("tell", self._recipient, submitted.value)
        self.action_close_input()

    def _start(self, name: str, *arguments: str) -> None:
        """Run the very command that a person would type, and show all that it says."""

        def run() -> None:
            options = ["--config", str(GIVEN.config)] if GIVEN.config else []
            command = [*PYTHON, "-m", "omcd", name, *options, "--", *arguments]
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
            )
            said = (done.stdout + done.stderr).strip()
            self.notify(said, severity="error" if done.returncode else "information", markup=False)

        threading.Thread(target=run, daemon=True).start()
