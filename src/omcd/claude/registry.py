"""Reads Claude Code's registry, `sessions/<pid>.json`, which says which session each pid runs."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from omcd.host.jsonl import Shape
from omcd.host.mounts import distinct, silent_mount
from omcd.host.processes import is_foreign, may_have_written, probe_registered, probe_remembered
from omcd.host.reading import FileCache, Unreadable, list_names, status_of
from omcd.host.values import as_folder, as_id, as_time
from omcd.model.events import StateUnreadable
from omcd.model.facts import (
    Account,
    Interface,
    Probe,
    Process,
    ProcessStatus,
    ReadError,
    TmuxServer,
)

# The folder also holds secret key files, so omcd opens only the files named <pid>.json.
_ENTRY_NAME = re.compile(r"[0-9]{1,10}\.json")
_NAME_SOURCES = ("user", "derived")


class Registry(NamedTuple):
    processes: tuple[Process, ...]
    read_errors: tuple[ReadError, ...]  # Each may hide a live session.
    paths: frozenset[str] = frozenset()
    misread: int = 0  # How many files could not be read, even those of dead processes.


class _Entry(Struct, rename="camel"):
    pid: int | None = None
    session_id: str = ""
    cwd: str | None = None
    proc_start: str | int | None = None
    pid_domain: str | None = None
    kind: str | None = None
    job_id: str | None = None
    entrypoint: str | None = None
    started_at: float | str | None = None
    status: str | None = None
    status_updated_at: float | str | None = None
    waiting_for: str | None = None
    name: str | None = None
    name_source: str | None = None
    tmux: str | None = None
    version: str | None = None
    messaging_socket_path: str | None = None
    prompted_at: int | None = None


_ENTRY = Shape(_Entry)


def read_registry(cache: FileCache, accounts: Iterable[Account], size_limit: int) -> Registry:
    """Read all accounts' registry files, and probe the process that each names."""
    processes, read_errors, misread = [], [], 0
    paths: list[str] = []
    for folder in distinct(account.registry for account in accounts):
        try:
            paths += _entry_paths(folder)
        except Unreadable as problem:
            read_errors.append(problem.read_error())
    for path in paths:
        status = None
        try:
            if status := status_of(path):
                processes.append(_probe(*cache.load(path, status, _read_entry, size_limit)))
        except FileNotFoundError:
            continue
        except Unreadable as problem:
            misread += 1
            # A bad file matters only if its process may be alive. A denied one may belong to a
            # container, whose pid cannot be probed from here.
            if (
                problem.reason is StateUnreadable.DENIED
                or not status
                or may_have_written(_pid_of(path), status)
            ):
                read_errors.append(problem.read_error(status))
    return Registry(_newest_of_each(processes), tuple(read_errors), frozenset(paths), misread)


def _entry_paths(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in filter(_ENTRY_NAME.fullmatch, list_names(folder))]


def entry_paths(accounts: Iterable[Account]) -> list[str]:
    """The files of all accounts' entries. May raise Unreadable."""
    folders = distinct(account.registry for account in accounts)
    return [path for each in folders if not silent_mount(each) for path in _entry_paths(each)]


def _pid_of(path: str) -> int:
    return int(path.rpartition("/")[2].removesuffix(".json"))


def _newest_of_each(processes: Iterable[Process]) -> tuple[Process, ...]:
    """Keep each process's newest entry. A backup of an account's folder holds older copies."""
    found: dict[object, Process] = {}
    for process in processes:
        key = process.pid, process.identity or process.session_id
        known, since = found.setdefault(key, process), process.status_since
        if since and known.status_since and since > known.status_since:
            found[key] = process
    return tuple(found.values())


_STATUSES = {
    None: ProcessStatus.UNSTATED,
    "busy": ProcessStatus.BUSY,
    "idle": ProcessStatus.IDLE,
    "shell": ProcessStatus.IN_BACKGROUND,
}
_WAITS = {"input needed": ProcessStatus.ASKS_QUESTION, "dialog open": ProcessStatus.IN_DIALOG}


def status_from(status: str | None, waiting_for: str | None) -> ProcessStatus:
    if status == "waiting":
        return _WAITS.get(waiting_for or "", ProcessStatus.ASKS_PERMISSION)
    return _STATUSES.get(status, ProcessStatus.UNKNOWN)


def interface_from(kind: str | None, entrypoint: str | None) -> Interface:
    if kind == "bg":
        return Interface.DETACHED
    if entrypoint == "claude-vscode":
        return Interface.EDITOR
    family = (entrypoint or "").partition("-")[0]
    return {"sdk": Interface.PROGRAM, "claude": Interface.WINDOW}.get(family, Interface.TERMINAL)


def _read_entry(path: str, size_limit: int) -> tuple[Process, _Entry]:
    entry = _ENTRY.read(path, size_limit, follow=True)
    if not entry.session_id:
        raise Unreadable(path, StateUnreadable.WRONG_SHAPE, "names no session")
    # A name made from a prompt, by `--bg` or by the model, is private text. It becomes the `title`,
    # which only the terminal shows.
    is_name = entry.name_source in _NAME_SOURCES or (
        entry.kind != "bg" and entry.name_source != "auto"
    )
    process = Process(
        pid=entry.pid or _pid_of(path),
        session_id=entry.session_id,
        probe=Probe.FAILED,
        cwd=as_folder(entry.cwd),
        started_at=as_time(entry.started_at),
        status=status_from(entry.status, entry.waiting_for),
        status_text=entry.status,
        waiting_for=entry.waiting_for,
        account=path.rsplit("/", 2)[0],
        interface=interface_from(entry.kind, entry.entrypoint),
        job_id=entry.job_id,
        name=entry.name if is_name else None,
        title=None if is_name else entry.name,
        status_since=as_time(entry.status_updated_at),
        pane=entry.tmux,
        version=entry.version,
        inbox=entry.messaging_socket_path,
        prompted_at=entry.prompted_at,
    )
    return process, entry


def _probe(process: Process, entry: _Entry) -> Process:
    if is_foreign(entry.pid_domain):
        return process._replace(probe=Probe.FOREIGN)
    found, identity = probe_registered(process.pid, as_id(entry.proc_start), process.started_at)
    return process._replace(probe=found, identity=identity)


def with_remembered(registry: Registry, remembered: Iterable[Process]) -> Registry:
    """Add the processes that earlier sweeps saw, whose registry files may since have gone."""
    processes = list(registry.processes)
    places = {process.pid: place for place, process in enumerate(processes)}
    for known in remembered:
        is_gone = known.probe is Probe.GONE
        found = Probe.GONE if is_gone else probe_remembered(known.pid, known.identity)
        known = known._replace(  # noqa: PLW2901
            probe=found,
            last_seen=known.last_seen if found is Probe.GONE else None,
            tmux=known.tmux if is_gone else _probed(known.tmux),
        )
        if (place := places.get(known.pid)) is None:
            processes.append(known)
        elif (entry := processes[place]).identity == known.identity:
            starts = filter(None, (entry.started_at, known.started_at))
            processes[place] = entry._replace(started_at=min(starts, default=None))
        elif entry.probe is Probe.GONE and entry.session_id == known.session_id:
            processes[place] = entry._replace(
                probe=found, identity=known.identity, last_seen=known.last_seen
            )
        else:
            processes.append(known)
    return registry._replace(processes=tuple(processes))


def _probed(server: TmuxServer | None) -> TmuxServer | None:
    return server and server._replace(
        is_gone=probe_remembered(server.pid, server.identity) is Probe.GONE
    )
