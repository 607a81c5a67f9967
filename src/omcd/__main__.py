"""The entry point. It sets up the interpreter before any library is imported."""

import gc
import io
import os
import sys
from typing import NoReturn

# At the default of 700, collecting takes a fifth of a large sweep and frees next to nothing.
_COLLECTION_THRESHOLD = 50_000


def _use_utf8() -> None:
    """Switch to UTF-8, which the names in OMC's and Claude Code's files are in any locale."""
    if sys.getfilesystemencoding() != "utf-8" and os.environ.get("PYTHONUTF8") != "1":
        os.environ["PYTHONUTF8"] = "1"  # Children inherit it.
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main() -> NoReturn:
    if sys.platform == "win32":
        print(
            "omcd: native Windows is not supported; run omcd and Claude Code in WSL",
            file=sys.stderr,
        )
        sys.exit(2)
    _use_utf8()
    from omcd import __version__
    from omcd.store.short_status import daemons_short_status

    # Scripts and status bars ask these two often, so they load no library.
    if sys.argv[1:2] == ["--version"]:
        print(f"omcd {__version__}")
        sys.exit(0)
    if sys.argv[1:] == ["status", "--short"] and (short_status := daemons_short_status()):
        print(short_status)
        sys.exit(0)
    gc.set_threshold(_COLLECTION_THRESHOLD)
    from omcd.cli.main import run

    exit_code = run(sys.argv[1:])
    gc.freeze()  # Spares a last collection, of memory that is about to be given back anyway.
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
