"""What omcd has seen: processes, evidence, accounts and repositories.

With this, a registry or transcript that goes missing is not mistaken for a session's death.
"""

import json
import os
import sqlite3
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from datetime import datetime

from omcd.base.errors import Refusal
from omcd.config.settings import Settings
from omcd.host.mounts import is_deleted, silent_mount
from omcd.host.processes import own_domain
from omcd.host.sqlite import is_damage, load_json, load_record, load_time
from omcd.model.facts import Account, Interface, KnownFile, Probe, Process, Quota, TmuxServer
from omcd.model.memory import MachineMemory
from omcd.model.subjects import MACHINE, SESSION_KEY_PREFIX
from omcd.programs import OMC_RUNNER, PROGRAMS
from omcd.store.database import database_path, encode_time, open_database, read_note, write_note
from omcd.transcripts.program import Program

_ACCOUNTS = "accounts"
_UNUSED_ACCOUNTS = "unused_accounts"
_QUOTAS = "quotas"
_VERSION = "claude_version"
_REFLECTED = "reflected"


def _place(process: Process) -> str:
    """The account, machine and pid namespace of a pid. Containers may share this database."""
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
                _processes(database),
                recall_seen(database, MACHINE.key),
                troubled_sessions=_troubled_sessions(database),
                accounts=read_note(database, _ACCOUNTS, tuple[str, ...]) or (),
                unused_accounts=read_note(database, _UNUSED_ACCOUNTS, tuple[str, ...]) or (),
                quotas=read_note(database, _QUOTAS, tuple[Quota, ...]) or (),
                newest_version=read_note(database, _VERSION, str),
            )
    except (sqlite3.Error, Refusal) as error:
        # The next sweep reports the error. A damaged database is replaced, so treat it as empty.
        return MachineMemory(is_unreadable=not is_damage(error))


def _troubled_sessions(database: sqlite3.Connection) -> frozenset[str]:
    query = "SELECT DISTINCT scope FROM incidents WHERE scope GLOB ? AND ended_at IS NULL"
    rows = database.execute(query, (f'"{SESSION_KEY_PREFIX}*',))
    return frozenset(load_json(key).removeprefix(SESSION_KEY_PREFIX) for (key,) in rows)


def _processes(database: sqlite3.Connection) -> dict[str, list[Process]]:
    """The remembered processes of each program."""
    found: dict[str, list[Process]] = {}
    rows = database.execute("SELECT * FROM processes ORDER BY pid, identity, last_seen DESC")
    for place, pid, identity, session, cwd, *times, is_gone, name, kind, tmux, program in rows:
        account, *domain = load_json(place)
        if tuple(domain) != own_domain():
            continue
        started_at, last_seen = map(_optional_time, times)
        process = Process(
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
        found.setdefault(load_json(program), []).append(process)
    return found


def remember_processes(
    database: sqlite3.Connection, program: str, processes: Iterable[Process], now: datetime
) -> None:
    """Note which processes run, and which have gone. The caller commits."""
    for process in processes:
        key = _place(process), process.pid, process.identity
        if process.probe is Probe.RUNNING:
            started_at = process.started_at and encode_time(process.started_at)
            values = json.dumps(process.session_id), json.dumps(process.cwd), started_at
            details = map(json.dumps, (process.name, process.interface, process.tmux, program))
            row = (*key, *values, encode_time(now), *details)
            statement = "REPLACE INTO processes VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?)"
            database.execute(statement, row)
        elif process.last_seen:
            database.execute(
                "UPDATE processes SET is_gone = 1, tmux = ?"
                " WHERE (place, pid, identity) = (?, ?, ?) AND NOT is_gone",
                (json.dumps(process.tmux), *key),
            )


def known_accounts(settings: Settings, programs: Iterable[Program] = PROGRAMS) -> list[Account]:
    """The accounts whose folders answer, for callers that take no snapshot."""
    memory = recall_machine()
    accounts = (account for program in programs for account in program.accounts(settings, memory))
    return [account for account in accounts if not silent_mount(account.transcripts)]


def _change_accounts(
    database: sqlite3.Connection, new: Iterable[str], gone: Container[str]
) -> None:
    """Another command may have added an account since the look, so the list is not replaced."""
    known = read_note(database, _ACCOUNTS, list[str]) or []
    folders = [folder for folder in dict.fromkeys((*known, *new)) if folder not in gone]
    write_note(database, _ACCOUNTS, folders)


def remember_machine(database: sqlite3.Connection, old: MachineMemory, new: MachineMemory) -> None:
    """Store what has changed of the known files, quotas, accounts and version."""
    if new.seen != old.seen:
        save_seen(database, MACHINE.key, new.seen)
    if new._replace(seen=old.seen) != old:
        write_note(database, _QUOTAS, list(new.quotas))
        write_note(database, _VERSION, new.newest_version)
        write_note(database, _UNUSED_ACCOUNTS, list(new.unused_accounts))
        _change_accounts(database, new.accounts, gone={*old.accounts} - {*new.accounts})


def remember_current_account() -> None:
    """Note the account that this shell names, so that a daemon started elsewhere supervises it."""
    if folder := OMC_RUNNER.chosen_folder():
        with open_database() as database:
            _change_accounts(database, [folder], gone=())


def reflected_repositories() -> list[str]:
    """The repositories that reflect has run in, or none if the database cannot be read."""
    with suppress(sqlite3.Error, Refusal), open_database(read_only=True) as database:
        return [
            top
            for top in read_note(database, _REFLECTED, list[str]) or ()
            if not silent_mount(top) and os.path.isdir(top)
        ]
    return []


def note_reflected(top: str) -> None:
    with suppress(sqlite3.Error, Refusal, OSError), open_database() as database:
        known = read_note(database, _REFLECTED, list[str]) or []
        if top not in known:
            write_note(
                database, _REFLECTED, [*(each for each in known if not is_deleted(each)), top]
            )
