"""The projects that the daemon supervises, kept in step with their watches."""

from collections.abc import Callable, Sequence

from omcd.daemon.inbox import Inbox
from omcd.daemon.watches import Watches
from omcd.model.events import ProjectAdded, ProjectDropped
from omcd.model.subjects import Location, Scope
from omcd.store.audit import EventLine, entry
from omcd.sweep.discover import Discovery
from omcd.sweep.snapshot import Snapshot


class Projects:
    def __init__(
        self, named: Sequence[str], inbox: Inbox, announce: Callable[[EventLine], None]
    ) -> None:
        self.folders: list[str] = []
        self.by_root: dict[str, Location] = {}
        self.watches = Watches(inbox.note_change, announce)
        self._named = named
        self._announce = announce
        self._registered: set[str | None] | None = None

    def discover(self, snapshot: Snapshot) -> tuple[list[Scope], list[Location]]:
        """Return what is to be swept, and the projects that have been dropped."""
        settings, discovery = snapshot.settings, Discovery(self._named, snapshot)
        scopes, before, is_first = discovery.scopes(), self.by_root, self._registered is None
        self.by_root = {scope.root: scope for scope in scopes if isinstance(scope, Location)}
        self.folders = discovery.folders
        self._registered = {process.cwd for process in snapshot.evidence.registry.processes}
        follows_registry = settings.discover and not self._named
        self.watches.cover(list(self.by_root.values()), follows_registry, settings.max_watches)
        added = [] if is_first else [self.by_root[root] for root in self.by_root.keys() - before]
        dropped = sorted(before[root] for root in before.keys() - self.by_root)
        for path, _, _ in sorted(added):
            self._announce(entry("info", ProjectAdded, f"supervising {path}", project=path))
        for path, _, _ in dropped:
            self._announce(entry("info", ProjectDropped, f"dropped {path}", project=path))
        return scopes, dropped

    def has_new_folder(self, snapshot: Snapshot) -> bool:
        processes = snapshot.evidence.registry.processes
        return any(process.cwd not in (self._registered or ()) for process in processes)
