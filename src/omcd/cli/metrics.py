"""`omcd metrics`: print what Prometheus would be given."""

from omcd.cli.options import read_settings
from omcd.queries.metrics import metrics_text


def metrics() -> None:
    print(metrics_text((), read_settings()).decode(), end="")
