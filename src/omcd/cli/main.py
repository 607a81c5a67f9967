"""The `omcd` command: its parts, and how it ends."""

import sqlite3
from typing import Annotated

import typer

from omcd import __version__
from omcd.cli import inspecting, reflecting, setting_up, supervising
from omcd.cli.options import Config, new_app
from omcd.cli.output import complain
from omcd.errors import Failure, Refusal, explain

_INTERRUPTED = 130

app = new_app(
    "Supervises the state of oh-my-claudecode and ultrapower."
    " It never harms live work, and every change can be undone.",
    add_completion=True,
)
for part in (supervising, inspecting, setting_up):
    app.add_typer(part.app)
app.add_typer(reflecting.app, name="reflect")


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
        complain(f"omcd's database: {error}; see omcd doctor")
    except OSError as error:
        complain(explain(error))
    return Failure.exit_code
