"""All that omcd shows of each recorded session, against a copy that has been read and accepted.

After a deliberate change, run these with --snapshot-update, and read the diff as a user would.
"""

import json
import os
import platform
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from freezegun import freeze_time
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from omcd import PACKAGE
from omcd.config.loading import load_settings
from omcd.notify.messages import compose
from omcd.store.database import open_database
from omcd.store.incidents import Outbox
from tests.support import recordings
from tests.support.commands import omcd, sweep
from tests.support.records import FOR_THE_DEMO
from tests.support.world import Project, scratch_environment

# When the person looks, in minutes after the last record: by default, once a prompt has rung.
LOOKS_AFTER = {"claude_go_ahead": 31}


class TextFile(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


@pytest.fixture
def recorded_home(monkeypatch, time_zone):
    """A home whose path is as long as the recorded one, so that lines wrap alike everywhere."""
    with tempfile.TemporaryDirectory(prefix="h", dir="/tmp") as folder:
        for name, value in scratch_environment(Path(folder)).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(platform, "node", lambda: "laptop")
        time_zone("UTC")
        Project(Path(folder, "shop"))
        yield Path(folder)


def shown(*command):
    outcome = omcd(*command)
    assert (outcome.code, outcome.err) == (0, "")
    text = outcome.out
    if "--json" in command:
        rows = (
            ",\n".join(f'  "{k}": {json.dumps(v, ensure_ascii=False)}' for k, v in row.items())
            for row in outcome.records
        )
        text = "".join(f"{{\n{row}\n}}\n" for row in rows)
    return f"$ omcd {' '.join(command)}\n{text}"


def on_the_phone():
    """What a sweep has queued, as it would be sent without and with `notify_details`."""
    now = datetime.now(UTC)
    with open_database() as database:
        queued = Outbox(database, load_settings()).unsent("json://phone", now).values()
    if not queued:
        return ["The phone stays quiet.\n"]
    messages = {
        "The phone": compose(queued, now, with_details=False),
        "With notify_details": compose(queued, now, with_details=True),
    }
    return [f"{how} ({each.kind}):\n{each.title}\n{each.text}\n" for how, each in messages.items()]


@pytest.mark.parametrize("name", recordings.names())
def test_screens(name, recorded_home, snapshot):
    ended = recordings.last_time(recordings.files_of(recordings.RECORDINGS / name).values())
    now = ended + timedelta(minutes=LOOKS_AFTER.get(name, 6))
    # msgspec cannot encode freezegun's own kind of datetime, so parsed times stay real ones.
    clock = freeze_time(now, ignore=["omcd.host.values"])
    with recordings.replayed(name, recorded_home), clock:
        rows = [row for row in omcd("report", "--json").records if row["section"] == "session"]
        whys = [("why", row["session_id"]) for row in rows]
        commands = [("status",), ("report", "--since", "1h"), *whys]
        screens = [shown(*command) for command in commands]
        as_json = [shown(*command, "--json") for command in commands]
        sweep()
        text = "\n".join([*screens, *on_the_phone(), *as_json])
    text = text.replace(str(recorded_home), recordings.HOME)
    text = text.replace(recordings.slug(recorded_home), recordings.slug(recordings.HOME))
    text = text.replace(f"pid {os.getpid()} ", "pid 1000 ")
    assert text == snapshot(extension_class=TextFile)


def test_the_demo_starts_from_the_recorded_records():
    assert json.loads(Path(PACKAGE, "cli/demo_records.json").read_bytes()) == FOR_THE_DEMO
