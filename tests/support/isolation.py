"""Namespaces, so that a test's programs reach no network and none of them outlives it."""

import os
import shutil
import subprocess
import sys
from functools import cache

import pytest

_MARK = "TESTS_ARE_ISOLATED"
_OWN_PIDS = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
_UNSHARE = [*_OWN_PIDS, "--net"]
_AS_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
# Under /.dockerenv, or beside few processes, Claude Code leaves dead processes' registry files.
_ORDINARY_MACHINE = """
for _ in $(seq 20); do sleep 3600 >/dev/null 2>&1 & done
if [ -e /.dockerenv ]; then
    mkdir "$0" && mount -t tmpfs none "$0" && mount --make-unbindable "$0"
    for each in /*; do
        if [ -L "$each" ]; then cp -P "$each" "$0"
        elif [ -d "$each" ]; then mkdir "$0$each" && mount --rbind "$each" "$0$each"
        fi
    done
    here=$PWD
    cd "$0" && mkdir .old && pivot_root . .old && cd "$here"
fi
"""


def require(condition, reason):
    """Skip for want of a tool, except in CI, where nothing may be skipped."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def is_inside():
    return _MARK in os.environ


@cache
def _works(*command):
    return (
        bool(shutil.which(command[0]))
        and not subprocess.run(command, capture_output=True).returncode
    )


def unprivileged():
    """A prefix that runs a command as an ordinary user, to whom permissions apply."""
    if os.geteuid():
        return []
    require(_works(*_AS_USER, "true"), "root needs user namespaces to become an ordinary user")
    return _AS_USER


def restart_with_own_pids():
    """Where the machine allows it, start this program again so that it sees no other process."""
    if not is_inside() and _works(*_OWN_PIDS, "true"):
        command = [*_OWN_PIDS, "sh", "-c", '"$@"; exit $?', "sh", sys.executable]
        os.execvpe("unshare", [*command, *sys.orig_argv[1:]], {**os.environ, _MARK: "1"})


def in_namespaces(scratch, *, looks_ordinary=True):
    """A prefix that runs a command in network, pid and mount namespaces of its own."""
    require(_works(*_UNSHARE, "ip", "link", "set", "lo", "up"), "needs unshare, ip and namespaces")
    look = _ORDINARY_MACHINE if looks_ordinary else ""
    # The shell stays as pid 1, to reap orphans.
    script = f'export {_MARK}=1\nip link set lo up\n{look}\n"$@"\nexit'
    return [*_UNSHARE, "sh", "-ec", script, scratch / "root"]


def rerun_inside(item):
    scratch = item.funcargs["home"].parent
    prefix = in_namespaces(scratch, looks_ordinary=item.path.parent.name == "e2e")
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", scratch / "in"]
    done = subprocess.run(
        [*prefix, sys.executable, "-m", "pytest", *options, item.nodeid],
        cwd=item.config.rootpath,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    if "1 passed" not in done.stdout:
        pytest.skip(done.stdout.strip().splitlines()[-2])
