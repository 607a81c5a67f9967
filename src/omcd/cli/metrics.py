"""`omcd metrics`: print what Prometheus would be given."""

from omcd.cli.options import read_settings
from omcd.cli.progress import ProgressBar
from omcd.queries.metrics import metrics_text


def metrics() -> None:
    settings = read_settings()
    with ProgressBar("Reading transcripts", settings.progress_delay):
        text = metrics_text((), settings)
    print(text.decode(), end="")
