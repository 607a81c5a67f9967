"""Puts the daemon together with its threads and signals, and takes it apart again."""

import gc
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from omcd.audit import Audit
from omcd.config import Settings
from omcd.supervisor.daemon import Daemon
from omcd.supervisor.inbox import Request
from omcd.supervisor.presence import only_daemon

# Lower than a command's, because a daemon must stay small.
_COLLECTION_THRESHOLD = 10_000
_SIGNALS = {
    signal.SIGHUP: Request.RELOAD,
    signal.SIGINT: Request.STOP,
    signal.SIGTERM: Request.STOP,
}


def run_daemon(
    named: Sequence[str], load_settings: Callable[[], Settings], audit: Audit, *, dry_run: bool
) -> None:
    gc.set_threshold(_COLLECTION_THRESHOLD)
    settings = load_settings()
    with ExitStack() as stack:
        beacon = stack.enter_context(only_daemon(dry_run))
        scheduler = BackgroundScheduler(timezone=UTC, executors={"default": ThreadPoolExecutor(1)})
        # A signal that comes before its handler exists must wait for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        daemon = Daemon(
            named=named,
            settings=settings,
            reload_settings=load_settings,
            audit=audit,
            scheduler=scheduler,
            beacon=beacon,
            dry_run=dry_run,
        )
        stack.callback(daemon.close)
        scheduler.start()
        stack.callback(scheduler.shutdown)
        for number in _SIGNALS:
            signal.signal(
                number, lambda got, _: daemon.inbox.request(_SIGNALS[signal.Signals(got)])
            )
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        daemon.start()
        daemon.serve()
