"""What helps to find a bug: tracebacks in a file, and with --verbose each step on stderr."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omcd.base.errors import Failure, explain
from omcd.config.paths import data_folder
from omcd.host.children import read_request
from omcd.host.threads import Cancelled
from omcd.host.writing import append_line
from omcd.model.subjects import Scope
from omcd.model.verdicts import Decision
from omcd.store.audit import redact_step

if TYPE_CHECKING:
    import structlog

_MAX_BYTES = 1 << 20
_is_verbose = False


def diagnostic_path() -> Path:
    return data_folder() / "diagnostic.log"


class _Destinations:
    def step(self, text: str) -> None:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)

    def error(self, text: str) -> None:
        path = diagnostic_path()
        with suppress(OSError):
            if path.exists() and path.stat().st_size > _MAX_BYTES:
                os.replace(path, f"{path}.1")
            append_line(path, text.encode(errors="backslashreplace"))
        if _is_verbose:
            self.step(text)


@cache
def _logger() -> "structlog.BoundLogger":
    import structlog

    chain: list[Any] = [
        structlog.processors.TimeStamper(fmt="iso"),
        # The other traceback formatters print local variables, which may hold prompts and keys.
        structlog.processors.format_exc_info,
        redact_step,
        structlog.dev.ConsoleRenderer(
            colors=False, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
        ),
    ]
    return structlog.BoundLogger(_Destinations(), chain, {})


def show_steps(is_wanted: bool) -> None:
    global _is_verbose  # noqa: PLW0603 - It is the whole process's choice.
    _is_verbose = is_wanted


def log_step(name: str, **details: object) -> None:
    if _is_verbose:
        _logger().step(name, **details)


def log_decision(scope: Scope, decision: Decision) -> None:
    if _is_verbose:
        for verdict in (*decision.verdicts, *decision.held):
            log_step("verdict", subject=verdict.subject, found=f"{verdict.event} {verdict.reason}")
        for subject, why, _ in decision.skipped:
            log_step("skipped", subject=subject, why=why)
        log_step("decided", scope=str(scope), held=len(decision.held))


def log_unexpected(error: BaseException, doing: str) -> None:
    """Keep the traceback of an error, unless it is one that names its own cause."""
    if not isinstance(error, Failure | OSError):
        _logger().error(f"failed while {doing}", pid=os.getpid(), exc_info=error)


def log_failed_job(name: str, error: Exception | None) -> None:
    """Log the failure of a daemon's job that has no audit event of its own."""
    if error and not isinstance(error, Cancelled):
        _logger().error(f"the {name} job failed", cause=explain(error))


def run_as_child(main: Callable[..., None]) -> None:
    """Call `main` with the parent's request. Whatever ends it goes to the diagnostic log."""
    try:
        main(**read_request())
    except Exception as error:  # noqa: BLE001
        _logger().error("a child process failed", pid=os.getpid(), exc_info=error)
        sys.exit(1)
