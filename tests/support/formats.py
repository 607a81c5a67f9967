"""Putting back what a release stored."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from omcd.host.processes import own_domain, probe_registered
from tests.support.reflecting import store
from tests.support.world import REPOSITORY, claude_home, data_folder, write


def restore(name, project, pid=1):
    """`pid` is the live process that takes the place of the one which was stored."""
    source, home = REPOSITORY / "tests" / "formats" / name, project.path.parent
    places = {
        "reflect": store(project),
        "state": project.state,
        "transcripts": project.transcripts,
        "omcd.toml": home / ".config/omcd",
        "settings.json": claude_home(),
    }
    words = {"HOME": home, "SLUG": project.transcripts.name, "PID": pid}
    words |= dict(zip(("MACHINE", "NAMESPACE"), own_domain(), strict=True))
    words["IDENTITY"] = probe_registered(pid, None, None)[1] if pid > 1 else ""

    def filled(text):
        for word, value in words.items():
            text = text.replace(f"@{word}@", str(value))
        return text

    for file in filter(Path.is_file, source.rglob("*")):
        first, *rest = map(filled, file.relative_to(source).parts)
        target = (
            places[first].joinpath(*rest or [first])
            if first in places
            else data_folder().joinpath(first, *rest)
        )
        if target.suffix == ".sql":
            with closing(sqlite3.connect(write(target.with_suffix(""), b""))) as database:
                database.executescript(filled(file.read_text()))
                if target.name == "omcd.db.sql":
                    _key_incidents(database)
        else:
            write(target, filled(file.read_text()))


def _key_incidents(database):
    """An incident's key is a digest of its path, which has just changed."""
    with database:
        for key, body in database.execute("SELECT key, body FROM incidents").fetchall():
            opening, subject = json.loads(body)["opening"], json.loads(body)["subject"]
            identity = json.dumps([opening["event"], subject, opening["reason"]])
            new = hashlib.sha256(identity.encode()).hexdigest()
            database.execute("UPDATE incidents SET key = ? WHERE key = ?", (new, key))
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'notices'").fetchone():
                database.execute("UPDATE notices SET key = ? WHERE key = ?", (new, key))
