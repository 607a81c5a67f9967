"""Git. Checkouts are found by reading `.git`, since a sweep cannot afford a process for each."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from omcd.errors import Failure
from omcd.host.reading import Unreadable, list_names, read_bytes

_MAX_POINTER_BYTES = 8192
# Inherited from a hook or an alias, these would point git at another repository.
_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class GitFailure(Failure):
    """Git is missing, or said no."""


class Checkout(NamedTuple):
    top: str
    git_dir: str
    common_dir: str

    @property
    def main_top(self) -> str:
        """The main checkout, where this one is a linked worktree."""
        parent, name = os.path.split(self.common_dir)
        return parent if name == ".git" else self.top

    @property
    def is_submodule(self) -> bool:
        return self.git_dir == self.common_dir and "/modules/" in self.git_dir.partition("/.git")[2]


def ancestors(folder: str) -> Iterator[str]:
    """Yield an absolute folder, then each one above it but the root."""
    while folder.strip("/"):
        yield folder
        folder = folder.rpartition("/")[0]


def _follow_pointer(path: str, prefix: str = "") -> str | None:
    try:
        text = os.fsdecode(read_bytes(path, _MAX_POINTER_BYTES, follow=True)).rstrip("\r\n")
    except (FileNotFoundError, Unreadable):
        return None
    if not text.startswith(prefix) or "\0" in text:
        return None
    return os.path.realpath(os.path.join(os.path.dirname(path), text.removeprefix(prefix)))


def find_checkout(folder: str) -> Checkout | None:
    for top in ancestors(folder):
        marker = f"{top}/.git"
        if os.path.isdir(marker):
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
) -> bytes:
    """Run git in `folder` and return its output. No command takes a lock that it does not need."""
    environment = {k: v for k, v in os.environ.items() if k not in _REDIRECTING_VARIABLES}
    # Files, not pipes: a hook's background process could hold a pipe open for ever.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", "-C", folder, *arguments],
                input=stdin,
                stdout=output,
                stderr=errors,
                env={**environment, **(variables or {})},
                pass_fds=pass_fds,
                check=False,
            )
        except FileNotFoundError:
            raise GitFailure("git is not installed, or not on PATH") from None
        output.seek(0)
        errors.seek(0)
        if done.returncode:
            said = " ".join((errors.read() or output.read()).decode(errors="replace").split())
            raise GitFailure(f"git {arguments[0]} failed: {said or f'exit {done.returncode}'}")
        return output.read()


def git_text(folder: str, *arguments: str) -> str | None:
    """Ask git a question whose answer may be that there is none."""
    try:
        return os.fsdecode(git(folder, *arguments)).strip()
    except GitFailure:
        return None
