"""What the real Claude Code and Codex wrote, as tests/record saved it under tests/recordings/."""

import fcntl
import json
import os
import re
import sqlite3
import sys
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

RECORDINGS = Path(__file__).parents[1] / "recordings"
# The home folder, the first time and the process that every recording names.
HOME, START, PID = "/home/recorder", datetime(2026, 3, 2, 1, tzinfo=UTC), 4_194_305
RUNS = "runs"  # A recording has this file if the program was still running.
# Codex's database of goals. A recording has its table's definition, and then each row, as records.
GOALS = "goals_1.sqlite"


def names():
    return sorted(path.name for path in RECORDINGS.iterdir() if path.is_dir())


def slug(folder):
    """The name of the folder in which Claude Code keeps the transcripts of a project."""
    return re.sub("[^A-Za-z0-9]", "-", str(folder))


def records_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@cache
def files_of(recording):
    """The records of each file, by its path in the recording."""
    paths = sorted(path for path in recording.rglob("*") if path.is_file() and path.name != RUNS)
    return {str(path.relative_to(recording)): records_in(path) for path in paths}


def _holds(value, wanted):
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_holds(value.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) > 0 and _holds(value[0], wanted[0])
    return value == wanted


def recorded(name, /, **fields):
    """The first record of a recording that has these fields. A list stands for its first item."""
    records = (record for each in files_of(RECORDINGS / name).values() for record in each)
    return next(record for record in records if _holds(record, fields))


def read_goals(path):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("SELECT * FROM thread_goals").fetchall()
        table = database.execute("SELECT sql FROM sqlite_master WHERE name = 'thread_goals'")
        return [dict(each) for each in (*table, *rows)] if rows else []


def write_goals(path, records):
    table, *rows = records
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(table["sql"])
        for row in rows:
            marks = ", ".join("?" * len(row))
            database.execute(f"INSERT INTO thread_goals VALUES ({marks})", tuple(row.values()))
    return path


def last_time(files):
    stamps = (record.get("timestamp") for records in files for record in records)
    return max(map(datetime.fromisoformat, filter(None, stamps)), default=START)


def proc_start(pid):
    if sys.platform != "linux":
        return None
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]


@contextmanager
def replayed(name, home):
    """Put a recording's files into a home. This process stands in for a program that still ran."""
    recording = RECORDINGS / name
    runs = (recording / RUNS).exists()
    with ExitStack() as locks:
        for relative, records in files_of(recording).items():
            path = home / f".{relative}".replace(slug(HOME), slug(home))
            if path.name == GOALS:
                write_goals(path, records)
                continue
            if path.parent.name == "sessions" and runs:
                path = path.with_stem(str(os.getpid()))
                own = {"pid": os.getpid(), "procStart": proc_start(os.getpid()), "pidDomain": None}
                text = json.dumps(records[0] | own)
            else:
                text = (recording / relative).read_text()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace(HOME, str(home)).replace(slug(HOME), slug(home)))
            dated = [records] if path.suffix == ".jsonl" else files_of(recording).values()
            os.utime(path, (last_time(dated).timestamp(),) * 2)
            if path.suffix == ".lock" and runs:
                fcntl.flock(locks.enter_context(path.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
