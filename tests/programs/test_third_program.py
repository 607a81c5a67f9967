"""A third program needs only its own code and an entry in the list of programs."""

import shutil
from pathlib import Path

import pytest

from omcd import PACKAGE
from omcd.transcripts.program import ProgramSessions
from tests.support.commands import omcd_process
from tests.support.world import jsonl, stamp, write, write_settings


@pytest.fixture
def with_toy(home, monkeypatch):
    """Have omcd's processes run a copy of the package to which Toy has been added."""
    package = shutil.copytree(PACKAGE, home / "copy/omcd")
    shutil.copy(Path(__file__).with_name("toy.py"), package)
    listed = (package / "programs.py").read_text().replace("(Codex(),)", "(Codex(), Toy())")
    write(package / "programs.py", f"from omcd.toy import Toy\n{listed}")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))


def test_its_session_shows_in_status_report_doctor_and_the_daemon(
    with_toy, home, project, start_daemon
):
    write_settings('sweep_interval = "1h"\nended_threshold = "1s"\ngrace = "1s"\n')
    place = {"at": stamp(0), "cwd": str(project.path)}
    transcript = write(home / ".toy/job-1.toy", jsonl([place | {"asked": "Count the sheep"}]))
    for command in ("status", "report"):
        [row] = [each for each in omcd_process(command, "--json").records if "task" in each]
        shown = row["program"], row["task"], row["phase"], row["cost_usd"]
        assert shown == ("toy", "Count the sheep", "working", 1)
    assert "1 live" in omcd_process("doctor").out

    daemon = start_daemon()
    with transcript.open("a") as file:
        file.write(jsonl([place | {"error": "Who are you?"}]))
    halt = daemon.wait_for("session.halted")
    assert (halt["program"], halt["session_id"], halt["reason"]) == ("toy", "job-1", "auth")


def test_a_program_that_leaves_something_out_cannot_be_made():
    class Forgetful(ProgramSessions):
        pass

    with pytest.raises(TypeError, match=r"diagnoses.*quotas"):
        Forgetful()
