"""`omcd doctor`: what omcd depends on, and the fix for each thing that is wrong."""

import heapq
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from omcd import claude
from omcd.base.errors import Failure
from omcd.base.paths import ancestors
from omcd.base.wording import count, listing, session_title, shell
from omcd.codex.index import thread_id_of
from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.host.mounts import missing_folders, same_folder
from omcd.host.sqlite import check_whole
from omcd.model.events import CATALOGUE, EvidenceLost, StateUnreadable
from omcd.model.facts import Account, FailingEndpoint, Interface, Probe, Problem, ProcessStatus
from omcd.model.subjects import MACHINE
from omcd.notify.delivery import NEEDS_APPRISE, has_apprise, unknown_urls
from omcd.observe.discovery import Discovery
from omcd.observe.snapshot import Snapshot
from omcd.observe.transcripts import UsageAccess
from omcd.omc.names import state_folder
from omcd.rules.machine.limits import describe
from omcd.store.daemon_record import read_daemon_record
from omcd.store.database import database_path, open_database
from omcd.store.incidents import current_mutes, failing_endpoints, open_incidents_of_kind
from omcd.store.usage import usage_path

_LOW_DISK_BYTES = 50 << 20
_TRANSCRIPTS_TRIED = 20
_FIX_FOR_FOLDER = "if Claude Code uses another folder, add it to claude_folders in the settings"
_FIX_FOR_LOSS = "put it back or mount it again; if it is gone for good, this passes by itself"
_FIX_FOR_FORMAT = "upgrade omcd, or report this with your version of Claude Code"


class ServiceFile(Protocol):
    path: Path
    status_command: str


class Check(NamedTuple):
    name: str
    result: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


def check_all(settings: Settings, settings_path: Path, service: ServiceFile) -> Iterator[Check]:
    snapshot = Snapshot(settings)
    states = [state_folder(place.root) for place in Discovery((), snapshot).locations()]
    yield from _own_files(settings, settings_path)
    yield from _usage()
    yield from _projects(settings, states)
    yield from _watch_limits(states)
    yield from _evidence(snapshot)
    yield from _codex(snapshot)
    yield _service(snapshot, service)
    yield from _heartbeat(settings)
    yield from _reflect(settings)
    for account in snapshot.evidence.reachable:
        yield _brake(settings, account, len(snapshot.evidence.accounts) > 1)
    yield from _live_sessions(snapshot)
    yield from _notifications(settings, snapshot.now)
    yield from _for_the_night(snapshot)
    yield from _metrics(settings)


def _is_private(path: Path) -> bool:
    """Whether it, or a folder above it, is closed to other users."""
    real = path.resolve()
    return not real.stat().st_mode & 0o077 or any(
        not folder.stat().st_mode & 0o011 for folder in real.parents
    )


def _own_files(settings: Settings, settings_path: Path) -> Iterator[Check]:
    folder = data_folder()
    nearest = next(filter(os.path.exists, ancestors(str(folder))), "/")
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        fix = "make it a folder that you can write to, or set XDG_STATE_HOME"
        yield Check("permissions", "fail", f"omcd cannot write in {nearest}", fix)
        return
    if folder.exists() and folder.stat().st_mode & 0o077:
        fix = shell("chmod", "-R", "go-rwx", str(folder))
        yield Check("permissions", "warn", f"others can look into {folder}", fix)
    else:
        yield Check("permissions", "ok", f"omcd keeps its files in {folder}")
    if settings.notify_urls and settings_path.exists() and not _is_private(settings_path):
        fix = shell("chmod", "600", str(settings_path))
        yield Check("permissions", "warn", "others can read your notification URLs", fix)
    if shutil.disk_usage(nearest).free < _LOW_DISK_BYTES:
        detail = f"the disk of {folder} is nearly full, and omcd acts only if it can journal"
        yield Check("journal", "fail", detail, "free some space")
    try:
        with open_database(read_only=True) as database:
            check_whole(database)
        yield Check("journal", "ok", "the database is sound")
    except (sqlite3.Error, Failure) as error:
        fix = shell("mv", str(database_path()), f"{database_path()}.old")
        yield Check("journal", "fail", str(error), f"give up undoing earlier actions: {fix}")


def _usage() -> Iterator[Check]:
    usage = UsageAccess(may_write=False)
    usage.use(lambda store: check_whole(store.database))
    if usage.read_error:
        detail = f"{usage_path()} {usage.read_error.detail}"
        move = shell("mv", str(usage_path()), f"{usage_path()}.old")
        yield Check("usage", "fail", detail, f"give up the usage of deleted transcripts: {move}")


def _projects(settings: Settings, states: list[str]) -> Iterator[Check]:
    for path in missing_folders(settings.projects):
        yield Check(
            "projects", "fail", f"{path} is not a folder", "correct `projects` in the settings"
        )
    present = []
    for state in states:
        try:
            os.listdir(state)
        except FileNotFoundError:
            continue
        except OSError as error:
            privacy = ", or give Python Full Disk Access" if sys.platform == "darwin" else ""
            fix = shell("chmod", "-R", "u+rwX", os.path.dirname(state)) + privacy
            yield Check("projects", "fail", f"{state}: {error.strerror}", fix)
            continue
        present.append(state)
        if not os.access(state, os.W_OK):
            yield Check(
                "projects", "fail", f"{state} is read-only", shell("chmod", "-R", "u+w", state)
            )
    if present:
        yield Check("projects", "ok", f"OMC keeps state in {count(len(present), 'project')}")
    else:
        detail = "no OMC state was found; if you use OMC, list `projects` in the settings"
        yield Check("projects", "ok", detail)


def _watch_limits(states: list[str]) -> Iterator[Check]:
    with suppress(OSError, ValueError):
        limit = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes())
        needed = sum(1 for state in states for _ in os.walk(state))
        detail = f"OMC's state takes about {needed:,} of your {limit:,} inotify watches"
        # Editors and build tools draw on the same allowance.
        if 2 * needed >= limit:
            fix = f"sudo sysctl fs.inotify.max_user_watches={max(4 * needed, 524288)}"
            yield Check("watch limits", "warn", detail, fix)
        else:
            yield Check("watch limits", "ok", detail)


def _evidence(snapshot: Snapshot) -> Iterator[Check]:
    evidence = snapshot.evidence
    for read_error in (*evidence.read_errors, *evidence.index.closed_folders.values()):
        is_denied = read_error.reason is StateUnreadable.DENIED
        fix = shell("chmod", "u+rX", read_error.path) if is_denied else "repair or delete that file"
        yield Check("evidence", "fail", f"{read_error.path} {read_error.detail}", fix)
    for loss in evidence.missing_files.found.values():
        yield Check("evidence", "fail", f"{loss.path} {loss.detail}", _FIX_FOR_LOSS)
    yield from _lost_transcripts()
    yield from _formats(snapshot)
    foreign = sum(process.probe is Probe.FOREIGN for process in evidence.registry.processes)
    if foreign:
        detail = f"{count(foreign, 'session')} in a container or elsewhere"
        yield Check("evidence", "warn", detail, "run omcd there too, or wait a day")
    for account in evidence.reachable:
        if account.folder not in evidence.missing_files.found:
            yield from _account(evidence, account)


def _account(evidence: claude.Evidence, account: Account) -> Iterator[Check]:
    folder = account.folder
    if not os.path.lexists(folder):
        detail = f"there is no {folder}, so omcd sees no session there"
        yield Check("evidence", "warn", detail, _FIX_FOR_FOLDER)
        return
    own = same_folder(account.transcripts)
    listings = evidence.index.listings.items()
    transcripts = sum(
        len(each.transcripts)
        for path, each in listings
        if same_folder(os.path.dirname(path)) == own
    )
    if transcripts:
        yield Check("evidence", "ok", f"{count(transcripts, 'transcript')} under {folder}")
    else:
        detail = f"no transcripts under {folder}, so only the state's own times are known"
        yield Check("evidence", "warn", detail, _FIX_FOR_FOLDER)
    if os.path.isdir(account.registry):
        processes = evidence.registry.processes
        live = sum(p.probe is Probe.RUNNING and p.account == folder for p in processes)
        yield Check("evidence", "ok", f"{count(live, 'live session')} in the registry of {folder}")
    else:
        detail = (
            f"Claude Code keeps no registry in {folder}, so an idle session looks like a dead one"
        )
        yield Check("evidence", "warn", detail, "update Claude Code and start it once")


def _lost_transcripts() -> Iterator[Check]:
    with suppress(sqlite3.Error, Failure), open_database(read_only=True) as database:
        for incident in open_incidents_of_kind(
            database, EvidenceLost.event().name, but_for=MACHINE
        ):
            yield Check("evidence", "fail", incident.opening["message"], _FIX_FOR_LOSS)


def _formats(snapshot: Snapshot) -> Iterator[Check]:
    """Check that omcd understands Claude Code's files, which a new version may change."""
    registry = snapshot.evidence.registry
    if registry.misread and all(process.is_remembered for process in registry.processes):
        detail = f"omcd understands none of {count(registry.misread, 'file')} in the registry"
        yield Check("evidence", "fail", detail, _FIX_FOR_FORMAT)
    since = snapshot.now - snapshot.settings.discovery_window
    times = dict(claude.newest_in_each_folder(snapshot.evidence.index, since))
    tried = heapq.nlargest(_TRANSCRIPTS_TRIED, times, key=times.__getitem__)
    if tried and not any(map(claude.is_understood, tried)):
        detail = f"omcd understands none of the {count(len(tried), 'newest transcript')}"
        yield Check("evidence", "fail", detail, _FIX_FOR_FORMAT)
    statuses = {
        str(each.status_text) for each in registry.processes if each.status is ProcessStatus.UNKNOWN
    }
    agents = (thread for session in snapshot.sessions.live for thread in session.agents)
    threads = (*snapshot.sessions.recent.values(), *agents)
    threads = tuple(thread for thread in threads if not thread_id_of(thread.path))
    kinds = {kind or "(none)" for thread in threads for kind in thread.unfamiliar}
    for what, names in (("statuses in the registry", statuses), ("kinds of record", kinds)):
        if names:
            detail = f"Claude Code writes {what} that omcd does not know: {listing(sorted(names))}"
            yield Check("evidence", "warn", detail, _FIX_FOR_FORMAT)


def _codex(snapshot: Snapshot) -> Iterator[Check]:
    codex = snapshot.codex
    for account in () if codex.read_errors else codex.index.accounts:  # A count would mislead.
        live = sum(session.account == account for session in snapshot.sessions.live)
        yield Check("codex", "ok", f"{count(live, 'live session')} in {account.folder}")
    sessions = map(snapshot.sessions.__getitem__, {*codex.written_at, *codex.processes})
    yield from (Check("codex", "warn", *problem) for problem in codex.problems(sessions))


def _service(snapshot: Snapshot, service: ServiceFile) -> Check:
    record = read_daemon_record()
    is_installed = service.path.exists()
    if not record.is_running:
        if is_installed:
            return Check("service", "fail", "installed, but not running", service.status_command)
        return Check("service", "warn", "not installed, and no daemon runs", "omcd service install")
    if fault := record.fault(snapshot.now):
        return Check("service", "fail", f"pid {record.pid} {fault.cause}", fault.fix)
    return Check("service", "ok", f"the daemon runs as pid {record.pid}")


def _heartbeat(settings: Settings) -> Iterator[Check]:
    if cause := read_daemon_record().heartbeat_failure:
        fix = "correct it; a monitor that has never been reached does not ring"
        yield Check("heartbeat", "fail", f"heartbeat_url cannot be fetched: {cause}", fix)
    elif settings.heartbeat_url:
        yield Check("heartbeat", "ok", "heartbeat_url is set, and no fetch is failing")


def _brake(settings: Settings, account: Account, has_others: bool) -> Check:
    where, install = f"{account.folder}: " if has_others else "", claude.install_command(account)
    if (fault := claude.hook_fault(account)) is None:
        if not claude.has_script():
            return Check("brake", "warn", f"{where}the hook's script is missing", install)
        if claude.is_hook_outdated(account):
            detail = (
                f"{where}the hook is an earlier omcd's, so a pause is lost if its session restarts"
            )
            return Check("brake", "warn", detail, install)
        return Check("brake", "ok", f"{where}the hook is installed")
    if not claude.may_have_hook(account) and not settings.pause_on:
        return Check("brake", "ok", f"{where}not in use; pausing a session needs {install}")
    return Check("brake", "fail", where + fault.cause, fault.fix)


def _live_sessions(snapshot: Snapshot) -> Iterator[Check]:
    """The sessions that the brake, or a line, would not reach though their account is set up."""
    for session in snapshot.sessions.live:
        title = session_title(session.id, session.name)
        account, process = session.account, session.process
        if account and account.against_acting:
            continue
        is_set_up = account and not claude.hook_fault(account)
        if account and is_set_up and (fault := claude.hook_fault(account, process)):
            yield Check("brake", "warn", f"{title} cannot be paused: {fault.cause}", fault.fix)
        elif process and process.failed_pause:
            fix = (
                "restart it without --bare or --setting-sources; /hooks in it shows what it has "
                "loaded"
            )
            yield Check("brake", "fail", f"{title} runs on though it was paused", fix)
        if problem := session.against_lines:
            detail = f"{title} cannot be told anything, since {problem.cause}"
            if snapshot.settings.tell_on:
                yield Check("tell", "warn", detail, problem.fix)
            else:
                yield Check("tell", "ok", f"tell_on is not in use; {detail}")


def _reflect(settings: Settings) -> Iterator[Check]:
    if shutil.which("git") is None:
        yield Check(
            "analyser", "warn", "git is not on PATH, so patches cannot be applied", "install git"
        )
    if settings.reflect.analyser == "rules":
        yield Check("analyser", "ok", "rules, which needs no model")
    elif program := claude.find_claude(settings.reflect):
        yield Check("analyser", "ok", f"claude, at {program}")
    else:
        fix = "install Claude Code, or set reflect.claude_path"
        yield Check("analyser", "fail", f"{settings.reflect.claude_path} was not found", fix)


def _for_the_night(snapshot: Snapshot) -> Iterator[Check]:
    for quota in snapshot.quotas:
        if quota.runs_out_at or quota.used_percent >= snapshot.settings.quota_low_percent:
            yield Check("quota", "warn", describe(quota, snapshot.now), "leave less running")
    for account in snapshot.evidence.reachable:
        is_wanted = "seven_day" in snapshot.settings.pause_on or claude.reads_quota(account)
        if is_wanted and all(quota.account != account.folder for quota in snapshot.quotas):
            cause, fix = _why_no_quota(snapshot, account)
            yield Check("quota", "warn", f"no figure has come for {account.folder}: {cause}", fix)
        if not claude.Policy(snapshot.cache, account).has_retry_watchdog:
            detail = (
                f'with CLAUDE_CODE_RETRY_WATCHDOG set to "1" under `env` in {account.settings},'
                " Claude Code would ride out an outage by itself"
            )
            yield Check("retries", "ok", detail)


def _why_no_quota(snapshot: Snapshot, account: Account) -> Problem:
    if not claude.reads_quota(account):
        fix = f"{claude.install_command(account)} --quota"
        return Problem("pause_on has seven_day, but no status line reads the quota", fix)
    processes = [s.process for s in snapshot.sessions.live if s.process and s.account == account]
    for process in processes:
        policy = claude.Policy(snapshot.cache, account, process)
        if path := policy.other_status_line:
            cause = f"the status line in {path} takes the place of the one that reads it"
            return Problem(cause, "take `statusLine` out of that file")
        if problem := policy.against_hooks():
            return problem
    if any(process.interface is Interface.TERMINAL for process in processes):
        cause = "Claude Code gives one only after a reply on a subscription, never with an API key"
        return Problem(cause, "with an API key, set daily_budget instead")
    return Problem("only a session in a terminal has a status line", "use one once")


def _notifications(settings: Settings, now: datetime) -> Iterator[Check]:
    if not settings.notify_urls:
        fix = "set notify_urls in the settings, then run omcd notify test"
        yield Check("notifications", "warn", "no endpoint is set, so nothing reaches you", fix)
        return
    if not has_apprise():
        yield Check("notifications", "fail", NEEDS_APPRISE, "pip install apprise")
        return
    unknown = unknown_urls(settings.notify_urls)
    for position in unknown:
        detail = f"Apprise does not understand entry {position} of notify_urls"
        yield Check("notifications", "fail", detail, "compare it with Apprise's list of services")
    failing: tuple[FailingEndpoint, ...] = ()
    with suppress(sqlite3.Error, Failure):  # The check of the journal reports these.
        failing = failing_endpoints(settings, now)
    if current_mutes(now).covers(None):
        yield Check("notifications", "warn", "everything is muted", "omcd unmute --all")
    for name in sorted({*settings.notify_skip} - {event.name for event in CATALOGUE.values()}):
        yield Check("notifications", "warn", f"{name} in notify_skip is no event", "correct it")
    for endpoint in failing:
        detail = f"entry {endpoint.position} of notify_urls did not take its last message"
        yield Check("notifications", "fail", detail, "fix it, then run omcd notify test")
    if not unknown and not failing:
        yield Check("notifications", "ok", count(len(settings.notify_urls), "endpoint"))


def _metrics(settings: Settings) -> Iterator[Check]:
    if not settings.metrics_file:
        return
    folder = os.path.dirname(settings.metrics_file)
    if os.access(folder, os.W_OK | os.X_OK):
        yield Check("metrics", "ok", f"the daemon keeps {settings.metrics_file}")
    else:
        yield Check("metrics", "fail", f"omcd cannot write in {folder}", "correct metrics_file")
