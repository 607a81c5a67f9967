"""A real pseudo-terminal, and the screen that a person would see on it."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import suppress

import pyte

from tests.support.commands import OMCD, eventually


class Terminal:
    def __init__(self, *arguments, columns=80, rows=50, **variables):
        self.screen = pyte.Screen(columns, rows)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        size = {"TERM": "xterm-256color", "COLUMNS": str(columns), "LINES": str(rows)}
        self.process = subprocess.Popen(
            [*OMCD, *map(os.fspath, arguments)],
            env=os.environ | size | variables,
            preexec_fn=lambda: os.login_tty(slave),  # noqa: PLW1509
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def text(self):
        with suppress(OSError):
            while select.select([self._master], [], [], 0)[0] and (
                data := os.read(self._master, 65536)
            ):
                self.raw += data
                self._stream.feed(data)
        return "\n".join(row.rstrip() for row in self.screen.display).rstrip()

    def wait_for(self, text):
        eventually(lambda: text in self.text, lambda: f"{text!r} on this screen:\n{self.text}")

    def type(self, keys):
        os.write(self._master, keys.encode())

    def exit_code(self):
        eventually(lambda: self.text is not None and self.process.poll() is not None, "the end")
        return self.process.returncode

    def colour_of(self, text):
        row = next(n for n, row in enumerate(self.text.split("\n")) if text in row)
        return self.screen.buffer[row][self.screen.display[row].index(text)].fg
