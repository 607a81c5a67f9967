"""Real sessions, which the Entire project publishes, and ccusage to compare with.

CORPORA names a folder that has clones called `cli` and `git-sync`. Otherwise they are cloned anew.
"""

import os
import re
import subprocess
from pathlib import Path

CCUSAGE = "ccusage@20.0.24"
COMMITS = {"cli": "394f81fa", "git-sync": "8e24a4e"}
# npm and git need the user's own settings, and every benchmark gets a scratch home.
REAL_ENVIRONMENT = dict(os.environ)
_ID = re.compile(rb'"(?:sessionId|payload":\{"id)":"([0-9a-f-]{36})"')


def ccusage(home):
    install = ["npm", "install", "--ignore-scripts", "--silent", "--prefix", home / "peer", CCUSAGE]
    subprocess.run(install, check=True, env=REAL_ENVIRONMENT)
    program = next((home / "peer").glob("node_modules/@ccusage/*/bin/ccusage"))
    program.chmod(0o755)
    return program


def real_sessions(home, name):
    """The longest snapshot of each session, by its id."""
    clone = Path(REAL_ENVIRONMENT.get("CORPORA", home), name)
    if not clone.exists():
        command = [
            "git",
            "clone",
            "--quiet",
            "--bare",
            f"https://github.com/entireio/{name}",
            clone,
        ]
        subprocess.run(command, check=True, env=REAL_ENVIRONMENT)
    git, longest = ["git", "-C", clone], {}
    for row in subprocess.check_output(
        [*git, "ls-tree", "-rl", COMMITS[name]], text=True
    ).splitlines():
        _, _, blob, size, path = row.split(maxsplit=4)
        if path.endswith("/full.jsonl") and size.isdecimal() and int(size) < 4 << 20:
            content = subprocess.check_output([*git, "cat-file", "blob", blob])
            if (found := _ID.search(content)) and len(content) > len(longest.get(found[1], b"")):
                longest[found[1]] = content
    return {session.decode(): content for session, content in sorted(longest.items())}
