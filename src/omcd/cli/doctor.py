"""`omcd doctor`: what omcd depends on, and the fix for each thing that is wrong."""

import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from omcd.base.errors import Failure, Refusal
from omcd.base.paths import ancestors
from omcd.base.wording import count, shell
from omcd.cli.options import AsJson, read_settings, settings_path
from omcd.cli.output import line, print_json, show, wrapped
from omcd.cli.progress import ProgressBar
from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.daemon.service import service_for
from omcd.host.mounts import missing_folders
from omcd.host.sqlite import check_whole
from omcd.model.events import CATALOGUE, EvidenceLost
from omcd.model.facts import Diagnosis, FailingEndpoint
from omcd.model.subjects import MACHINE
from omcd.notify.delivery import NEEDS_APPRISE, has_apprise, unknown_urls
from omcd.observe.discovery import Discovery
from omcd.observe.snapshot import Snapshot
from omcd.observe.transcripts import UsageAccess
from omcd.omc.names import state_folder
from omcd.reflect.analysers import claude as claude_analyser
from omcd.rules.machine.limits import describe
from omcd.store.daemon_record import read_daemon_record
from omcd.store.database import database_path, open_database
from omcd.store.incidents import current_mutes, failing_endpoints, open_incidents_of_kind
from omcd.store.usage import usage_path
from omcd.transcripts.program import Checkup, ProgramSessions

_LOW_DISK_BYTES = 50 << 20
_FIX_FOR_LOSS = "put it back or mount it again; if it is gone for good, this passes by itself"
_RESULT_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor(as_json: AsJson = False) -> None:
    path, refusal = settings_path(), None
    try:
        settings = read_settings()
        first = Diagnosis("settings", "ok", f"read {path}" if path.exists() else "the defaults")
    except Refusal as error:
        settings, refusal = Settings(), error
        fix = "correct it; the checks below use the defaults"
        first = Diagnosis("settings", "fail", str(error), fix)
    with ProgressBar("Checking", settings.progress_delay):
        checks = (first, *_check_all(settings))
    for check in checks:
        if as_json:
            print_json(dict(zip(("name", "result", "detail", "cure"), check, strict=True)))
            continue
        result = (f"{check.result:<6}", _RESULT_STYLES[check.result])
        show(wrapped(0, result, (f"{check.name}: ", "bold"), check.detail, hang=6))
        if check.fix:
            show([line(("      fix: ", "dim"), check.fix)])
    if refusal:
        raise refusal


def _check_all(settings: Settings) -> Iterator[Diagnosis]:
    snapshot = Snapshot(settings)
    states = [state_folder(place.root) for place in Discovery((), snapshot).locations()]
    yield from _own_files(settings)
    yield from _usage()
    yield from _projects(settings, states)
    yield from _watch_limits(states)
    yield from _lost_files(snapshot)
    for program in snapshot.programs.values():
        yield from program.diagnoses(_checkup(snapshot, program))
    yield from _quotas(snapshot)
    yield _service(snapshot.now)
    yield from _heartbeat(settings)
    yield from _reflect(settings)
    yield from _notifications(settings, snapshot.now)
    yield from _metrics(settings)


def _is_private(path: Path) -> bool:
    """Whether a file, or a folder above it, is closed to other users."""
    real = path.resolve()
    return not real.stat().st_mode & 0o077 or any(
        not folder.stat().st_mode & 0o011 for folder in real.parents
    )


def _own_files(settings: Settings) -> Iterator[Diagnosis]:
    folder = data_folder()
    nearest = next(filter(os.path.exists, ancestors(str(folder))), "/")
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        fix = "make it a folder that you can write to, or set XDG_STATE_HOME"
        yield Diagnosis("permissions", "fail", f"omcd cannot write in {nearest}", fix)
        return
    if folder.exists() and folder.stat().st_mode & 0o077:
        fix = shell("chmod", "-R", "go-rwx", str(folder))
        yield Diagnosis("permissions", "warn", f"others can look into {folder}", fix)
    else:
        yield Diagnosis("permissions", "ok", f"omcd keeps its files in {folder}")
    if settings.notify_urls and (path := settings_path()).exists() and not _is_private(path):
        fix = shell("chmod", "600", str(path))
        yield Diagnosis("permissions", "warn", "others can read your notification URLs", fix)
    if shutil.disk_usage(nearest).free < _LOW_DISK_BYTES:
        detail = f"the disk of {folder} is nearly full, and omcd acts only if it can journal"
        yield Diagnosis("journal", "fail", detail, "free some space")
    try:
        with open_database(read_only=True) as database:
            check_whole(database)
        yield Diagnosis("journal", "ok", "the database is sound")
    except (sqlite3.Error, Failure) as error:
        fix = shell("mv", str(database_path()), f"{database_path()}.old")
        yield Diagnosis("journal", "fail", str(error), f"give up undoing earlier actions: {fix}")


def _usage() -> Iterator[Diagnosis]:
    usage = UsageAccess(may_write=False)
    usage.use(lambda store: check_whole(store.database))
    if usage.read_error:
        detail = f"{usage_path()} {usage.read_error.detail}"
        move = shell("mv", str(usage_path()), f"{usage_path()}.old")
        fix = f"give up the usage of deleted transcripts: {move}"
        yield Diagnosis("usage", "fail", detail, fix)


def _projects(settings: Settings, states: list[str]) -> Iterator[Diagnosis]:
    for path in missing_folders(settings.projects):
        fix = "correct `projects` in the settings"
        yield Diagnosis("projects", "fail", f"{path} is not a folder", fix)
    present = []
    for state in states:
        try:
            os.listdir(state)
        except FileNotFoundError:
            continue
        except OSError as error:
            privacy = ", or give Python Full Disk Access" if sys.platform == "darwin" else ""
            fix = shell("chmod", "-R", "u+rwX", os.path.dirname(state)) + privacy
            yield Diagnosis("projects", "fail", f"{state}: {error.strerror}", fix)
            continue
        present.append(state)
        if not os.access(state, os.W_OK):
            fix = shell("chmod", "-R", "u+w", state)
            yield Diagnosis("projects", "fail", f"{state} is read-only", fix)
    if present:
        yield Diagnosis("projects", "ok", f"OMC keeps state in {count(len(present), 'project')}")


def _watch_limits(states: list[str]) -> Iterator[Diagnosis]:
    with suppress(OSError, ValueError):
        limit = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes())
        needed = sum(1 for state in states for _ in os.walk(state))
        detail = f"OMC's state takes about {needed:,} of your {limit:,} inotify watches"
        # Editors and build tools draw on the same allowance.
        if 2 * needed >= limit:
            fix = f"sudo sysctl fs.inotify.max_user_watches={max(4 * needed, 524288)}"
            yield Diagnosis("watch limits", "warn", detail, fix)
        elif needed:
            yield Diagnosis("watch limits", "ok", detail)


def _checkup(snapshot: Snapshot, program: ProgramSessions) -> Checkup:
    sessions = snapshot.sessions
    live = [session for session in sessions.live if sessions.program_of(session.id) is program]
    own = (each for each in sessions.recent_ids if sessions.program_of(each) is program)
    recent = {each: main for each in own if (main := sessions.main_of(each))}
    is_alone = len(program.accounts) == len(snapshot.accounts)
    return Checkup(live, recent, sessions.__getitem__, snapshot.quotas, is_alone)


def _quotas(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for quota in snapshot.quotas:
        if quota.runs_out_at or quota.used_percent >= snapshot.settings.quota_low_percent:
            yield Diagnosis("quota", "warn", describe(quota, snapshot.now), "leave less running")


def _lost_files(snapshot: Snapshot) -> Iterator[Diagnosis]:
    for loss in snapshot.missing_files.found.values():
        yield Diagnosis("evidence", "fail", f"{loss.path} {loss.detail}", _FIX_FOR_LOSS)
    with suppress(sqlite3.Error, Failure), open_database(read_only=True) as database:
        lost = open_incidents_of_kind(database, EvidenceLost.event().name, but_for=MACHINE)
        for incident in lost:
            yield Diagnosis("evidence", "fail", incident.opening["message"], _FIX_FOR_LOSS)


def _service(now: datetime) -> Diagnosis:
    record, service = read_daemon_record(), service_for(None)
    if not record.is_running and service.path.exists():
        return Diagnosis("service", "fail", "installed, but not running", service.status_command)
    if not record.is_running:
        fix = "omcd service install"
        return Diagnosis("service", "warn", "not installed, and no daemon runs", fix)
    if fault := record.fault(now):
        return Diagnosis("service", "fail", f"pid {record.pid} {fault.cause}", fault.fix)
    return Diagnosis("service", "ok", f"the daemon runs as pid {record.pid}")


def _heartbeat(settings: Settings) -> Iterator[Diagnosis]:
    if cause := read_daemon_record().heartbeat_failure:
        fix = "correct it; a monitor that has never been reached does not ring"
        yield Diagnosis("heartbeat", "fail", f"heartbeat_url cannot be fetched: {cause}", fix)
    elif settings.heartbeat_url:
        yield Diagnosis("heartbeat", "ok", "heartbeat_url is set, and no fetch is failing")


def _reflect(settings: Settings) -> Iterator[Diagnosis]:
    if shutil.which("git") is None:
        detail = "git is not on PATH, so patches cannot be applied"
        yield Diagnosis("analyser", "warn", detail, "install git")
    if settings.reflect.analyser != "rules":
        yield claude_analyser.diagnosis(settings.reflect)
    elif settings.reflect.enabled:
        yield Diagnosis("analyser", "ok", "rules, which needs no model")


def _notifications(settings: Settings, now: datetime) -> Iterator[Diagnosis]:
    if not settings.notify_urls:
        fix = "set notify_urls in the settings, then run omcd notify test"
        yield Diagnosis("notifications", "warn", "no endpoint is set, so nothing reaches you", fix)
        return
    if not has_apprise():
        yield Diagnosis("notifications", "fail", NEEDS_APPRISE, "pip install apprise")
        return
    unknown = unknown_urls(settings.notify_urls)
    for position in unknown:
        detail = f"Apprise does not understand entry {position} of notify_urls"
        fix = "compare it with Apprise's list of services"
        yield Diagnosis("notifications", "fail", detail, fix)
    failing: tuple[FailingEndpoint, ...] = ()
    with suppress(sqlite3.Error, Failure):  # The check of the journal reports these.
        failing = failing_endpoints(settings, now)
    if current_mutes(now).covers(None):
        yield Diagnosis("notifications", "warn", "everything is muted", "omcd unmute --all")
    for name in sorted({*settings.notify_skip} - {event.name for event in CATALOGUE.values()}):
        yield Diagnosis("notifications", "warn", f"{name} in notify_skip is no event", "correct it")
    for endpoint in failing:
        detail = f"entry {endpoint.position} of notify_urls did not take its last message"
        yield Diagnosis("notifications", "fail", detail, "fix it, then run omcd notify test")
    if not unknown and not failing:
        yield Diagnosis("notifications", "ok", count(len(settings.notify_urls), "endpoint"))


def _metrics(settings: Settings) -> Iterator[Diagnosis]:
    if not settings.metrics_file:
        return
    folder = os.path.dirname(settings.metrics_file)
    if os.access(folder, os.W_OK | os.X_OK):
        yield Diagnosis("metrics", "ok", f"the daemon keeps {settings.metrics_file}")
    else:
        yield Diagnosis("metrics", "fail", f"omcd cannot write in {folder}", "correct metrics_file")
