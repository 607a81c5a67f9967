"""`omcd metrics`: print what Prometheus would be given."""

import typer

from omcd.cli.options import Config, new_app, settings_of
from omcd.queries.metrics import metrics_text

app = new_app()


@app.command()
def metrics(context: typer.Context, config: Config = None) -> None:
    """Print sessions, trouble and spend in Prometheus's text format."""
    print(metrics_text((), settings_of(context, config)).decode(), end="")
