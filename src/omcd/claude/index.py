"""Which transcripts exist in Claude Code's folders, and where their sessions began."""

import os
import stat
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from omcd.claude.naming import slug
from omcd.claude.records import RECORD
from omcd.host.jsonl import read_head
from omcd.host.mounts import distinct, silent_mount
from omcd.host.reading import FileCache, Unreadable, is_dangling, list_names, status_of
from omcd.host.values import as_folder
from omcd.model.events import EvidenceLost
from omcd.model.facts import Account, ReadError

_AGENT_PREFIX = "agent-"
_WORKFLOW_DEPTH = 2
_MOST_AGENT_LISTS = 100  # A look remembers the agents of at most this many sessions.
MODEL_CALLS = "subagents/model-calls/calls.jsonl.record"


class AgentFiles(NamedTuple):
    transcript: str | None = None
    meta: str | None = None


class Listing(NamedTuple):
    """What one folder holds."""

    transcripts: Mapping[str, str]
    agents: Mapping[str, AgentFiles]
    subfolders: frozenset[str]
    sessions: frozenset[str] = frozenset()  # The names of both its transcripts and its subfolders.


_EMPTY = Listing({}, {}, frozenset())


def _list_folder(folder: str) -> Listing:
    transcripts, subfolders = {}, set()
    agents: dict[str, AgentFiles] = {}
    for name in list_names(folder):
        stem, _, suffix = name.partition(".")
        path = f"{folder}/{name}"
        if not suffix:
            subfolders.add(name)
        elif stem.startswith(_AGENT_PREFIX):
            agent_id = stem.removeprefix(_AGENT_PREFIX)
            known = agents.get(agent_id, AgentFiles())
            if suffix == "jsonl":
                agents[agent_id] = AgentFiles(path, known.meta)
            elif suffix == "meta.json":
                agents[agent_id] = AgentFiles(known.transcript, path)
        elif suffix == "jsonl":
            transcripts[stem] = path
    return Listing(
        transcripts, agents, frozenset(subfolders), frozenset(subfolders.union(transcripts))
    )


class TranscriptIndex:
    """The transcript folders of all accounts at one moment, each known by its path."""

    def __init__(self, cache: FileCache, accounts: Iterable[Account]) -> None:
        self._cache = cache
        self._roots = distinct(account.transcripts for account in accounts)
        self._names: list[str] = []
        self._agents: dict[tuple[str, str], Mapping[str, AgentFiles]] = {}
        self._folders_of_session: dict[str, Sequence[str]] = {}
        self.listings: dict[str, Listing] = {}
        self.closed_folders: dict[str, ReadError] = {}
        self.lost: dict[str, tuple[str, EvidenceLost]] = {}  # The unreachable path, and why.
        self.read_errors: list[ReadError] = []  # Each hides all the transcripts of an account.
        for top in self._roots:
            try:
                self._names += [f"{top}/{n}" for n in (list_names(top) if status_of(top) else ())]
            except Unreadable as problem:
                self.read_errors.append(problem.read_error())
        self._names.sort()
        for folder in self._names:
            if mount := silent_mount(folder):
                self.lost[folder] = mount, EvidenceLost.MOUNT
                continue
            try:
                listing = self.listings[folder] = self._list(folder, is_cached=True)
            except Unreadable as problem:
                self.closed_folders[folder] = problem.read_error()
                continue
            if listing is _EMPTY and is_dangling(folder):
                self.lost[folder] = folder, EvidenceLost.DANGLING_LINK
            self._index_sessions(folder, listing)

    def _index_sessions(self, name: str, listing: Listing) -> None:
        """Map a folder's sessions to it. Bulk dict operations keep each sweep cheap."""
        known, own = self._folders_of_session, dict.fromkeys(listing.sessions, (name,))
        moved = {session_id: (*known[session_id], name) for session_id in own.keys() & known.keys()}
        known.update(own)
        known.update(moved)

    def _list(self, folder: str, *, is_cached: bool = False) -> Listing:
        """List a folder. Folders of agents are too many to cache, and are quick to list."""
        status = status_of(folder)
        if status is None or not stat.S_ISDIR(status.st_mode):
            return _EMPTY
        return self._cache.load(folder, status, _list_folder) if is_cached else _list_folder(folder)

    def unseen(self, names: Sequence[str] | None = None) -> list[str]:
        """A sentence for each error that hides one of these folders, or by default any folder."""
        names = self._names if names is None else names
        closed = (*self.read_errors, *map(self.closed_folders.get, names))
        lost = [self.lost[name][0] for name in names if name in self.lost]
        lost += filter(is_dangling, (*map(os.path.dirname, self._roots), *self._roots))
        return [
            *(f"{each.path} {each.detail}" for each in closed if each),
            *(f"{path} cannot be reached" for path in lost),
        ]

    def folders_beneath(self, checkouts: Iterable[str]) -> set[str]:
        """The folders that may hold sessions begun in or beneath these checkouts."""
        found = set()
        for start in (f"{top}/{slug(checkout)}" for checkout in checkouts for top in self._roots):
            # Sorted, the slug itself and every "<slug>-..." lie side by side, before "<slug>.".
            first, last = bisect_left(self._names, start), bisect_left(self._names, f"{start}.")
            found.update(self._names[first:last])
        return found

    @property
    def sessions(self) -> Iterable[str]:
        return self._folders_of_session.keys()

    @cached_property
    def written_at(self) -> dict[str, float]:
        """The mtime of each main transcript that holds anything."""
        paths = (path for each in self.listings.values() for path in each.transcripts.values())
        return dict(write_times(paths))

    def folders_of(self, session_id: str) -> Sequence[str]:
        return self._folders_of_session.get(session_id, ())

    def main_transcripts(self, session_id: str) -> list[str]:
        paths = (self.listings[f].transcripts.get(session_id) for f in self.folders_of(session_id))
        return list(filter(None, paths))

    def agents_of(self, folder: str, session_id: str) -> Mapping[str, AgentFiles]:
        """The subagents' files of one session in one folder. May raise Unreadable."""
        if session_id not in self.listings[folder].subfolders:
            return {}
        if (folder, session_id) not in self._agents:
            subagents = f"{folder}/{session_id}/subagents"
            listing = self._list(subagents)
            agents = listing.agents
            if "workflows" in listing.subfolders:
                agents = {**dict(self._walk(f"{subagents}/workflows", _WORKFLOW_DEPTH)), **agents}
            if len(self._agents) >= _MOST_AGENT_LISTS:
                self._agents.clear()
            self._agents[folder, session_id] = agents
        return self._agents[folder, session_id]

    def _walk(self, folder: str, depth: int) -> Iterator[tuple[str, AgentFiles]]:
        listing = self._list(folder)
        yield from listing.agents.items()
        for name in listing.subfolders if depth else ():
            yield from self._walk(f"{folder}/{name}", depth - 1)

    def agent_transcripts(self, session_id: str) -> list[str]:
        return [
            files.transcript
            for folder in self.folders_of(session_id)
            for files in self.agents_of(folder, session_id).values()
            if files.transcript
        ]

    def files_of(self, session_id: str) -> list[str]:
        """Every file that may record what a session was billed. May raise Unreadable."""
        folders = (
            f for f in self.folders_of(session_id) if session_id in self.listings[f].subfolders
        )
        calls = (f"{folder}/{session_id}/{MODEL_CALLS}" for folder in folders)
        return [*self.main_transcripts(session_id), *self.agent_transcripts(session_id), *calls]

    def all_files(self, unreadable: list[str]) -> Iterator[str]:
        unreadable += self.unseen()
        for listing in self.listings.values():
            yield from filter(None, (files.transcript for files in listing.agents.values()))
        for session_id in self.sessions:
            try:
                yield from self.files_of(session_id)
            except Unreadable as problem:
                unreadable.append(str(problem))


def write_times(paths: Iterable[str]) -> Iterator[tuple[str, float]]:
    """The mtime of each of these transcripts that holds anything."""
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            continue  # The code that reads this transcript reports the error.
        if status.st_size:
            yield path, status.st_mtime


def agent_of(path: str) -> str | None:
    """The id of the agent whose transcript this is, or None for a main transcript."""
    name = os.path.basename(path).removesuffix(".jsonl")
    return name.removeprefix(_AGENT_PREFIX) if name.startswith(_AGENT_PREFIX) else None


# A transcript folder's sessions all began in one place, so reading the newest few is enough.
_TRANSCRIPTS_PER_FOLDER = 5


def first_folder(path: str) -> str | None:
    return next(filter(None, (as_folder(record.cwd) for record in read_head(path, RECORD))), None)


def newest_in_each_folder(index: TranscriptIndex, since: datetime) -> Iterator[tuple[str, float]]:
    """The newest few main transcripts of each folder since a time, each with its mtime."""
    written_at, oldest = index.written_at, since.timestamp()
    for listing in index.listings.values():
        recent = [
            path for path in listing.transcripts.values() if written_at.get(path, 0) >= oldest
        ]
        for path in sorted(recent, key=written_at.__getitem__)[-_TRANSCRIPTS_PER_FOLDER:]:
            yield path, written_at[path]
