"""How typer is set up. `omcd --help` needs no more than this, so it imports nothing of omcd."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

CONFIG_HELP = "Read the settings from this file."


@dataclass
class _Given:
    config: Path | None = None  # --config may stand before the command, or after it.


GIVEN = _Given()


def _note_config(path: Path | None) -> None:
    GIVEN.config = path or GIVEN.config


def _config_option() -> Any:
    """Make the --config option. typer makes options only from a function's signature."""
    option = typer.Option(
        metavar="FILE", help=CONFIG_HELP, expose_value=False, callback=_note_config
    )
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def _hold(config: Annotated[Path | None, option] = None) -> None: ...

    return typer.main.get_command(holder).params[0]


class _Command(TyperCommand):
    """Takes --config. typer's own help would show an argument in braces, with its Python type."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.params.append(_config_option())

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]

    def collect_usage_pieces(self, _context: Any) -> list[str]:
        return ["[OPTIONS]", *(str(argument.metavar) for argument in self._arguments())]

    def format_options(self, context: Any, formatter: Any) -> None:
        arguments = [
            (str(each.metavar).strip("[]."), each.help or "") for each in self._arguments()
        ]
        options = (each for each in self.get_params(context) if isinstance(each, TyperOption))
        described = list(filter(None, (option.get_help_record(context) for option in options)))
        for heading, rows in (("Arguments", arguments), ("Options", described)):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


class _App(typer.Typer):
    def command(self, name: str | None = None, **options: Any) -> Any:
        return super().command(name, cls=_Command, **options)


def new_app(summary: str | None = None, *, top: type[TyperGroup] | None = None) -> typer.Typer:
    return _App(
        cls=top,
        help=summary,
        add_completion=top is not None,
        rich_markup_mode=None,
        # Its tracebacks would print local variables, which may hold prompts and keys.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
