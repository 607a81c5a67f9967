"""Runs the projects of `projects.py`, and keeps each output with its exit code in `outputs/`.

    python -m tests.runners.record NODE_MODULES [RUNNER...]

NODE_MODULES is a folder in which npm has installed vitest, jest, mocha, bun, @playwright/test,
typescript, eslint and @biomejs/biome. The other runners must be on the PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.runners.projects import RUNNERS

OUTPUTS = Path(__file__).with_name("outputs")


def run(command, files, modules):
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "kiln")
        project.mkdir()
        Path(scratch, "node_modules").symlink_to(modules)
        for name, text in files.items():
            (project / name).parent.mkdir(exist_ok=True)
            (project / name).write_text(text)
        environment = {
            "PATH": f"{modules}/.bin:{os.environ['PATH']}",
            "HOME": scratch,
            "LANG": "C.UTF-8",
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "GOCACHE": str(modules / ".cache/go"),
            "npm_config_update_notifier": "false",
        }
        done = subprocess.run(
            ["sh", "-c", f"{command} 2>&1"],
            cwd=project,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
    output = done.stdout.replace(scratch, "/src")
    for folder in (modules.parent, sys.prefix, sys.base_prefix):
        output = output.replace(str(folder), "/tools").replace(str(folder).lstrip("/"), "tools")
    return {"exit_code": done.returncode, "output": output.splitlines()}


def record(name, modules):
    runner = RUNNERS[name]
    recording = {
        "command": runner.command,
        "version": run(runner.version, {}, modules)["output"][0],
        "runs": {
            state: run(runner.command, files, modules) for state, files in runner.states.items()
        },
    }
    text = json.dumps(recording, indent=1, ensure_ascii=False)
    (OUTPUTS / f"{name}.json").write_text(f"{text}\n")


if __name__ == "__main__":
    OUTPUTS.mkdir(exist_ok=True)
    for each in sys.argv[2:] or RUNNERS:
        record(each, Path(sys.argv[1]).resolve())
