"""Finds the state roots (`.omc` folders) that sessions in a folder use, by OMC's own rules."""

import functools
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from omcd.base.paths import ancestors
from omcd.host.git import SHORT_TIME_LIMIT, Checkout, GitTimeout, find_checkout, git_text
from omcd.host.reading import FileCache, Unreadable, folder_key, read_object, status_of
from omcd.host.values import as_text
from omcd.model.subjects import Location

ROOT_NAME = ".omc"
_WORKSPACE_MARKER = ".omc-workspace"
_MAX_MARKER_BYTES = 1 << 16


class RootFinder:
    """Finds state roots. It caches its answers, so make a new one for each sweep."""

    def __init__(self, cache: FileCache) -> None:
        self._cache = cache
        self._central = os.environ.get("OMC_STATE_DIR")
        self._uses_workspaces = os.environ.get("OMC_DISABLE_MULTIREPO") != "1"
        self._known: dict[str, list[Location]] = {}
        self.checkout_of = functools.cache(find_checkout)
        self.home = os.path.realpath(os.path.expanduser("~"))

    def locate(self, folder: str) -> list[Location]:
        """The roots that a session in `folder`, a real path, may write to. OMC 5's comes first."""
        if folder not in self._known:
            checkout = self.checkout_of(folder)
            top = checkout.top if checkout else folder
            found = [self._current_root(top, checkout)]
            # Older versions of OMC write in the session's folder, or at the top of its checkout.
            found += [
                _location_in(place, place)
                for place in dict.fromkeys((top, folder))
                if place != found[0].path or self._central
                if os.path.exists(f"{place}/{ROOT_NAME}")
            ]
            self._known[folder] = found
        return self._known[folder]

    def locate_named(self, folder: str) -> list[Location]:
        """As `locate`, for a folder that the user named. Its `.omc` need not exist yet."""
        found = self.locate(folder)
        if self.checkout_of(folder):
            return found
        own = _location_in(folder, folder)
        if os.path.exists(own.root):
            # Leave out the home folder's root: all folders outside git share it, and the user asked
            # about only this one.
            found = [location for location in found if location.path != self.home]
        return [*found, own]

    def _current_root(self, top: str, checkout: Checkout | None) -> Location:
        """The root that OMC 5 uses: under OMC_STATE_DIR, or in the workspace, checkout or home."""
        workspace = self._workspace(top) if self._uses_workspaces else None
        if self._central:
            name = self._central_name(workspace, checkout)
            root = os.path.realpath(os.path.join(top, self._central, name))
            path = workspace or (checkout.main_top if checkout else root)
            return Location(path, root, (top,))
        while checkout and checkout.is_submodule:
            superproject = find_checkout(os.path.dirname(checkout.top))
            if superproject is None:
                break
            checkout = superproject
        return _location_in(workspace or (checkout.top if checkout else self.home), top)

    def _workspace(self, folder: str) -> str | None:
        for place in ancestors(folder):
            if place == self.home:
                break
            if os.path.exists(f"{place}/{_WORKSPACE_MARKER}"):
                return place
        return None

    def _central_name(self, workspace: str | None, checkout: Checkout | None) -> str:
        """The name that OMC gives a project's folder under OMC_STATE_DIR."""
        if workspace:
            chosen = _safe(_workspace_id(workspace))
            return _hashed_name(chosen, chosen) if chosen else _hashed_name(workspace, workspace)
        if checkout is None:
            return "non-git"
        origin = None
        with suppress(Unreadable, GitTimeout):
            config = f"{checkout.common_dir}/config"
            if status := status_of(config):
                origin = self._cache.load(config, status, _origin_url, checkout.top)
        return _hashed_name(checkout.main_top, origin or checkout.main_top)


def _location_in(place: str, checkout: str) -> Location:
    root = f"{place}/{ROOT_NAME}"
    return Location(place, os.path.realpath(root) if os.path.islink(root) else root, (checkout,))


def _origin_url(_config: str, top: str) -> str | None:
    return git_text(top, "remote", "get-url", "origin", time_limit=SHORT_TIME_LIMIT)


def _workspace_id(workspace: str) -> str:
    try:
        marker = read_object(f"{workspace}/{_WORKSPACE_MARKER}", _MAX_MARKER_BYTES, follow=True)
    except (FileNotFoundError, Unreadable):
        return ""
    return (as_text(marker.get("id")) or "").strip()


def _safe(name: str) -> str:
    # OMC replaces each UTF-16 unit, so a character above U+FFFF becomes two underscores.
    return re.sub("[^A-Za-z0-9_-]", "_", re.sub("[\U00010000-\U0010ffff]", "__", name))


def _hashed_name(folder: str, source: str) -> str:
    digest = hashlib.sha256(os.fsencode(source)).hexdigest()
    return f"{_safe(os.path.basename(folder))}-{digest[:16]}"


def merge(locations: Iterable[Location]) -> list[Location]:
    """Merge the locations that share a state root, under whatever path, into one each."""
    sharing = defaultdict(list)
    for location in locations:
        sharing[folder_key(location.root)].append(location)
    return sorted(
        Location(
            min(location.path for location in group),
            min(location.root for location in group),
            tuple(sorted({checkout for location in group for checkout in location.checkouts})),
        )
        for group in sharing.values()
    )
