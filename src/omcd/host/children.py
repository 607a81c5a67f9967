"""Work that runs in a process of its own, so that sweeps go on and the daemon stays small."""

import json
import subprocess
import sys
import tempfile
from typing import IO, Any

# The same Python, with no import from the working folder.
PYTHON = (sys.executable, "-P")


def start_child(
    module: str, request: object, stdout: IO[bytes] | int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    """Run a module of omcd. The request may hold credentials, so it is not an argument."""
    with tempfile.TemporaryFile() as stdin:
        stdin.write(json.dumps(request).encode())
        stdin.seek(0)
        return subprocess.Popen(
            [*PYTHON, "-m", module],
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )


def read_request() -> Any:
    return json.load(sys.stdin)
