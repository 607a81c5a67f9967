"""The system's Chromium, headless, for the report's page."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.support.isolation import require

# Without these, Chromium calls its maker's servers as it starts.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def browser():
    program = shutil.which("chromium")
    require(program, "needs chromium")
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=program, args=_FLAGS)) as chromium,
    ):
        yield chromium
