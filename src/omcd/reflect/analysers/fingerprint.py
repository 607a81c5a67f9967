"""A fingerprint of the workspace, to prove that a model's turn left it alone."""

import hashlib
import os
import stat

from omcd.host.git import git, git_text
from omcd.host.reading import Unreadable, open_regular
from omcd.omc.roots import ROOT_NAME
from omcd.reflect.repository import Repository

Fingerprint = dict[str, str]


def _content(path: str) -> str:
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return f"link to {os.readlink(path)}"
        with open_regular(path) as file:
            digest = hashlib.file_digest(file, "sha256")
        return f"{mode:o} {digest.hexdigest()}"
    except (OSError, Unreadable) as error:
        return type(error).__name__


def take_fingerprint(repository: Repository) -> Fingerprint:
    """HEAD, the index, and the content of changed and untracked files. Outside git, every file."""
    top, parts = repository.top, {}
    if repository.checkout:
        without_state = ("--", ".", f":(exclude,glob)**/{ROOT_NAME}/**")
        branch = git_text(top, "symbolic-ref", "--quiet", "HEAD")
        parts["HEAD"] = f"{branch} {git_text(top, 'rev-parse', '--quiet', '--verify', 'HEAD')}"
        index = git(top, "ls-files", "--stage", "-z", *without_state)
        parts["the index"] = hashlib.sha256(index).hexdigest()
        status = git(top, "status", "--porcelain", "-z", "--no-renames", "-uall", *without_state)
        names = [os.fsdecode(line[3:]) for line in status.split(b"\0") if line]
    else:
        names = [name for name in repository.walk() if ROOT_NAME not in name.split("/")]
    return parts | {f"./{name}": _content(f"{top}/{name}") for name in names}


def differences(before: Fingerprint, after: Fingerprint) -> list[str]:
    return sorted({name.removeprefix("./") for name, _ in before.items() ^ after.items()})
