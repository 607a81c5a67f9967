"""Runs the real Claude Code and Codex through situations, and saves what they wrote."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.e2e.situations import FILES, SITUATIONS
from tests.e2e.stable import made_stable
from tests.support import isolation
from tests.support.recordings import GOALS, PID, RECORDINGS, RUNS, read_goals, records_in
from tests.support.world import REPOSITORY, Project, scratch_environment, write

_SAVED = (
    ".claude/projects/**/*.json*",
    ".claude/sessions/*.json",
    ".claude/tasks/**/*.json",
    ".codex/sessions/**/*.jsonl",
    ".codex/thread-writer-locks/[!.]*.lock",
)
_QUIET_SECONDS = 0.7  # The programs write their last records of a step within this time.


def record(name, folder):
    """Record one situation as folder/name. Its programs get namespaces and a home of their own."""
    with tempfile.TemporaryDirectory() as scratch:
        inside = [sys.executable, "-m", "tests.e2e.recorder", name, folder, scratch]
        subprocess.run(
            [*isolation.in_namespaces(Path(scratch)), *inside],
            cwd=REPOSITORY,
            env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            check=True,
        )
    return folder / name


def _record_inside(name, folder, scratch):
    home = Path(scratch, "home")
    os.environ.update(scratch_environment(home))
    (home / "bin").mkdir()
    (home / "bin/pytest").symlink_to(Path(sys.executable).with_name("pytest"))
    os.environ["PATH"] = f"{home}/bin:{os.environ['PATH']}"
    write(home / ".bash_profile", f"PATH={home}/bin:$PATH\n")  # Codex runs a login shell.
    project = Project(home / "shop")
    project.commit(FILES)
    with SITUATIONS[name](project):
        files = _once_quiet(home)
        if (path := home / ".codex" / GOALS).exists() and (goals := read_goals(path)):
            files[f"codex/{GOALS}"] = goals
        runs = any(_is_program(process) for process in psutil.process_iter(["name", "status"]))
    recording = Path(folder, name)
    shutil.rmtree(recording, ignore_errors=True)
    for path, records in made_stable(files, str(home), seed=name).items():
        lines = (json.dumps(each, ensure_ascii=False, separators=(",", ":")) for each in records)
        write(recording / path, "".join(f"{line}\n" for line in lines))
    if runs:
        write(recording / RUNS, "")


def _is_program(process):
    return process.info["name"] in ("claude", "codex") and process.info["status"] != "zombie"


def _once_quiet(home):
    """The records of each file, by its name in a recording, once no file changes any more."""
    before = None
    while True:
        paths = sorted(path for pattern in _SAVED for path in home.glob(pattern))
        if (now := {path: path.read_bytes() for path in paths}) == before:
            return {_name_of(path, home): _records_of(path) for path in paths}
        before = now
        time.sleep(_QUIET_SECONDS)


def _name_of(path, home):
    path = path.with_stem(str(PID)) if path.parent == home / ".claude/sessions" else path
    return str(path.relative_to(home)).removeprefix(".")


def _records_of(path):
    return [json.loads(path.read_bytes())] if path.suffix == ".json" else records_in(path)


def main(*chosen):
    if unknown := set(chosen) - set(SITUATIONS):
        sys.exit(f"no such situation: {', '.join(unknown)}; there are {', '.join(SITUATIONS)}")
    for name in chosen or SITUATIONS:
        print(record(name, RECORDINGS).relative_to(REPOSITORY), flush=True)


if __name__ == "__main__":
    (_record_inside if isolation.is_inside() else main)(*sys.argv[1:])
