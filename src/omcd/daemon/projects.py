"""The projects that the daemon supervises, kept in step with their watches."""

from collections.abc import Callable, Sequence

from omcd.daemon.wakeups import Wakeups
from omcd.daemon.watches import PROGRAM_FOLDER, TRANSCRIPT, Watches
from omcd.model.events import ProjectAdded, ProjectDropped
from omcd.model.facts import Process
from omcd.model.subjects import Location, Scope, SessionScope
from omcd.observe.discovery import Discovery, View
from omcd.observe.sessions import processes_of
from omcd.observe.snapshot import Snapshot
from omcd.programs import source_of
from omcd.store.audit import AuditEvent, entry
from omcd.transcripts.thread import Thread


class Projects:
    def __init__(
        self, named: Sequence[str], wakeups: Wakeups, announce: Callable[[AuditEvent], None]
    ) -> None:
        self.folders: list[str] = []
        self.by_root: dict[str, Location] = {}
        self.watches = Watches(wakeups, announce)
        self._named = named
        self._announce = announce
        # The folders of the sessions in the registry at the last discovery. None before the first.
        self._registered: set[str | None] | None = None
        self._only_in: Sequence[str] | None = None
        self._processes: set[Process] = set()
        self._written_at: dict[str, float] = {}  # Of the sessions that have written lately.

    def discover(self, snapshot: Snapshot) -> tuple[list[Scope], list[Location]]:
        """Find and watch the projects. Return the scopes to sweep, and the projects now dropped."""
        settings, discovery = snapshot.settings, Discovery(self._named, snapshot)
        scopes = discovery.scopes()
        before = self.by_root
        is_first = self._registered is None
        self.by_root = {scope.root: scope for scope in scopes if isinstance(scope, Location)}
        self.folders = discovery.folders
        self._registered = {process.cwd for process in processes_of(snapshot.omc_runner)}
        self._only_in = discovery.only_in
        self._processes = set(snapshot.sessions.processes)
        self._written_at = _recent_writes(snapshot)
        watched = (
            each for program in snapshot.programs.values() for each in program.watched_folders
        )
        self.watches.cover(list(self.by_root.values()), watched, settings.max_watches)
        added = [] if is_first else [self.by_root[root] for root in self.by_root.keys() - before]
        dropped = sorted(before[root] for root in before.keys() - self.by_root)
        for path, _, _ in sorted(added):
            self._announce(entry("info", ProjectAdded, f"supervising {path}", project=path))
        for path, _, _ in dropped:
            self._announce(entry("info", ProjectDropped, f"dropped {path}", project=path))
        return scopes, dropped

    def has_new_folder(self, snapshot: Snapshot) -> bool:
        """Whether a session has started in a folder that discovery has not looked at yet."""
        processes = processes_of(snapshot.omc_runner)
        is_new = any(process.cwd not in (self._registered or ()) for process in processes)
        return is_new and self._only_in is None

    def woken_by(self, keys: Sequence[str], snapshot: Snapshot) -> list[Scope]:
        """The sessions that file events may have changed, and their projects."""
        paths = (key.removeprefix(TRANSCRIPT) for key in keys if key.startswith(TRANSCRIPT))
        written = {_session_of(path, snapshot) for path in paths}
        if any(key.startswith(PROGRAM_FOLDER) for key in keys):
            # Such an event, as for a new folder, does not say which transcripts have changed.
            before, self._written_at = self._written_at, _recent_writes(snapshot)
            written.update(each for each, at in self._written_at.items() if at != before.get(each))
        else:
            self._written_at |= dict.fromkeys(written, snapshot.now.timestamp())
            snapshot.sessions.assume_others_are_old(self._written_at)
        now = set(snapshot.sessions.processes)
        changed, self._processes = now ^ self._processes, now
        woken: list[Scope] = []
        view = View(snapshot, self._only_in)
        for process in changed:
            if view.holds(process.cwd):
                places = snapshot.places.locations_of(process.cwd) if process.cwd else ()
                woken += [self.by_root[p.root] for p in places if p.root in self.by_root]
                woken.append(SessionScope(process.session_id))
        folder_of = snapshot.sessions.folder_of
        return woken + [SessionScope(each) for each in written if view.holds(folder_of(each))]


def _recent_writes(snapshot: Snapshot) -> dict[str, float]:
    return {each: snapshot.sessions.written_at[each] for each in snapshot.sessions.recent_ids}


def _session_of(path: str, snapshot: Snapshot) -> str:
    return source_of(path).owner(path, snapshot.transcripts.thread(path) or Thread()).session
