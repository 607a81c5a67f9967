"""The `omcd` command: its parts, and how it ends."""

import difflib
import importlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from omcd import __version__
from omcd.base.errors import Failure, Refusal, explain
from omcd.cli.app import GIVEN, new_app

_INTERRUPTED = 130

# Each command is a function of that name, or an `app` of subcommands, in the module of that name.
_GROUPS = {
    "Daily use": {
        "status": "Show what needs you, what is ready, and what is working.",
        "why": "Show the cause, the last reply, and what to do.",
        "report": "Show what each session did and cost, here or with --html.",
        "dismiss": "Put away a session's present troubles and its ready mark.",
        "pause": "Hold a session before its next step.",
        "unpause": "Let a paused session go on, or lift a stop.",
        "stop": "End a session's modes and, with the hook, its turn.",
        "tell": "Put a message in a live session's inbox.",
        "mute": "Send no notification about a session.",
        "unmute": "Lift a mute, and send what still stands.",
        "undo": "Revert one of omcd's actions.",
        "reflect": "Find what recurs in sessions, and review the fixes.",
    },
    "Set-up": {
        "demo": "Watch the real daemon look after a throwaway project.",
        "doctor": "Check the set-up, and say how to fix what is wrong.",
        "service": "Run the daemon under systemd or launchd.",
        "notify": "Try your notifications.",
        "hook": "Install the hook that pause and stop need; --codex for Codex.",
    },
    "Plumbing": {
        "run": "Run the daemon in the foreground.",
        "sweep": "Make one pass. This is safe beside a daemon.",
        "log": "Print the audit log, oldest first.",
        "metrics": "Print the figures for Prometheus.",
    },
}
_COMMANDS = {name: summary for group in _GROUPS.values() for name, summary in group.items()}
_MODULES = {"unpause": "pause", "unmute": "mute"}


class _Subcommand(TyperCommand):
    """A command that also takes --config, and whose help shows no braces or Python types."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        self.params += [p for p in context.find_root().command.params if p.name == "_config"]
        return super().parse_args(context, arguments)

    def collect_usage_pieces(self, _context: Any) -> list[str]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, context: Any, formatter: Any) -> None:
        rows = [
            (str(each.metavar).strip("[]."), each.help or "")
            if isinstance(each, TyperArgument)
            else each.get_help_record(context)
            for each in self.get_params(context)
        ]
        with formatter.section("Arguments and options"):
            formatter.write_dl(rows)


class _Commands(TyperGroup):
    """Imports a command's module only when it runs, so that each starts fast."""

    def list_commands(self, _context: Any) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, _context: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS))
        for heading, commands in _GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def get_command(self, context: Any, name: str) -> Any:
        if name not in _COMMANDS:
            for close in difflib.get_close_matches(name, _COMMANDS, n=1):
                context.fail(f"No such command {name!r}. Did you mean {close!r}?")
            return None
        module = importlib.import_module(f"omcd.cli.{_MODULES.get(name, name)}")
        is_group = hasattr(module, "app")
        own = module.app if is_group else new_app()
        if not is_group:
            own.command()(getattr(module, name))
        for each in (own, *filter(None, (group.typer_instance for group in own.registered_groups))):
            for info in each.registered_commands:
                info.cls = _Subcommand
        # A lone subcommand, such as `notify test`, must not be taken for the command itself.
        command = typer.main.get_group(own) if is_group else typer.main.get_command(own)
        command.name, command.help = name, _COMMANDS[name]
        return command


app = new_app(
    "Watches Claude Code and Codex while you are away, tells you when a session needs you,"
    " and shows what each did.",
    cls=_Commands,
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"omcd {__version__}")
        raise typer.Exit


def _note_config(path: Path | None) -> None:
    GIVEN.config = path or GIVEN.config


_CONFIG = typer.Option(
    "--config",
    metavar="FILE",
    help="Read the settings from this file.",
    expose_value=False,
    callback=_note_config,
)


@app.callback(invoke_without_command=True)
def _before_any_command(
    context: typer.Context,
    _config: Annotated[Path | None, _CONFIG] = None,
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
    from omcd.cli.output import complain
    from omcd.store.daemon_record import read_daemon_record

    with suppress(OSError):
        if read_daemon_record().is_other_version:
            complain(
                "the daemon is another version of omcd, and stops sweeping once this one has"
                " written to their store; restart it: omcd service install"
            )


def run(arguments: list[str]) -> int:
    """Run a command, and return its exit code."""
    GIVEN.config = None
    try:
        return int(app(arguments, prog_name="omcd", standalone_mode=False) or 0)
    except (typer.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except typer.TyperException as error:
        return _fail(Refusal(f"{' '.join(error.format_message().split())} (see --help)"))
    except Exception as error:  # noqa: BLE001 - Its traceback goes to the diagnostic log.
        return _fail(error)


def _fail(error: Exception) -> int:
    import sqlite3

    from omcd.cli.output import complain
    from omcd.store.database import explain_store_error
    from omcd.store.diagnostics import diagnostic_path, log_unexpected

    log_unexpected(error, "running a command")
    if isinstance(error, Failure | OSError):
        complain(explain(error))
    elif isinstance(error, sqlite3.Error):
        complain(f"{explain_store_error(error)}; see omcd doctor")
    else:
        complain(f"this is a bug: {explain(error)}; please report it with {diagnostic_path()}")
    return error.exit_code if isinstance(error, Failure) else Failure.exit_code
