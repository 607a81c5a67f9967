"""Which rollouts exist in Codex's folders, and whose they are."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from omcd.codex.records import RECORD, Payload
from omcd.host.jsonl import read_head
from omcd.host.mounts import distinct, silent_mount, why_silent
from omcd.host.reading import FileCache, Unreadable, list_names, status_of
from omcd.host.values import as_folder
from omcd.model.events import StateUnreadable
from omcd.model.facts import Account, Problem, ReadError

NAME = "codex"
FOLDER_VARIABLE = "CODEX_HOME"
_FILE_NAME = re.compile(r"rollout-((?P<day>[\d-]{10})T[\d-]{8}-)?(?P<id>[^/_.]+)[^/]*\.jsonl")
_DEPTH = 3  # Year, month and day.
_READ_ONLY = Problem("omcd only reads Codex's sessions", "press Esc or type in Codex itself")


def _default_home() -> str:
    return os.path.abspath(os.path.expanduser("~/.codex"))


def find_accounts() -> list[Account]:
    chosen = os.path.abspath(os.path.expanduser(os.environ.get(FOLDER_VARIABLE) or _default_home()))
    folders = dict.fromkeys((_default_home(), chosen))
    homes = distinct(each for each in folders if silent_mount(each) or os.path.isdir(each))
    return [_account_in(home, homes) for home in homes]


def _account_in(home: str, homes: Sequence[str]) -> Account:
    is_plain = homes == [_default_home()]
    resume = (*(() if is_plain else ("env", f"{FOLDER_VARIABLE}={home}")), "codex", "resume")
    return Account(
        home,
        transcripts=f"{home}/sessions",
        resume=resume,
        attach=resume,
        program=NAME,
        why_read_only=_READ_ONLY,
    )


def thread_id_of(path: str) -> str | None:
    """The thread that a file is named after, if it is a rollout."""
    found = _FILE_NAME.fullmatch(path.rpartition("/")[2])
    return found["id"] if found else None


def home_of(path: str) -> str:
    return re.sub(r"/(archived_)?sessions(/\d+)*/[^/]+$", "", path)


class Rollout(NamedTuple):
    path: str
    day: str  # On which it began.


class Head(NamedTuple):
    """What a rollout's first record says."""

    root: str | None = None  # The session, if it is a subagent's.
    parent: str | None = None
    folder: str | None = None
    originator: str = ""


def first_record(path: str) -> tuple[Payload, str] | None:
    """A rollout's own `session_meta`, and its time. A fork repeats its parent's after that."""
    first = next(read_head(path, RECORD), None)
    return (first.payload, first.timestamp or "") if first else None


def _read_head(path: str) -> Head:
    meta = (first_record(path) or (Payload(), ""))[0]
    return Head(meta.root, meta.parent, as_folder(meta.cwd), meta.originator or "")


def _list_folder(folder: str) -> tuple[dict[str, Rollout], list[str]]:
    """A folder's rollouts, and its other entries."""
    rollouts, others = {}, []
    for name in list_names(folder):
        if found := _FILE_NAME.fullmatch(name):
            rollouts[found["id"]] = Rollout(f"{folder}/{name}", found["day"] or "")
        else:
            others.append(name)
    return rollouts, others


class RolloutIndex:
    """The rollouts of all Codex's folders at one moment. A file is opened only when asked about."""

    def __init__(self, cache: FileCache) -> None:
        self._cache = cache
        self._heads: dict[str, Head] = {}
        self._families_by_day: dict[str, dict[str, list[str]]] = {}
        self._statuses: dict[str, os.stat_result | None] = {}
        self.accounts = find_accounts()
        self.rollouts: dict[str, Rollout] = {}
        self.others: list[str] = []  # Such as compressed rollouts.
        self.read_errors: list[ReadError] = []
        for account in self.accounts:
            for top in (f"{account.folder}/archived_sessions", account.transcripts):
                self._enter(top, _DEPTH)

    def _enter(self, folder: str, depth: int) -> None:
        try:
            if depth == _DEPTH and (mount := silent_mount(folder)):
                raise Unreadable(mount, StateUnreadable.IO_ERROR, why_silent(mount))
            if not ((status := status_of(folder)) and stat.S_ISDIR(status.st_mode)):
                return
            rollouts, others = self._cache.load(folder, status, _list_folder)
        except Unreadable as problem:
            self.read_errors.append(problem.read_error())
            return
        self.rollouts |= rollouts
        for name in others:
            if name.isdecimal() and depth:
                self._enter(f"{folder}/{name}", depth - 1)
            else:
                self.others.append(f"{folder}/{name}")

    def status(self, thread_id: str) -> os.stat_result | None:
        if thread_id not in self._statuses:
            self._statuses[thread_id] = None
            with suppress(KeyError, Unreadable):  # Whoever reads it says what is wrong.
                self._statuses[thread_id] = status_of(self.rollouts[thread_id].path)
        return self._statuses[thread_id]

    def head(self, thread_id: str) -> Head:
        if thread_id not in self._heads:
            self._heads[thread_id] = Head()
            with suppress(FileNotFoundError, Unreadable):
                if status := self.status(thread_id):
                    path = self.rollouts[thread_id].path
                    self._heads[thread_id] = self._cache.load(path, status, _read_head)
        return self._heads[thread_id]

    def session_of(self, thread_id: str) -> str:
        return self.head(thread_id).root or thread_id

    @cached_property
    def _by_day(self) -> dict[str, list[str]]:
        days: dict[str, list[str]] = {}
        for thread_id, rollout in self.rollouts.items():
            days.setdefault(rollout.day, []).append(thread_id)
        return days

    def threads_of(self, session_id: str) -> list[str]:
        """A session's own thread and its agents', none of which began on an earlier day."""
        began = self.rollouts[session_id].day if session_id in self.rollouts else ""
        days = (self._families(day) for day in self._by_day if day >= began)
        return [thread_id for families in days for thread_id in families.get(session_id, ())]

    def _families(self, day: str) -> dict[str, list[str]]:
        if day not in self._families_by_day:
            families = self._families_by_day[day] = {}
            for thread_id in self._by_day[day]:
                families.setdefault(self.session_of(thread_id), []).append(thread_id)
        return self._families_by_day[day]

    def files_of(self, session_id: str) -> list[str]:
        return [self.rollouts[each].path for each in self.threads_of(session_id)]

    def all_files(self, unreadable: list[str]) -> Iterator[str]:
        unreadable += (f"{each.path} {each.detail}" for each in self.read_errors)
        return (rollout.path for rollout in self.rollouts.values())
