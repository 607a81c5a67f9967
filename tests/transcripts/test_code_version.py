"""Stored threads are read again when, and only when, the code that made them has changed."""

import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from omcd import PACKAGE
from omcd.transcripts.code_version import files_behind

SOURCES = ("omcd.claude.source", "omcd.codex.source")


def test_the_version_covers_every_module_that_a_source_imports():
    graph = grimp.build_graph("omcd", cache_dir=None)
    for source in SOURCES:
        imported = {source, *graph.find_upstream_modules(source)}
        files = {Path(PACKAGE).parent / f"{name.replace('.', '/')}.py" for name in imported}
        assert {path for path in files if path.exists()} <= files_behind(source)
        assert Path(PACKAGE, "transcripts/last_steps.py") in files_behind(source)


def versions(parent):
    code = (
        "from omcd.claude.source import ClaudeTranscripts; from omcd.codex.source import Rollouts;"
        "print(ClaudeTranscripts.fold_version, Rollouts.fold_version)"
    )
    return subprocess.check_output([sys.executable, "-c", code], cwd=parent).split()


@pytest.mark.slow
def test_a_change_to_a_file_changes_the_version_of_each_source_that_reads_with_it(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "omcd")
    expected = {
        "host/values.py": [True, True],
        "transcripts/replies.toml": [True, True],
        "codex/parser.py": [False, True],
        "brake/quota.sh": [False, False],
    }
    before, found = versions(tmp_path), {}
    for name in expected:
        with (package / name).open("a") as file:
            file.write("# changed\n")
        after = versions(tmp_path)
        found[name] = [old != new for old, new in zip(before, after, strict=True)]
        before = after
    assert found == expected
