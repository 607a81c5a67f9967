"""systemd's notification protocol: one datagram for each change of state."""

import os
import socket
import time
from contextlib import suppress

from omcd.host.values import as_int


class ServiceManager:
    """Tells systemd how the daemon is doing. Without systemd it does nothing."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no child speaks in the daemon's name.
        names = ("NOTIFY_SOCKET", "WATCHDOG_USEC")
        self.variables = {name: os.environ.pop(name) for name in names if name in os.environ}
        address = self.variables.get("NOTIFY_SOCKET", "")
        microseconds = as_int(self.variables.get("WATCHDOG_USEC"))
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self.ping_seconds = microseconds / 1e6 / 3 if microseconds else None
        self._pinged_at = 0.0

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.setblocking(False)
                channel.sendto(message.encode(), self._address)

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        self._send(f"STATUS={text}")

    def ping(self) -> None:
        """Ping systemd's watchdog. Only the worker does, so a stuck one is restarted."""
        if self.ping_seconds and time.monotonic() - self._pinged_at >= self.ping_seconds / 2:
            self._pinged_at = time.monotonic()
            self._send("WATCHDOG=1")
