"""Draws status.svg from a real `omcd status`, beside a real daemon, in a scratch home.

Run it from the top of the checkout: .venv/bin/python -m docs.draw_status
"""

import io
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support.commands import Daemon
from tests.support.records import api_error, call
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


def arrange(home: Path, stack: ExitStack) -> None:
    """Four sessions, for whose Claude Code idle processes stand in."""
    web, api = Project(home / "code" / "web"), Project(home / "code" / "api")

    def begin(project: Project, session: str, name: str, pane: int, **entry: object) -> str:
        session += "-5d0a-4c7e-9b1f-3a6d8e2f4c10"
        process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        project.register(session, process.pid, name=name, tmux=f"work:@{pane}.%{pane}", **entry)
        return session

    def write(project: Project, session: str, minutes: float, *records: dict) -> None:
        project.transcript([r | {"gitBranch": "main"} for r in records], minutes, session)

    waiting = begin(web, "7c1e40b2", "release", 2, status="waiting", waitingFor="permission prompt")
    write(web, waiting, 42, call("1", command="make deploy"))
    halted = begin(web, "31d9f6c4", "checkout", 3, status="idle")
    write(web, halted, 95, api_error())
    working = begin(api, "e93b6a57", "migrate", 4)
    api.mode("autopilot", 45, working)
    write(api, working, 40, call("1", "Agent"))
    api.agent("a1f0c3d", 40, working)
    api.transcript([call("1")], 6, working, agent="a1f0c3d")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        home = Path(folder).resolve()
        for name in [name for name in os.environ if name.startswith(("OMC", "NO_COLOR"))]:
            del os.environ[name]
        os.environ.update(scratch_environment(home))
        os.chdir(home)
        arrange(home, stack)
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
