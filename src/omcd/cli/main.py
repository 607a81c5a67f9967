"""The `omcd` command: its parts, and how it ends."""

import difflib
import importlib
import sqlite3
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from omcd import __version__
from omcd.cli.options import Config, new_app
from omcd.cli.output import complain
from omcd.errors import Failure, Refusal, explain
from omcd.host.sqlite import explain_database_error
from omcd.store.daemon_record import read_daemon_record
from omcd.store.database import database_path
from omcd.store.diagnostics import diagnostic_path, log_unexpected

_INTERRUPTED = 130

_COMMANDS = (
    "status", "why", "report", "log", "doctor", "pause", "unpause", "stop", "tell", "mute",
    "unmute", "undo", "reflect", "sweep", "run", "service", "hook", "notify", "metrics", "demo",
)  # fmt: skip


class _Commands(TyperGroup):
    """Imports a command's module only when it is wanted, so that each starts fast."""

    def list_commands(self, _context: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, context: Any, name: str) -> Any:
        if name in _COMMANDS:
            command = typer.main.get_command(importlib.import_module(f"omcd.cli.{name}").app)
            command.name = name
            return command
        if close := difflib.get_close_matches(name, _COMMANDS, n=1):
            context.fail(f"No such command {name!r}. Did you mean {close[0]!r}?")
        return None


app = new_app(
    "Supervises Claude Code sessions, and the state of oh-my-claudecode and ultrapower."
    " It acts only on proof, and every edit can be undone.",
    top=_Commands,
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"omcd {__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _before_any_command(
    context: typer.Context,
    config: Config = None,  # noqa: ARG001 - Commands read it from the context.
    _version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    if context.invoked_subcommand is None:
        print(context.get_help())
    elif context.invoked_subcommand not in ("status", "doctor", "service", "demo"):
        _warn_of_other_version()


def _warn_of_other_version() -> None:
    with suppress(OSError):
        if read_daemon_record().is_other_version:
            complain(
                "the daemon is another version of omcd, and stops sweeping once this one has"
                " written to their store; restart it: omcd service install"
            )


def run(arguments: list[str]) -> int:
    """Run a command, and return its exit code."""
    try:
        return int(app(arguments, prog_name="omcd", standalone_mode=False) or 0)
    except typer.TyperException as error:
        complain(f"{' '.join(error.format_message().split())} (see --help)")
        return Refusal.exit_code
    except (typer.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except Failure as error:
        complain(explain(error))
        return error.exit_code
    except sqlite3.Error as error:
        log_unexpected(error, "running a command")
        complain(f"{explain_database_error(database_path(), error)}; see omcd doctor")
    except OSError as error:
        complain(explain(error))
    except Exception as error:  # noqa: BLE001 - Its traceback goes to the diagnostic log.
        log_unexpected(error, "running a command")
        complain(f"this is a bug: {explain(error)}; please report it with {diagnostic_path()}")
    return Failure.exit_code
