"""Runs the projects of `projects.py` and `toolchains.py`, and keeps their output in `outputs/`.

    python -m tests.runners.record NODE_MODULES [RUNNER...]

NODE_MODULES is a folder in which npm has installed vitest, jest, mocha, bun, @playwright/test,
typescript, eslint, @biomejs/biome, pnpm, turbo, nx, next, react, react-dom, @types/react and
@types/node. The other runners must be on the PATH. Maven and Gradle take their plugins and JUnit
from Debian's packages, so that no run needs the network.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.runners.projects import RUNNERS
from tests.runners.toolchains import TOOLCHAINS

OUTPUTS = Path(__file__).with_name("outputs")
# These settings turn off each tool's telemetry, daemon, update check and downloads.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "npm_config_update_notifier": "false",
    "TURBO_TELEMETRY_DISABLED": "1",
    "TURBO_NO_UPDATE_NOTIFIER": "1",
    "TURBO_DAEMON": "false",
    "NX_DAEMON": "false",
    "NX_NO_CLOUD": "true",
    "NEXT_TELEMETRY_DISABLED": "1",
    "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
    "CARGO_NET_OFFLINE": "true",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    "DOTNET_LTTNG": "0",
    "DOTNET_NOLOGO": "1",
    "MSBUILDDISABLENODEREUSE": "1",
    "UseSharedCompilation": "false",
}


def run(command, files, modules):
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "kiln")
        project.mkdir()
        Path(scratch, "node_modules").symlink_to(modules)
        # npm's settings are in a file, because Turborepo hides the environment from its tasks.
        Path(scratch, ".npmrc").write_text("update-notifier=false\noffline=true\n")
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        environment = OFFLINE | {
            "PATH": f"{modules}/.bin:{os.environ['PATH']}",
            "HOME": scratch,
            "LANG": "C.UTF-8",
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "GOCACHE": str(modules / ".cache/go"),
            "GRADLE_USER_HOME": f"{scratch}/.gradle",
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
    for folder in (modules.parent, environment["RUSTUP_HOME"], sys.prefix, sys.base_prefix):
        output = output.replace(str(folder), "/tools").replace(str(folder).lstrip("/"), "tools")
    return {"exit_code": done.returncode, "output": output.splitlines()}


def record(name, modules):
    runner = (RUNNERS | TOOLCHAINS)[name]
    recording = {
        "command": runner.command,
        "version": run(runner.version, {}, modules)["output"][0],
        "runs": {
            state: run(f"{runner.setup} && {runner.command}", files, modules)
            for state, files in runner.states.items()
        },
    }
    text = json.dumps(recording, indent=1, ensure_ascii=False)
    (OUTPUTS / f"{name}.json").write_text(f"{text}\n")


if __name__ == "__main__":
    OUTPUTS.mkdir(exist_ok=True)
    for each in sys.argv[2:] or RUNNERS | TOOLCHAINS:
        record(each, Path(sys.argv[1]).resolve())
