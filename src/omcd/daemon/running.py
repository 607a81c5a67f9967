"""The daemon's process from start to end: its lock, its signals, and the trial of an upgrade."""

import os
import signal
import sqlite3
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC

from apscheduler.schedulers.background import BackgroundScheduler

from omcd.base.errors import Failure
from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.daemon.following import SettingsFile
from omcd.daemon.loop import Daemon
from omcd.daemon.wakeups import Wakeup
from omcd.host.writing import make_private_folder
from omcd.notify.delivery import unknown_urls
from omcd.store.audit import Audit
from omcd.store.daemon_record import only_daemon, read_daemon_record
from omcd.store.database import database_path, open_database

_SIGNALS = {
    signal.SIGHUP: Wakeup.RELOAD,
    signal.SIGINT: Wakeup.STOP,
    signal.SIGTERM: Wakeup.STOP,
}


def run_daemon(
    named: Sequence[str], settings_file: SettingsFile, audit: Audit, *, dry_run: bool
) -> None:
    """Run until a signal says to stop. After an upgrade, become the new daemon instead."""
    with _started(named, settings_file.read(), settings_file, audit, dry_run) as daemon:
        daemon.serve()
    if daemon.is_handing_over:
        # The new daemon keeps this pid, so a signal that comes before it has set its handlers
        # would kill it. Blocked signals stay pending across the exec.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        sys.stdout.flush()
        environment = {**os.environ, **daemon.service.variables}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def check_daemon(named: Sequence[str], settings_file: SettingsFile) -> None:
    """Start up and make one dry pass, or raise. A running daemon tries an upgrade this way.

    Even a dry run writes to omcd's own files and migrates them, so this one works on a copy.
    """
    settings = settings_file.read()
    unknown_urls(settings.notify_urls)  # This raises if Apprise cannot be loaded.
    failed_before = read_daemon_record().failure
    with tempfile.TemporaryDirectory(prefix="omcd-check-") as scratch:
        with open_database(read_only=True) as database:
            os.environ["XDG_STATE_HOME"] = scratch
            make_private_folder(data_folder())
            with closing(sqlite3.connect(database_path())) as copy:
                database.backup(copy)
        with _started(named, settings, settings_file, Audit(), dry_run=True) as daemon:
            failures = daemon.make_one_pass()
    # If the running daemon cannot sweep everything either, the upgrade is not to blame.
    if failures and not failed_before:
        raise Failure(f"cannot sweep: {failures[0]}")


@contextmanager
def _started(
    named: Sequence[str],
    settings: Settings,
    settings_file: SettingsFile,
    audit: Audit,
    dry_run: bool,
) -> Iterator[Daemon]:
    with only_daemon(dry_run) as record_writer:
        # Signals wait until their handlers exist. The threads that start meanwhile keep them
        # blocked, so that each signal reaches the worker.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        scheduler = BackgroundScheduler(timezone=UTC)
        daemon = Daemon(
            named=named,
            settings=settings,
            settings_file=settings_file,
            audit=audit,
            scheduler=scheduler,
            record_writer=record_writer,
            dry_run=dry_run,
        )
        scheduler.start()
        for number in _SIGNALS:
            signal.signal(
                number, lambda got, _: daemon.wakeups.request(_SIGNALS[signal.Signals(got)])
            )
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        with closing(daemon):
            daemon.start()
            yield daemon
