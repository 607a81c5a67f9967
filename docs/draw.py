"""Draws the README's pictures from the real commands, beside a real daemon, in a scratch home.

Run it from the top of the checkout: .venv/bin/python -m docs.draw
"""

import io
import os
import subprocess
import tempfile
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

from rich.console import Console
from rich.style import Style
from rich.text import Text

from omcd.cli.demo_scene import Scene
from tests.support.browser import browser
from tests.support.commands import Daemon, omcd
from tests.support.records import EXIT, api_error, billed, call, prompt, reply, result
from tests.support.terminal import Terminal
from tests.support.world import Project, scratch_environment, stamp

# rich's own template fetches a font.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px; white-space: pre; }}
.{unique_id}-title {{ font-family: sans-serif; font-size: 18px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix" xml:space="preserve">{matrix}</g>
</g>
</svg>
"""


def stand_in(stack: ExitStack) -> int:
    """The pid of an idle process that plays Claude Code."""
    return stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE)).pid


def arrange(home: Path, stack: ExitStack) -> None:
    """Five sessions in two projects."""
    web, api = Project(home / "code" / "web"), Project(home / "code" / "api")

    def begin(project: Project, session: str, name: str, pane: int, **entry: object) -> str:
        session += "-5d0a-4c7e-9b1f-3a6d8e2f4c10"
        project.register(session, stand_in(stack), name=name, tmux=f"work:@{pane}.%{pane}", **entry)
        return session

    def work(project: Project, session: str, task: str, start: int, end: int, *last: dict) -> None:
        usage = {"output_tokens": 900, "cache_read_input_tokens": 120_000}
        steps = [(start + 1, prompt(task))]
        for minutes in range(start, end, -4):
            steps += [(minutes, billed(call(f"c{minutes}", command=f"step {minutes}"), **usage))]
            steps += [(minutes, result(f"c{minutes}"))]
        steps += [(end, record) for record in last]
        said = (r | {"timestamp": stamp(at), "gitBranch": "main"} for at, r in steps)
        project.transcript(list(said), end, session)

    waiting = begin(web, "7c1e40b2", "release", 2, status="waiting", waitingFor="permission prompt")
    work(web, waiting, "Release the new basket", 150, 42, call("1", command="make deploy"))
    halted = begin(web, "31d9f6c4", "checkout", 3, status="idle")
    work(web, halted, "Make the checkout tests pass", 560, 215, billed(api_error()))
    red = begin(api, "b5f2c9d1", "export", 5, status="idle")
    tests = call("1", command="uv run pytest 2>&1 | tail -3"), result("1", "2 failed, 40 passed")
    work(api, red, "Add the CSV export", 480, 330, *tests, reply("The export is in place."))
    green = "48a0e7f3-5d0a-4c7e-9b1f-3a6d8e2f4c10"
    tests = call("1", command="npm test"), result("1", "112 passed")
    work(web, green, "Port the search page", 570, 400, *tests, reply("It is ported."), EXIT)
    working = begin(api, "e93b6a57", "migrate", 4)
    work(api, working, "Move the orders to the new schema", 530, 7, call("1", "Agent"))
    api.mode("autopilot", 45, working)
    api.agent("a1f0c3d", 7, working)
    api.transcript([call("1")], 6, working, agent="a1f0c3d")


def draw(command: str, *options: str) -> None:
    with Terminal(command, *options) as terminal:
        terminal.exit_code()
        print(terminal.text)
    output = terminal.raw.decode().replace("\r\n", "\n").replace(os.environ["HOME"], "~")
    text = Text.from_ansi(output.rstrip())
    save(command, " ".join(["omcd", command, *options]), text)


def draw_watch() -> None:
    """It moves the cursor about, so its picture is taken from the screen."""
    with Terminal("status", "--watch", rows=24) as terminal:
        terminal.wait_for("To do")
        terminal.wait_for("quit")
    text, screen = Text(), terminal.screen
    for row in range(screen.lines):
        text.append("\n" if row else "")
        cells = (screen.buffer[row][column] for column in range(screen.columns))
        for (colour, bold, reverse), run in groupby(cells, lambda c: (c.fg, c.bold, c.reverse)):
            style = Style(color=colour.replace("brown", "yellow"), bold=bold, reverse=reverse)
            text.append("".join(cell.data for cell in run), style)
    save("watch", "omcd status --watch", text)


def draw_page(home: Path, stack: ExitStack) -> None:
    """The report's page, for the night that `omcd demo` makes up."""
    os.environ.update(scratch_environment(home))
    os.chdir(home)
    scene = Scene(home)
    scene.add_prompt()
    scene.add_long_run()
    scene.add_agents_and_mode(stand_in(stack))
    scene.add_night()
    with patch("platform.node", return_value="laptop"):
        omcd("report", "--since", "9h", "--html", home / "night.html")
    with browser() as chromium:
        page = chromium.new_page(viewport={"width": 940, "height": 800})
        page.set_content((home / "night.html").read_text().replace(str(home), "~"))
        # To keep the picture short, only the last session's card is in it.
        page.add_style_tag(content="article:not(:last-of-type), footer { display: none; }")
        page.screenshot(path=Path(__file__).with_name("page.png"), full_page=True)


def save(name: str, title: str, text: Text) -> None:
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(text)
    picture = Path(__file__).with_name(f"{name}.svg")
    console.save_svg(str(picture), title=title, code_format=TEMPLATE, unique_id=name)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        home = Path(folder).resolve()
        for name in [name for name in os.environ if name.startswith(("OMC", "NO_COLOR"))]:
            del os.environ[name]
        os.environ.update(scratch_environment(home))
        os.chdir(home)
        arrange(home, stack)
        daemon = Daemon(reflect_enabled=False)
        stack.callback(daemon.stop)
        daemon.wait_until_ready()
        draw("status")
        draw_watch()
        draw("report", "--since", "10h")
        draw_page(Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve(), stack)


if __name__ == "__main__":
    main()
