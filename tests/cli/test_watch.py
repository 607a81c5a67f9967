"""`status --watch` on a terminal, and `status --short`."""

import asyncio
import json
import os
import pty
import shlex
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack

import pytest

from omcd.cli.output import console
from omcd.cli.views.watch import Watch
from omcd.config.loading import load_settings
from omcd.host.writing import flock
from omcd.observe.snapshot import Snapshot
from omcd.queries.status import StatusReport
from omcd.store.short_status import daemons_short_status
from tests.support.commands import OMCD, audit_log, eventually, kinds, omcd, omcd_process
from tests.support.records import call, prompt, reply
from tests.support.world import A, B, data_folder

pytestmark = pytest.mark.slow


def look(between_scopes):
    return StatusReport((), Snapshot(load_settings()), between_scopes)


def screen_of(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


def pilot(steps, looks=look):
    """Each step is a key to press, a new size, or a test of the screen to wait for."""

    async def fly():
        app = Watch(looks, ())
        async with app.run_test(size=(80, 24), notifications=True) as flying:
            for step in steps:
                if isinstance(step, str):
                    await flying.press(step)
                    continue
                if isinstance(step, tuple):
                    await flying.resize_terminal(*step)
                    continue
                for _ in range(600):
                    if step(screen_of(app)):
                        break
                    await flying.pause(0.05)
                assert step(screen_of(app)), screen_of(app)

    try:
        asyncio.run(fly())
    finally:
        console.cache_clear()


def test_forty_sessions_scroll_and_their_words_stay_text(project):
    with ExitStack() as stack:
        for number in range(40):
            pid = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE)).pid
            status = "waiting" if number > 33 else "busy"
            project.register(f"s{number}", pid, name=f"[b]{number:02}", status=status)
            project.transcript([prompt("\x1b[2J[/red]"), call("1")], 1, f"s{number}")
        pilot(
            [
                lambda s: (
                    s.startswith("The daemon is not running") and s.count("waits for you") == 6
                ),
                lambda s: "40 rows" in s and "[b]39" in s and "\\x1b[2J[/red]" in s,
                "ctrl+end",
                lambda s: "session s33 in" in s,
                "m",
                lambda s: "muted · working" in s,
            ]
        )


def test_a_row_that_grows_is_shown_whole_however_soon_it_is_drawn(project, monkeypatch):
    take_in = Watch.on_looked

    def draw_at_once(app, looked):
        take_in(app, looked)
        screen_of(app)

    def row_has(words):
        return lambda s: any("orders" in row and words in row for row in s.splitlines())

    monkeypatch.setattr(Watch, "on_looked", draw_at_once)
    project.register(name="orders", status="busy")
    project.transcript([prompt("Go"), call("1")], 1)
    pilot(
        [
            row_has("working 1m"),
            "m",
            row_has("muted · working 1m"),
            (130, 24),
            row_has("muted · in Bash"),
        ]
    )


def test_ready_sessions_come_before_working_ones_and_d_puts_one_away(project, child):
    project.register(name="busy-one", status="busy")
    project.transcript([prompt("Go"), call("1")], 1)
    project.register(B, child.pid, name="done-one", status="idle")
    project.transcript([prompt("Go"), reply("Done.")], 2, B)
    pilot(
        [
            lambda s: "1 ready · 1 working" in s and -1 < s.find("done-one") < s.find("busy-one"),
            "d",
            lambda s: "dismissed done-one" in s and "1 ready" not in s,
        ]
    )


def test_the_watch_shows_every_line_that_a_command_says(project):
    project.register(name="a-session-with-a-long-name")
    project.transcript([prompt("Go"), call("1")], 1)
    pilot(
        [
            (45, 24),
            lambda s: "  a-session-with-a-long-name  working" in s,
            (120, 24),
            "m",
            lambda s: "muted a-session" in s and "$ omcd unmute aaaaaaaa" in s,
        ]
    )


def test_the_keys_work_during_a_slow_look_and_a_failed_one_says_so():
    may_end = threading.Event()

    def slow(_between_scopes):
        may_end.wait()
        raise OSError(5, "Input/output error")

    pilot(
        [lambda s: "Looking" in s, "p", "down", lambda s: may_end.set() or "cannot look" in s], slow
    )


@pytest.mark.isolated
def test_in_tmux_the_keys_pause_mute_tell_and_reach_the_pane(project):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def tmux(*words):
            variables = os.environ | {"TMUX_TMPDIR": folder, "LANG": "C.UTF-8"}
            return subprocess.check_output(["tmux", *words], env=variables, text=True).strip()

        def press(*keys, until):
            tmux("send-keys", "-t", "%1", *keys)
            eventually(
                lambda: until in tmux("capture-pane", "-p", "-t", "%1"),
                lambda: tmux("capture-pane", "-p", "-t", "%1"),
            )

        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.bind(f"{folder}/inbox")
            inbox.listen()
            inbox.settimeout(30)
            project.register(name="orders", tmux="w:@0.%0", messagingSocketPath=f"{folder}/inbox")
            project.transcript([prompt("Go", permissionMode="default"), call("1")])
            omcd("hook", "install")
            tmux("-f", "/dev/null", "new-session", "-d", "-s", "w", "cat")
            tmux("new-window", shlex.join([*OMCD, "status", "--watch"]))
            master, slave = pty.openpty()
            ends = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
            variables = os.environ | {"TMUX_TMPDIR": folder, "TERM": "xterm"}
            with (
                subprocess.Popen(["tmux", "attach"], env=variables, **ends) as client,
                ExitStack() as stack,
            ):
                stack.callback(client.kill)
                threading.Thread(
                    target=lambda: list(iter(lambda: os.read(master, 9999), b"")), daemon=True
                ).start()
                press(until="orders")
                press("p", until="unpause aaaaaaaa")
                press("m", until="muted · ")
                press("t", until="Tell orders")
                press("-l", "--", "--help [me]", until="--help [me]")
                tmux("send-keys", "-t", "%1", "Enter")
                with inbox.accept()[0] as connection:
                    assert json.loads(connection.recv(999))["message"]["content"] == "--help [me]"
                tmux("send-keys", "-t", "%1", "Enter")
                eventually(lambda: tmux("list-clients", "-F", "#{pane_id}") == "%0", "the pane")
    assert kinds(audit_log())[0] == "session.paused requested"


def test_one_line_comes_from_the_daemon_and_says_when_that_is_gone(project, start_daemon):
    project.register(status="waiting")
    project.transcript([call("1")], 9)
    daemon = start_daemon()
    eventually(lambda: daemons_short_status() == (1, 0, 0, 0), "the daemon's count")
    assert omcd_process("status", "--short").out == "1 needs you · 0 working\n"
    daemon.process.kill()
    daemon.process.wait()
    assert omcd_process("status", "--short").out == "no daemon · 1 needs you · 0 working\n"


def test_one_line_counts_a_session_that_the_daemon_cannot_see(project, start_daemon):
    project.register(pidDomain="linux:elsewhere:pid:[1]", minutes=1)
    start_daemon()
    eventually(lambda: daemons_short_status() == (0, 0, 1, 0), "the daemon's count")


def test_one_line_says_that_a_dry_run_tells_nobody(project, start_daemon):
    start_daemon("--dry-run")
    assert omcd_process("status", "--short").out == "dry run · 0 working\n"


def test_a_daemon_of_another_version_is_never_taken_for_a_good_one(project):
    project.register()
    with flock(data_folder() / "daemon.lock", 0):
        (data_folder() / "daemon.lock").write_text('{"pid": 7, "dry_run": false}')
        assert omcd("status").out.startswith("The daemon is another version")
        assert omcd_process("status", "--short").out.startswith("daemon failing")
        assert "another version" in omcd("doctor").out
        assert "restart it" in omcd("mute", A).err


@pytest.mark.parametrize(
    ("failure", "stalled_after", "expected"),
    [(None, 9e9, (0, 2, 0, 0)), ("full", 9e9, None), (None, 1, None)],
)
def test_the_line_of_a_failing_or_stalled_daemon_is_not_believed(failure, stalled_after, expected):
    record = {"failure": failure, "stalled_after": stalled_after, "glance": [0, 2, 0]}
    record |= {"dry_run": False, "upgrade_failure": None}
    with flock(data_folder() / "daemon.lock", 0):
        (data_folder() / "daemon.lock").write_text(json.dumps(record))
        assert daemons_short_status() == expected
