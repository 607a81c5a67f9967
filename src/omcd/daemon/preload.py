"""Loading at the start whatever the daemon would otherwise read from its installation later.

An upgrade may replace or delete the files of omcd, of its libraries or of Python under a running
daemon. Homebrew, for one, deletes the old Python's folder. The daemon must go on sweeping and
notifying, so it imports nothing late. tests/daemon/test_upgrades.py checks that.
"""

import importlib
import inspect
import sys
from contextlib import suppress
from pathlib import Path

from rich.cells import cell_len

from omcd.config.paths import data_folder
from omcd.host.writing import write_atomically

# The standard library and requests import these on first use.
_LATE_MODULES = (
    "_strptime",
    "encodings.ascii",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.punycode",
    "encodings.raw_unicode_escape",
    "encodings.unicode_escape",
    "encodings.utf_16",
    "encodings.utf_16_be",
    "encodings.utf_16_le",
    "encodings.utf_8_sig",
    "netrc",
)


def preload() -> None:
    """Load what sweeps, the log and the heartbeat need."""
    for name in _LATE_MODULES:
        importlib.import_module(name)
    cell_len("漢")  # rich imports its table of character widths for the first wide character.
    # Where omcd puts off an import or the reading of a shipped file, so that short commands start
    # quickly, it does so in a cached function without parameters.
    for name, module in list(sys.modules.items()):
        for member in list(vars(module).values()) if name.startswith("omcd.") else ():
            if hasattr(member, "cache_info") and not inspect.signature(member).parameters:
                member()


def keep_certificates() -> None:
    """Point Apprise's HTTP library, requests, at a copy of its root certificates.

    It opens that file for each connection, and the original lies among the installed packages.
    """
    copy = data_folder() / "certificates.pem"
    with suppress(ImportError, OSError):  # Then Apprise is missing, or the original must serve.
        adapters = importlib.import_module("requests.adapters")
        write_atomically(str(copy), Path(adapters.DEFAULT_CA_BUNDLE_PATH).read_bytes(), mode=0o600)
        vars(adapters)["DEFAULT_CA_BUNDLE_PATH"] = str(copy)
