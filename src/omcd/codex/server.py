"""Asks Codex's shared server where its threads stand. It is sent nothing that changes one."""

import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from omcd import __version__
from omcd.config.settings import Settings
from omcd.host.reading import Unreadable, read_object
from omcd.host.values import as_int
from omcd.model.facts import ProcessStatus

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_MAX_BYTES = 8 << 20
_BY_TYPE = {"idle": ProcessStatus.IDLE, "systemError": ProcessStatus.IDLE, "notLoaded": None}
_BY_FLAG = {
    "waitingOnApproval": ProcessStatus.ASKS_PERMISSION,
    "waitingOnUserInput": ProcessStatus.ASKS_QUESTION,
}
# For each socket that has hung, until when it is left alone. Else each look would wait for it.
_hung_until: dict[str, float] = {}


class ServerFault(Exception):
    pass


class Server:
    def __init__(self, home: str, settings: Settings) -> None:
        self.socket = f"{home}/app-server-control/app-server-control.sock"
        self._settings = settings
        self._deadline = 0.0
        self._pid = None
        with suppress(FileNotFoundError, Unreadable):
            record = read_object(f"{home}/app-server-daemon/daemon.pid", _MAX_BYTES)
            self._pid = as_int(record.get("pid"))

    def runs_as(self, pid: int) -> bool:
        return self._pid == pid

    def statuses(self, pid: int, thread_ids: Iterable[str]) -> dict[str, ProcessStatus]:
        """Where some threads of a process stand, if the server runs them. Raises ServerFault."""
        if self._pid not in (None, pid) or not os.path.exists(self.socket):
            return {}
        if _hung_until.get(self.socket, 0) > time.monotonic():
            raise ServerFault("does not answer")
        # Importing these takes as long as a whole look, and most looks need no server.
        if sys.modules.get("ssl") is None:  # The daemon blocks it, and websockets insists on it.
            sys.modules.pop("ssl", None)
        from websockets import WebSocketException
        from websockets.sync.client import unix_connect

        limit = self._settings.codex_server_time_limit.total_seconds()
        self._deadline = time.monotonic() + limit
        try:
            with unix_connect(
                os.path.realpath(self.socket),  # The link's own path may be too long for a socket.
                open_timeout=limit,
                close_timeout=0,
                ping_interval=None,
                compression=None,
                max_size=_MAX_BYTES,
            ) as connection:
                client = {"name": "omcd", "version": __version__}
                self._ask(connection, "initialize", {"clientInfo": client})
                connection.send(json.dumps({"method": "initialized"}))
                found = {each: self._status(connection, each) for each in thread_ids}
        except TimeoutError:
            pause = self._settings.sweep_interval.total_seconds()
            _hung_until[self.socket] = time.monotonic() + pause
            raise ServerFault("does not answer") from None
        except (
            OSError,
            WebSocketException,
            ValueError,
            LookupError,
            TypeError,
            RecursionError,
        ) as error:
            if isinstance(error, ConnectionRefusedError) and not self.runs_as(pid):
                return {}  # A server that has gone has left its socket behind.
            raise ServerFault("gives no answer that omcd understands") from None
        return {thread_id: status for thread_id, status in found.items() if status}

    def _ask(self, connection: "ClientConnection", method: str, params: object) -> Any:
        name = f"{method} {params}"
        connection.send(json.dumps({"id": name, "method": method, "params": params}))
        while (time_left := self._deadline - time.monotonic()) > 0:
            message = dict(json.loads(connection.recv(time_left)))
            # A request from the server, as for an approval, is for a person to answer.
            if message.get("id") == name and "method" not in message:
                return message["result"]
        raise TimeoutError

    def _status(self, connection: "ClientConnection", thread_id: str) -> ProcessStatus | None:
        status = self._ask(connection, "thread/read", {"threadId": thread_id})["thread"]["status"]
        if status["type"] != "active":
            return _BY_TYPE[status["type"]]
        return next((_BY_FLAG[flag] for flag in status["activeFlags"]), ProcessStatus.UNSTATED)
