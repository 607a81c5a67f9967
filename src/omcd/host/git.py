"""Runs git. Checkouts are found by reading `.git`, since running git for each folder is slow."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

import psutil

from omcd.base.errors import Failure
from omcd.base.paths import ancestors
from omcd.base.wording import span
from omcd.host.mounts import silent_mount
from omcd.host.reading import FileCache, Unreadable, list_names, read_bytes, status_of

_MAX_POINTER_BYTES = 8192
_TIME_LIMIT = timedelta(seconds=60)
# For git commands that run during a sweep, and so block the daemon.
SHORT_TIME_LIMIT = timedelta(seconds=5)
_UNWIND_SECONDS = 1
# Inherited from a hook or an alias, these would point git at another repository.
_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class GitFailure(Failure):
    """Git is not installed, or exited with an error."""


class GitTimeout(Failure):
    """Git ran out of time. Not a GitFailure, which callers take as git's answer "no"."""


class Checkout(NamedTuple):
    top: str
    git_dir: str
    common_dir: str

    @property
    def main_top(self) -> str:
        """The top of the main checkout, which differs from `top` in a linked worktree."""
        parent, name = os.path.split(self.common_dir)
        return parent if name == ".git" else self.top

    @property
    def is_submodule(self) -> bool:
        return self.git_dir == self.common_dir and "/modules/" in self.git_dir.partition("/.git")[2]


def _follow_pointer(path: str, prefix: str = "") -> str | None:
    try:
        text = os.fsdecode(read_bytes(path, _MAX_POINTER_BYTES, follow=True)).rstrip("\r\n")
    except (FileNotFoundError, Unreadable):
        return None
    if not text.startswith(prefix) or "\0" in text:
        return None
    target = os.path.join(os.path.dirname(path), text.removeprefix(prefix))
    return None if silent_mount(target) else os.path.realpath(target)


def find_checkout(folder: str) -> Checkout | None:
    """The checkout that holds a folder, or None.

    As for git, a `.git` with no HEAD is no repository: Codex's sandbox leaves one when it is
    killed.
    """
    for top in ancestors(folder):
        marker = f"{top}/.git"
        if os.path.lexists(f"{marker}/HEAD"):
            return Checkout(top, marker, marker)
        if git_dir := _follow_pointer(marker, "gitdir: "):
            return Checkout(top, git_dir, _follow_pointer(f"{git_dir}/commondir") or git_dir)
    return None


def worktrees(checkout: Checkout) -> list[str]:
    """Every checkout of this repository that git knows, even one that has been deleted."""
    folder = f"{checkout.common_dir}/worktrees"
    try:
        pointers = [_follow_pointer(f"{folder}/{name}/gitdir") for name in list_names(folder)]
    except Unreadable:
        pointers = []
    linked = [os.path.dirname(pointer) for pointer in pointers if pointer]
    return list(dict.fromkeys([checkout.top, checkout.main_top, *linked]))


def git(
    folder: str,
    *arguments: str,
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
    time_limit: timedelta = _TIME_LIMIT,
) -> bytes:
    """Run git in `folder` and return its output. No command takes a lock that it does not need."""
    name = next(word for word in arguments if word[0] != "-" and "=" not in word)
    environment = {k: v for k, v in os.environ.items() if k not in _REDIRECTING_VARIABLES}
    # Output goes to files, since a hook's background process could hold a pipe open for ever.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                ["git", "--no-optional-locks", "-C", folder, *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                env={**environment, **(variables or {})},
                pass_fds=pass_fds,
            )
        except FileNotFoundError:
            raise GitFailure("git is not installed, or not on PATH") from None
        try:
            process.communicate(stdin, time_limit.total_seconds())
        except subprocess.TimeoutExpired:
            raise GitTimeout(f"git {name} gave no answer in {span(time_limit)}") from None
        finally:
            if process.poll() is None:
                _end_with_its_hooks(process)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            said = " ".join((errors.read() or output.read()).decode(errors="replace").split())
            raise GitFailure(f"git {name} failed: {said or f'exit {process.returncode}'}")
        return output.read()


def _end_with_its_hooks(process: subprocess.Popen[bytes]) -> None:
    """End git and each child by pid. Git stays in omcd's process group so that gpg can prompt."""
    family = []
    with suppress(psutil.Error):
        family = [leader := psutil.Process(process.pid), *leader.children(recursive=True)]
    # Send SIGTERM before SIGKILL, so that git can remove its lock files.
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.Error):
                end(member)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_UNWIND_SECONDS)


def git_text(folder: str, *arguments: str, time_limit: timedelta = _TIME_LIMIT) -> str | None:
    """Return git's output as text, or None if git exits with an error."""
    try:
        return os.fsdecode(git(folder, *arguments, time_limit=time_limit)).strip()
    except GitFailure:
        return None


def tracked_files(folder: str, cache: FileCache) -> frozenset[str]:
    """The files beneath a folder that git tracks. Raises Failure if git cannot say."""
    checkout = find_checkout(folder)
    index = f"{checkout.git_dir}/index" if checkout else ""
    status = status_of(index) if index else None
    return cache.load(index, status, _list_tracked, folder) if status else frozenset()


def _list_tracked(_index: str, folder: str) -> frozenset[str]:
    # A repository's own config can name any program as fsmonitor, and git would run it.
    arguments = ("-c", "core.fsmonitor=false", "ls-files", "-z")
    listed = git(folder, *arguments, time_limit=SHORT_TIME_LIMIT)
    return frozenset(f"{folder}/{os.fsdecode(name)}" for name in listed.split(b"\0") if name)
