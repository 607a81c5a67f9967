"""Locks the store for a run, keeps it out of commits, and moves it after `git init`."""

import os
import shutil
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from datetime import UTC, datetime

from omcd.base.errors import Refusal
from omcd.host.writing import Busy, flock, make_private_folder, write_atomically
from omcd.reflect.findings.store import Findings, newest_by_pattern
from omcd.reflect.repository import Repository

_RUN_LOCK = "run.lock"
# A commit's hooks run under the store's lock, and may take a while.
LOCK_WAIT_SECONDS = 60


class AlreadyRunning(Refusal):
    """Another run of reflect is under way for this repository."""


def lock_run(repository: Repository) -> AbstractContextManager[object]:
    """Take the lock that keeps two runs from overlapping. It does not block a reviewer."""
    stack = ExitStack()
    try:
        _move_misplaced_store(repository)
        stack.enter_context(flock(repository.store_folder / _RUN_LOCK, wait_seconds=0))
    except Busy:
        raise AlreadyRunning(f"reflect is running for {repository.top} already") from None
    return stack


def hide_from_git(repository: Repository) -> None:
    """Make `git add -A` pass over a store in the working tree, which holds what people typed."""
    path = repository.store_outside_git / ".gitignore"
    if path.parent.is_dir() and not path.exists():
        with suppress(OSError):  # A store that is read-only can still be listed.
            write_atomically(str(path), b"*\n")


def _move_misplaced_store(repository: Repository) -> None:
    """Move the store to where it belongs. If one is there already, it takes the findings over."""
    if (source := repository.misplaced_store()) is None:
        return
    store, now = repository.proper_store, datetime.now(UTC)
    has_both = store.exists()
    target = store / f"moved-{now:%Y%m%d-%H%M%S-%f}" if has_both else store
    with (
        flock(source / _RUN_LOCK, wait_seconds=0),
        flock(source, LOCK_WAIT_SECONDS),
        flock(store, LOCK_WAIT_SECONDS) if has_both else nullcontext(),
    ):
        findings = Findings(store if has_both else source)
        moved = {finding.id: finding for finding in Findings(source)}
        rivals = newest_by_pattern(each for each in findings if each.id not in moved)
        for finding in moved.values():
            backup = finding.record.get("backup")
            backup = backup and str(target / os.path.basename(backup))
            findings.put(relocated := finding.changed(backup=backup))
            # If both stores have a pattern, the finding that a person has dealt with keeps it.
            if rival := rivals.get(finding.pattern):
                twin, kept = (rival, relocated) if rival.is_untouched else (relocated, rival)
                findings.put(twin.as_twin_of(kept, now))
        findings.save()
        make_private_folder(target.parent)
        shutil.move(source, target)
