"""Which rollouts exist in Codex's folders, and whose they are."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from omcd.base.wording import count
from omcd.codex.records import RECORD, RolloutRecord
from omcd.host.jsonl import read_head
from omcd.host.mounts import distinct, silent_mount, why_silent
from omcd.host.reading import FileCache, Unreadable, list_names, status_of
from omcd.host.values import as_folder
from omcd.model.events import StateUnreadable
from omcd.model.facts import Account, Problem, ReadError

NAME = "codex"
FOLDER_VARIABLE = "CODEX_HOME"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Editing an earlier prompt starts a sequel: another rollout of the thread, with a second id.
# Any other addition to the name makes a file a copy, such as a sync tool leaves after a conflict.
_FILE_NAME = re.compile(
    rf"rollout-((?P<day>[\d-]{{10}})T[\d-]{{8}}-)?(?P<id>{_UUID}|[0-9a-z]+)(_(?P<sequel>{_UUID}))?\.jsonl"
)
_COMPRESSED = re.compile(r"\.(zst|gz|xz|bz2)$")  # Codex uses the first, and people the others.
_DEPTH = 3  # Year, month and day.
_ONLY_PAUSED = Problem("omcd can only pause Codex's sessions", "press Esc or type in Codex itself")
UNTRUSTED = Problem(
    "most likely Codex has not been told to trust the hook",
    "trust it under /hooks in Codex, then resume the session",
)


def _default_home() -> str:
    return os.path.abspath(os.path.expanduser("~/.codex"))


def _chosen_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get(FOLDER_VARIABLE) or _default_home()))


def current_account() -> Account:
    """The account that a Codex started from this shell would use. Its folder may not exist yet."""
    return _account_in(_chosen_home(), [_chosen_home()])


def find_accounts() -> list[Account]:
    folders = dict.fromkeys((_default_home(), _chosen_home()))
    homes = distinct(each for each in folders if silent_mount(each) or os.path.isdir(each))
    return [_account_in(home, homes) for home in homes]


def _account_in(home: str, homes: Sequence[str]) -> Account:
    selector = () if homes == [_default_home()] else ("env", f"{FOLDER_VARIABLE}={home}")
    resume = (*selector, "codex", "resume")
    return Account(
        home,
        transcripts=f"{home}/sessions",
        settings=f"{home}/hooks.json",
        selector=selector,
        resume=resume,
        attach=resume,
        program=NAME,
        why_only_paused=_ONLY_PAUSED,
        why_hook_fails=UNTRUSTED,
        holds_requests=True,
    )


def thread_id_of(path: str) -> str | None:
    """The thread that a file is named after, if it is a rollout."""
    found = _FILE_NAME.fullmatch(path.rpartition("/")[2])
    return found["id"] if found else None


def home_of(path: str) -> str:
    return re.sub(r"/(archived_)?sessions(/\d+)*/[^/]+$", "", path)


def is_archived(path: str) -> bool:
    return path.startswith(f"{home_of(path)}/archived_sessions/")


class Rollout(NamedTuple):
    """A thread's newest rollout."""

    path: str
    day: str  # On which the thread began.
    earlier: tuple[str, ...] = ()  # The thread's other rollouts, oldest first.

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.earlier, self.path)


class _Listing(NamedTuple):
    rollouts: dict[str, Rollout]  # By thread id.
    sequels: dict[tuple[str, str], Rollout]  # By thread id and the sequel's own id.
    compressed: list[str]
    subfolders: list[str]


class Head(NamedTuple):
    """What a rollout's first record says."""

    root: str | None = None  # The session's id, if the rollout is a subagent's.
    parent: str | None = None
    folder: str | None = None
    originator: str = ""
    is_served: bool = False  # A server ran the thread for a client.


def _read_head(path: str) -> Head:
    """Read a rollout's own `session_meta`. A fork repeats its parent's after that."""
    meta = next(read_head(path, RECORD), RolloutRecord()).payload
    is_served = meta.source == "vscode"  # Codex writes this for any client of its server.
    return Head(meta.root, meta.parent, as_folder(meta.cwd), meta.originator or "", is_served)


def _list_folder(folder: str) -> _Listing:
    listing = _Listing({}, {}, [], [])
    for name in list_names(folder):
        path = f"{folder}/{name}"
        if (found := _FILE_NAME.fullmatch(_COMPRESSED.sub("", name))) is None:
            listing.subfolders.extend([path] if name.isdecimal() else [])
        elif _COMPRESSED.search(name):
            listing.compressed.append(path)
        elif found["sequel"]:
            listing.sequels[found["id"], found["sequel"]] = Rollout(path, found["day"] or "")
        else:
            listing.rollouts[found["id"]] = Rollout(path, found["day"] or "")
    return listing


class RolloutIndex:
    """The rollouts of all Codex's folders at one moment. A file is opened only when asked about."""

    def __init__(self, cache: FileCache) -> None:
        self._cache = cache
        self._heads: dict[str, Head] = {}
        self._families_by_day: dict[str, dict[str, list[str]]] = {}
        self._statuses: dict[str, os.stat_result | None] = {}
        self.accounts = find_accounts()
        self.rollouts: dict[str, Rollout] = {}
        self._sequels: dict[tuple[str, str], Rollout] = {}
        self._compressed: list[str] = []
        self.read_errors: list[ReadError] = []
        for account in self.accounts:
            for top in (f"{account.folder}/archived_sessions", account.transcripts):
                self._enter(top, _DEPTH)
        # A sequel's own id begins with the time, so this takes each thread's oldest first.
        for (thread_id, _), sequel in sorted(self._sequels.items()):
            known = self.rollouts.get(thread_id)
            self.rollouts[thread_id] = (
                Rollout(sequel.path, known.day, known.paths) if known else sequel
            )

    def _enter(self, folder: str, depth: int) -> None:
        try:
            if depth == _DEPTH and (mount := silent_mount(folder)):
                raise Unreadable(mount, StateUnreadable.IO_ERROR, why_silent(mount))
            if not ((status := status_of(folder)) and stat.S_ISDIR(status.st_mode)):
                return
            listing = self._cache.load(folder, status, _list_folder)
        except Unreadable as problem:
            self.read_errors.append(problem.read_error())
            return
        self.rollouts |= listing.rollouts
        self._sequels |= listing.sequels
        self._compressed += listing.compressed
        for subfolder in listing.subfolders if depth else ():
            self._enter(subfolder, depth - 1)

    def status(self, thread_id: str) -> os.stat_result | None:
        if thread_id not in self._statuses:
            self._statuses[thread_id] = None
            with suppress(KeyError, Unreadable):  # Reading the file reports the error.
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
        """A session's own thread and its agents'. No agent is older, so earlier days are unread."""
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
        return [path for each in self.threads_of(session_id) for path in self.rollouts[each].paths]

    def left_out(self) -> list[str]:
        """Say how many rollouts of each Codex folder are compressed, and so are not read."""
        lost = (path for path in self._compressed if not os.path.exists(_COMPRESSED.sub("", path)))
        return [
            f"{count(number, 'compressed rollout')} under {home} cannot be read"
            for home, number in Counter(map(home_of, lost)).items()
        ]

    def all_files(self, unreadable: list[str]) -> Iterator[str]:
        unreadable += (f"{each.path} {each.detail}" for each in self.read_errors)
        unreadable += self.left_out()
        return (path for rollout in self.rollouts.values() for path in rollout.paths)
