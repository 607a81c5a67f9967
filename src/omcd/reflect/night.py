"""Runs reflect with its audit events, by hand or as the daemon's nightly child."""

import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import NoReturn

from omcd.base.errors import explain
from omcd.base.paths import ancestors, matches_any
from omcd.config.settings import Settings
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable
from omcd.model.events import ReflectFailed, ReflectFinished, ReflectStarted
from omcd.observe.snapshot import Snapshot
from omcd.omc.roots import ROOT_NAME
from omcd.programs import OTHER_PROGRAMS
from omcd.reflect.findings.location import AlreadyRunning, lock_run
from omcd.reflect.ingest.scan import OnProgress
from omcd.reflect.ingest.sources import identify, transcripts_of
from omcd.reflect.report import RunReport
from omcd.reflect.repository import Repository
from omcd.reflect.run import Run
from omcd.store.audit import Audit, announce, entry, to_json
from omcd.store.diagnostics import log_unexpected, run_as_child
from omcd.store.seen import note_reflected
from omcd.transcripts.nanobot import workspaces


def reflect(
    repository: Repository,
    settings: Settings,
    audit: Audit,
    transcripts: str | None = None,
    on_progress: OnProgress = lambda _done, _total: None,
) -> RunReport:
    log = partial(announce, audit.bind(project=repository.top), settings)
    analyser = settings.reflect.analyser
    try:
        with lock_run(repository):
            log(entry("info", ReflectStarted, "reading new sessions", analyser=analyser))
            report = Run(repository, settings, dry_run=False).perform(transcripts, on_progress)
    except AlreadyRunning:
        raise
    except Exception as error:
        log_unexpected(error, f"reflecting on {repository.top}")
        log(entry("error", ReflectFailed.ERROR, explain(error)))
        raise
    note_reflected(repository.main_top)
    if report.model and report.model.failure:
        message = f"{report.model.failure}; the rules {report.summary()}"
        log(entry("error", ReflectFailed.ANALYSER, message, **report.counts()))
    else:
        log(entry("info", ReflectFinished, report.summary(), **report.counts()))
    return report


def _with_history(folders: Iterable[str], settings: Settings) -> Iterator[Repository]:
    """The repositories of these folders that have a store or transcripts, each once."""
    found: dict[object, Repository] = {}
    home = os.path.realpath(os.path.expanduser("~"))
    nanobots = set(map(os.path.realpath, workspaces(settings.reflect.nanobot_home)))
    for repository in map(Repository.at, folders):
        top = repository.main_top
        # Outside git the store goes into the folder itself, so skip folders that no agent manages.
        is_agents = top in nanobots or os.path.isdir(f"{top}/{ROOT_NAME}")
        if repository.checkout or (top != home and (is_agents or repository.misplaced_store())):
            found.setdefault(repository.store_folder, Repository.at(top))
    for repository in found.values():
        has_store = os.path.exists(repository.store_folder)
        unreadable: list[str] = []
        paths = () if has_store else transcripts_of(repository, settings, unreadable)
        if has_store or unreadable or any(_is_ours(path, repository) for path in paths):
            yield repository


def _is_ours(path: str, repository: Repository) -> bool:
    with suppress(FileNotFoundError, Unreadable):
        folder = found[1].folder if (found := identify(path)) else None
        return folder is None or repository.owns(folder)
    return True  # The transcript is unreadable. Let the run start, so that its report says so.


def _other_programs_folders(settings: Settings) -> Iterator[str]:
    """The folders of nanobot and of the programs without OMC, which the daemon does not list."""
    snapshot, folders = Snapshot(settings), set(workspaces(settings.reflect.nanobot_home))
    since = snapshot.now - settings.discovery_window
    for program in OTHER_PROGRAMS:
        folders.update(snapshot.programs[program.name].recent_folders(since))
    for folder in folders:
        is_excluded = any(matches_any(place, settings.exclude) for place in ancestors(folder))
        if not is_excluded and not silent_mount(folder) and os.path.isdir(folder):
            yield os.path.realpath(folder)


class _OutOfTime(BaseException):
    """A repository's time is up. It is no Exception, so that no `except Exception` catches it."""


def _give_up(_signal: int, _frame: FrameType | None) -> NoReturn:
    raise _OutOfTime


def _exit_cleanly(_signal: int, _frame: FrameType | None) -> NoReturn:
    """Exit by an exception, so that the clean-up on the way out ends a running `claude -p`."""
    sys.exit(1)


def _main(settings: Settings, folders: list[str], discovers: bool) -> None:
    signal.signal(signal.SIGTERM, _exit_cleanly)
    os.nice(10)
    audit = Audit(lambda event: print(to_json(event), flush=True))
    deadline = time.monotonic() + settings.reflect.time_limit.total_seconds()
    folders += _other_programs_folders(settings) if discovers else ()
    repositories = list(_with_history(folders, settings))
    signal.signal(signal.SIGALRM, _give_up)
    for repository in repositories:
        # The last repository gets all the time that is left, since the daemon enforces the limit.
        share = 0 if repository is repositories[-1] else (deadline - time.monotonic()) / 2
        signal.setitimer(signal.ITIMER_REAL, max(share, 0))
        try:
            # `reflect` has logged the cause, and one bad repository never stops the others.
            with suppress(Exception):
                reflect(repository, settings, audit)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except _OutOfTime:
            message = "reflect used up this repository's share of the night, and goes on tomorrow"
            event = entry("error", ReflectFailed.TIMEOUT, message, project=repository.top)
            announce(audit, settings, event)


if __name__ == "__main__":
    run_as_child(_main)
