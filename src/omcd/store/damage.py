"""Setting a damaged database aside."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from omcd.config.settings import Settings
from omcd.host.reading import status_of
from omcd.model.events import StoreDamaged
from omcd.store.audit import Audit, entry
from omcd.store.database import database_path
from omcd.store.lock import acting


def database_identity() -> int | None:
    status = status_of(str(database_path()))
    return status.st_ino if status else None


def replace_damaged(audit: Audit, settings: Settings, identity: int | None) -> None:
    """Set a damaged database aside, whole, unless another omcd has done so since `identity`."""
    path = database_path()
    with acting(audit, settings):
        if identity is None or database_identity() != identity:
            return
        kept = set_aside(path)
        message = f"{path} was damaged and is kept as {kept}; earlier actions cannot be undone"
        audit.report(entry("error", StoreDamaged, message, path=kept))


def set_aside(path: Path) -> str:
    kept = f"{path}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
    for suffix in ("", "-journal", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.replace(f"{path}{suffix}", f"{kept}{suffix}")
    return kept
