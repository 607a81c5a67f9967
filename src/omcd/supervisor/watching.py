"""Which folders get one of the limited watches. The periodic sweep covers the rest."""

import errno
import os
from collections.abc import Callable, Sequence

from omcd.errors import explain
from omcd.model import Event, Location
from omcd.omc.names import state_folder
from omcd.sessions.home import registry_folder
from omcd.supervisor.watcher import Watcher

REGISTRY = "registry"
_LIMITS = {
    errno.ENOSPC: "fs.inotify.max_user_watches",
    errno.EMFILE: "fs.inotify.max_user_instances",
}


def _last_change(location: Location) -> float:
    try:
        return os.stat(state_folder(location.root)).st_mtime
    except OSError:
        return 0


class Watching:
    def __init__(self, on_change: Callable[[str], None], announce: Callable[..., None]) -> None:
        self._watcher = Watcher(on_change)
        self._announce = announce
        self._folders: dict[str, str] = {}
        self._failing: set[str] = set()

    def close(self) -> None:
        self._watcher.close()

    def cover(self, locations: Sequence[Location], with_registry: bool, limit: int) -> None:
        if len(locations) > limit:
            locations = sorted(locations, key=_last_change, reverse=True)[:limit]
        self._folders = {location.root: state_folder(location.root) for location in locations}
        if with_registry:
            self._folders[REGISTRY] = registry_folder()
        self._watcher.keep_only(self._folders)
        self._failing.intersection_update(self._folders)
        for key in self._folders:
            self.rearm(key)

    def rearm(self, key: str) -> None:
        if key not in self._folders:
            return
        try:
            self._watcher.arm(key, self._folders[key])
        except (OSError, RuntimeError) as error:
            # A limit fails every folder after it, and one event says enough.
            if not self._failing:
                limit = _LIMITS.get(getattr(error, "errno", 0))
                cause = f"{limit} is used up" if limit else explain(error)
                message = f"cannot watch {self._folders[key]}: {cause}; periodic sweeps go on"
                reason = "limit" if limit else "error"
                self._announce(
                    "warning", Event.WATCH_FAILED, message, reason, path=self._folders[key]
                )
            self._failing.add(key)
        else:
            self._failing.discard(key)
