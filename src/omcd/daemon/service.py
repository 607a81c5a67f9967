"""Installing the daemon under systemd or launchd, and reporting its state to systemd."""

import os
import plistlib
import re
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from omcd.base.errors import Failure, explain
from omcd.base.wording import one_line, shell
from omcd.config.paths import config_home, data_folder
from omcd.host.children import PYTHON
from omcd.host.values import as_int
from omcd.host.writing import make_private_folder, write_atomically
from omcd.programs import PROGRAMS

_FOLDER_VARIABLES = ("OMC_STATE_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
# Notifications may need the shell's proxy and certificates, which a service does not inherit.
_NETWORK_VARIABLES = re.compile(
    r"(?i:https?_proxy|no_proxy)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE"
)
_MANAGER_WAIT_SECONDS = 60
_BOOTSTRAP_TRIES = 60
_BOOTSTRAP_PAUSE_SECONDS = 0.5
_LAUNCHD_LABEL = "dev.omcd"


def _template(name: str) -> bytes:
    return (files("omcd.daemon") / "templates" / name).read_bytes()


def _command(config: Path | None) -> list[str]:
    named = ["--config", str(config.absolute())] if config else []
    return [*PYTHON, "-X", "faulthandler", "-m", "omcd", "run", *named]


def _environment() -> dict[str, str]:
    """The variables that the service needs in order to find the same files as this shell."""
    given = os.environ
    searched = filter(os.path.isabs, given.get("PATH", os.defpath).split(os.pathsep))
    variables = {"PATH": os.pathsep.join(dict.fromkeys(searched))}
    for program in PROGRAMS:
        if folder := program.chosen_folder():
            variables[program.folder_variable] = folder
    variables |= {
        name: os.path.abspath(given[name]) for name in _FOLDER_VARIABLES if given.get(name)
    }
    variables |= {
        k: v for k, v in given.items() if _NETWORK_VARIABLES.fullmatch(k) and "@" not in v
    }
    # Anyone may read a service's environment, so omcd's URLs stay out, like a proxy's password.
    return variables | {
        name: value
        for name, value in sorted(given.items())
        if name == "OMC_DISABLE_MULTIREPO"
        or re.fullmatch(r"OMCD_(?!NOTIFY_URLS|HEARTBEAT_URL)\w+", name)
    }


def _run(*command: str) -> str | None:
    """Run a service manager's command, and return its error message if it fails."""
    try:
        done = subprocess.run(
            command, capture_output=True, check=False, timeout=_MANAGER_WAIT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return explain(error)
    said = one_line(done.stderr.decode(errors="replace"))
    return (said or f"exit {done.returncode}") if done.returncode else None


class Service(ABC):
    path: Path
    status_command: str

    @abstractmethod
    def _render(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes: ...

    @abstractmethod
    def _start_commands(self) -> list[tuple[str, ...]]: ...

    @abstractmethod
    def _stop(self) -> str | None: ...

    @abstractmethod
    def _advice(self) -> str:
        """What the user can do if the manager refuses to start the service."""

    def _run_start(self, command: Sequence[str]) -> str | None:
        return _run(*command)

    def render(self, config: Path | None) -> bytes:
        return self._render(_command(config), _environment())

    def install(self, config: Path | None, comes_up: Callable[[], bool]) -> None:
        """Install and start the service. If that fails, what was there before is put back."""
        make_private_folder(data_folder())
        make_private_folder(self.path.parent)
        content = self.render(config)
        before = self.path.read_bytes() if self.path.exists() else None
        try:
            if complaint := self._start_with(content):
                raise Failure(f"nothing was installed: {complaint}; {self._advice()}")
            if not comes_up():
                raise Failure("nothing was installed: the daemon has not come up; try omcd run")
        except BaseException:
            if before is not None:
                self._start_with(before)
            elif self.path.exists():
                self.uninstall()
            raise

    def _start_with(self, content: bytes) -> str | None:
        if self.path.exists():
            self._stop()
        write_atomically(str(self.path), content, mode=0o644)
        for command in self._start_commands():
            if complaint := self._run_start(command):
                return f"`{shell(*command)}` failed: {complaint}"
        return None

    def uninstall(self) -> str | None:
        """Remove the service, and return the manager's complaint if it could not be stopped."""
        complaint = self._stop()
        self.path.unlink()
        return complaint


def _unit_word(text: str) -> str:
    """Quote text as one word of a systemd unit."""
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'


class _SystemdService(Service):
    _NAME = "omcd.service"
    status_command = "systemctl --user status omcd"

    def __init__(self) -> None:
        self.path = config_home() / "systemd" / "user" / self._NAME

    def _render(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes:
        if re.search(r"[\"'\\$\x00-\x1f]", command[0]):
            command = ["/usr/bin/env", *command]  # systemd refuses these in a program's path.
        lines = [f"Environment={_unit_word(f'{k}={v}')}" for k, v in environment.items()]
        lines.append("ExecStart=" + " ".join(_unit_word(w).replace("$", "$$") for w in command))
        unit = _template(self._NAME).decode()
        return os.fsencode(re.sub(r"(?m)^ExecStart=.*$", lambda _: "\n".join(lines), unit))

    def _start_commands(self) -> list[tuple[str, ...]]:
        systemctl = ("systemctl", "--user")
        return [(*systemctl, "daemon-reload"), (*systemctl, "enable", "--now", self._NAME)]

    def _advice(self) -> str:
        return (
            "over SSH, run `loginctl enable-linger` and log in again; where there is no systemd"
            " for users, as in a container, keep `omcd run` going in tmux instead"
        )

    def _stop(self) -> str | None:
        return _run("systemctl", "--user", "disable", "--now", self._NAME)

    def uninstall(self) -> str | None:
        complaint = super().uninstall()
        # `disable` removes this link, but only if systemd is running and can be reached.
        (self.path.parent / "default.target.wants" / self._NAME).unlink(missing_ok=True)
        return complaint or _run("systemctl", "--user", "daemon-reload")


class _LaunchdService(Service):
    def __init__(self) -> None:
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{_LAUNCHD_LABEL}.plist"
        self._domain = f"gui/{os.getuid()}"
        self.status_command = f"launchctl print {self._domain}/{_LAUNCHD_LABEL}"

    def _render(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes:
        agent = plistlib.loads(_template(self.path.name))
        agent["ProgramArguments"] = list(command)
        agent["EnvironmentVariables"] = dict(environment)
        agent["StandardErrorPath"] = str(data_folder() / "launchd.log")
        try:
            return plistlib.dumps(agent)
        except ValueError:
            raise Failure("a path holds a character that a plist cannot") from None

    def _start_commands(self) -> list[tuple[str, ...]]:
        # launchd remembers a disabled label across reboots, and fails its bootstrap with error 5.
        return [
            ("launchctl", "enable", f"{self._domain}/{_LAUNCHD_LABEL}"),
            ("launchctl", "bootstrap", self._domain, str(self.path)),
        ]

    def _run_start(self, command: Sequence[str]) -> str | None:
        """Retry on error 5, since an earlier `bootout` returns before the label is free."""
        for _ in range(_BOOTSTRAP_TRIES):
            complaint = _run(*command)
            if not complaint or not re.search(r"\b5\b", complaint):
                break
            time.sleep(_BOOTSTRAP_PAUSE_SECONDS)
        return complaint

    def _advice(self) -> str:
        return "if nobody is logged in at this Mac's desktop, keep `omcd run` going in tmux instead"

    def _stop(self) -> str | None:
        complaint = _run("launchctl", "bootout", f"{self._domain}/{_LAUNCHD_LABEL}")
        in_background = ("launchctl", "bootout", f"user/{os.getuid()}/{_LAUNCHD_LABEL}")
        return complaint if complaint and _run(*in_background) else None


def service_for(manager: str | None) -> Service:
    is_launchd = manager == "launchd" or (manager is None and sys.platform == "darwin")
    return _LaunchdService() if is_launchd else _SystemdService()


def is_launchd_agent() -> bool:
    return os.environ.get("XPC_SERVICE_NAME") == _LAUNCHD_LABEL


class ServiceManager:
    """Reports the daemon's state to systemd, as sd_notify does. Elsewhere it does nothing."""

    def __init__(self) -> None:
        # These leave the environment, so that no child reports to systemd as if it were the daemon.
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
        """Ping systemd's watchdog. Only the worker calls this, so a hang brings a restart."""
        if self.ping_seconds and time.monotonic() - self._pinged_at >= self.ping_seconds / 2:
            self._pinged_at = time.monotonic()
            self._send("WATCHDOG=1")
