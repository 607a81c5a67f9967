"""What omcd has seen: processes, evidence, accounts and repositories.

It is kept so that their loss is not taken for death.
"""

import json
import os
import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime

from omcd.base.errors import Refusal
from omcd.claude import current_folder, find_accounts
from omcd.config.settings import Settings
from omcd.host.mounts import is_deleted, silent_mount
from omcd.host.processes import own_domain
from omcd.host.sqlite import is_damage, load_json, load_record, load_time
from omcd.model.facts import Account, Interface, KnownFile, Probe, Process, Quota, TmuxServer
from omcd.model.memory import MachineMemory
from omcd.model.subjects import MACHINE, SESSION_KEY_PREFIX
from omcd.store.database import database_path, encode_time, open_database, read_note, write_note

_ACCOUNTS, _QUOTAS, _VERSION = "accounts", "quotas", "claude_version"
_UNUSED_ACCOUNTS = "unused_accounts"


def _place(process: Process) -> str:
    """Where a pid means this process. Commands that share this database may differ in that."""
    return json.dumps([process.account, *own_domain()])


def _optional_time(text: str | None) -> datetime | None:
    return load_time(text) if text else None


def recall_seen(database: sqlite3.Connection, scope_key: str) -> dict[str, KnownFile]:
    query = "SELECT key, path, size, lost_at FROM evidence WHERE scope = ?"
    return {
        load_json(key): KnownFile(load_json(path), size, _optional_time(lost_at))
        for key, path, size, lost_at in database.execute(query, (json.dumps(scope_key),))
    }


def save_seen(database: sqlite3.Connection, scope_key: str, seen: Mapping[str, KnownFile]) -> None:
    """Replace what a scope has seen. The caller commits."""
    scope = json.dumps(scope_key)
    database.execute("DELETE FROM evidence WHERE scope = ?", (scope,))
    database.executemany(
        "INSERT INTO evidence VALUES (?, ?, ?, ?, ?)",
        [
            (scope, json.dumps(key), json.dumps(path), size, lost_at and encode_time(lost_at))
            for key, (path, size, lost_at) in seen.items()
        ],
    )


def recall_machine() -> MachineMemory:
    if not os.path.exists(database_path()):
        return MachineMemory()
    try:
        with open_database(read_only=True) as database:
            return MachineMemory(
                tuple(_processes(database)),
                recall_seen(database, MACHINE.key),
                troubled_sessions=_troubled_sessions(database),
                accounts=read_note(database, _ACCOUNTS, tuple[str, ...]) or (),
                unused_accounts=read_note(database, _UNUSED_ACCOUNTS, tuple[str, ...]) or (),
                quotas=read_note(database, _QUOTAS, tuple[Quota, ...]) or (),
                newest_version=read_note(database, _VERSION, str),
            )
    except (sqlite3.Error, Refusal) as error:
        # Whoever opens it next reports this. A damaged one is set aside, with all that it knew.
        return MachineMemory(is_unreadable=not is_damage(error))


def _troubled_sessions(database: sqlite3.Connection) -> frozenset[str]:
    query = "SELECT DISTINCT scope FROM incidents WHERE scope GLOB ? AND ended_at IS NULL"
    rows = database.execute(query, (f'"{SESSION_KEY_PREFIX}*',))
    return frozenset(load_json(key).removeprefix(SESSION_KEY_PREFIX) for (key,) in rows)


def _processes(database: sqlite3.Connection) -> Iterator[Process]:
    rows = database.execute("SELECT * FROM processes ORDER BY pid, identity, last_seen DESC")
    for place, pid, identity, session, cwd, *times, is_gone, name, kind, tmux in rows:
        account, *domain = load_json(place)
        if tuple(domain) != own_domain():
            continue
        started_at, last_seen = map(_optional_time, times)
        yield Process(
            pid=pid,
            session_id=load_json(session),
            probe=Probe.GONE if is_gone else Probe.RUNNING,
            cwd=load_json(cwd),
            started_at=started_at,
            identity=identity,
            is_remembered=True,
            last_seen=last_seen,
            account=account,
            interface=load_record(kind, Interface),
            name=load_json(name),
            tmux=load_record(tmux, TmuxServer) if load_json(tmux) else None,
        )


def remember_processes(
    database: sqlite3.Connection, processes: Iterable[Process], now: datetime
) -> None:
    """Note which processes run, and which have gone. The caller commits."""
    for process in processes:
        key = _place(process), process.pid, process.identity
        if process.probe is Probe.RUNNING:
            started_at = process.started_at and encode_time(process.started_at)
            values = json.dumps(process.session_id), json.dumps(process.cwd), started_at
            details = map(json.dumps, (process.name, process.interface, process.tmux))
            row = (*key, *values, encode_time(now), *details)
            database.execute("REPLACE INTO processes VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?)", row)
        elif process.last_seen:
            database.execute(
                "UPDATE processes SET is_gone = 1, tmux = ?"
                " WHERE (place, pid, identity) = (?, ?, ?) AND NOT is_gone",
                (json.dumps(process.tmux), *key),
            )


def known_accounts(settings: Settings) -> tuple[Account, ...]:
    """The accounts that can be touched, for whoever takes no snapshot."""
    accounts = find_accounts((*settings.claude_folders, *recall_machine().accounts))
    return tuple(account for account in accounts if not silent_mount(account.transcripts))


def remember_accounts(
    database: sqlite3.Connection, found: Iterable[str], gone: Container[str] = ()
) -> None:
    known = read_note(database, _ACCOUNTS, list[str]) or []
    folders = [folder for folder in dict.fromkeys((*known, *found)) if folder not in gone]
    if folders != known:
        write_note(database, _ACCOUNTS, folders)


def remember_figures(database: sqlite3.Connection, memory: MachineMemory) -> None:
    """Keep what no file shows any more once its session or account has gone."""
    write_note(database, _QUOTAS, list(memory.quotas))
    write_note(database, _VERSION, memory.newest_version)
    write_note(database, _UNUSED_ACCOUNTS, list(memory.unused_accounts))


def remember_current_account() -> None:
    """Note this shell's account, so that a daemon started elsewhere supervises it too."""
    with open_database() as database:
        remember_accounts(database, [current_folder()])


_NOTE = "reflected"


def reflected_repositories() -> list[str]:
    """The repositories that reflect has run in, or none if the database cannot be read."""
    with suppress(sqlite3.Error, Refusal), open_database(read_only=True) as database:
        return [
            top
            for top in read_note(database, _NOTE, list[str]) or ()
            if not silent_mount(top) and os.path.isdir(top)
        ]
    return []


def note_reflected(top: str) -> None:
    with suppress(sqlite3.Error, Refusal, OSError), open_database() as database:
        known = read_note(database, _NOTE, list[str]) or []
        if top not in known:
            write_note(database, _NOTE, [*(each for each in known if not is_deleted(each)), top])
