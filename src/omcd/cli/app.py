"""How typer is set up. `omcd --help` needs no more than this, so it imports nothing of omcd."""

from pathlib import Path
from typing import Any

import typer


class _Given:
    config: Path | None = None  # --config may stand before the command, or after it.


GIVEN = _Given()


def new_app(summary: str | None = None, **options: Any) -> typer.Typer:
    return typer.Typer(
        help=summary,
        add_completion="cls" in options,
        rich_markup_mode=None,
        # Its tracebacks would print local variables, which may hold prompts and keys.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        **options,
    )
