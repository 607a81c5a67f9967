"""Draws status.svg from a real `omcd status`, beside a real daemon, in a scratch home.

Run it from the top of the checkout: .venv/bin/python -m docs.draw_status
"""

import io
import os
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support.commands import Daemon
from tests.support.records import blocked_stop, call, failure
from tests.support.terminal import Terminal
from tests.support.world import Project, scratch_environment

PICTURE = Path(__file__).with_name("status.svg")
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


def arrange(home: Path) -> None:
    """Two sessions that live as this process and its parent: one loops, and one works."""
    looping, working = (
        "7c1e40b2-5d0a-4c7e-9b1f-3a6d8e2f4c10",
        "e93b6a57-18c4-4f02-a6d3-90b7c5e1f2a8",
    )
    web, api = Project(home / "code" / "web"), Project(home / "code" / "api")
    web.register(looping, os.getppid())
    web.mode("ralph", 20, looping, iteration=15)
    turns = (
        [*failure("Exit code 1\nError: connect ECONNREFUSED"), blocked_stop()] for _ in range(14)
    )
    web.transcript([record for turn in turns for record in turn], 0.1, looping)
    api.register(working)
    api.mode("autopilot", 45, working)
    api.agent("a1f0c3d", 40, working)
    api.transcript([call("1")], 23, working, agent="a1f0c3d")
    api.agent("b27e9aa", 12, working, agent_type="explore")
    api.transcript(minutes=0.05, session=working, agent="b27e9aa")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        for name in [name for name in os.environ if name.startswith(("OMC", "NO_COLOR"))]:
            del os.environ[name]
        os.environ.update(scratch_environment(home))
        os.chdir(home)
        arrange(home)
        daemon = Daemon(reflect_enabled=False)
        try:
            daemon.wait_until_ready()
            with Terminal("status") as terminal:
                terminal.exit_code()
                print(terminal.text)
        finally:
            daemon.stop()
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(terminal.raw.decode().replace("\r\n", "\n").rstrip()))
    console.save_svg(str(PICTURE), title="omcd status", code_format=TEMPLATE, unique_id="status")


if __name__ == "__main__":
    main()
