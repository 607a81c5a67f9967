"""Committing one patched file and nothing else, in steps that can be finished or rolled back."""

import os
import re
import secrets
import shutil
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from omcd.base.errors import Failure, Refusal
from omcd.base.wording import count, listing, printable, shell
from omcd.host.git import Checkout, git, git_text
from omcd.host.reading import Unreadable, read_bytes
from omcd.host.writing import remove, remove_temp_files, write_atomically
from omcd.model.stored import Stored
from omcd.reflect.findings.patches import Rewrite
from omcd.reflect.repository import LOCAL_FILE, MAX_INSTRUCTION_BYTES, Repository

_UNFINISHED = {
    "MERGE_HEAD": "a merge",
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "BISECT_LOG": "a bisect",
}
_CONVENTIONAL = re.compile(r"(build|chore|ci|docs|feat|fix|perf|refactor|style|test)(\(.*\))?!?: ")
_PRIVATE_INDEX = "apply.index"
_SUBJECT_LENGTH = 72


class CommitPlan(Stored):
    """What is needed after a crash to find the commit, or to restore the file from git's blobs."""

    top: str
    name: str
    old_blob: str | None
    new_blob: str
    trailer: str
    base: str | None = None  # HEAD, before anything was changed.


def _literal(name: str) -> str:
    return f":(literal){name}"


def is_never_committed(repository: Repository, name: str) -> bool:
    """Whether a patch to this file must not be committed, as when git ignores the file."""
    top = repository.top
    if repository.checkout is None:
        return True
    # nanobot keeps its memory in a repository of its own, and leaves edits uncommitted for hours.
    if git_text(top, "log", "--max-parents=0", "--format=%an") == "nanobot":
        return True
    if git(top, "ls-files", "--", _literal(name)):
        return False
    return name.endswith(".local.md") or bool(git_text(top, "check-ignore", "--", name))


def exclude(repository: Repository, name: str) -> str | None:
    """Make git ignore CLAUDE.local.md if it does not yet. Return the file that now says so."""
    is_ignored = partial(git_text, repository.top, "check-ignore", "--", name)
    if not repository.checkout or os.path.basename(name) != LOCAL_FILE or is_ignored():
        return None
    path = Path(repository.checkout.common_dir, "info", "exclude")
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n{LOCAL_FILE}\n")
    return str(path) if is_ignored() else None  # A `!` line of .gitignore overrules that file.


def _has_conventional_commits(top: str) -> bool:
    log = git_text(top, "log", "--no-merges", "--max-count=30", "--format=%s") or ""
    subjects = log.splitlines()
    return 2 * sum(bool(_CONVENTIONAL.match(each)) for each in subjects) > len(subjects)


def message_for(top: str, rewrite: Rewrite, sessions: int) -> str:
    """Describe only what the diff shows, since titles and evidence quote transcripts."""
    marks = Counter(row[0] for row in rewrite.diff()[2:])
    added, removed = marks["+"], marks["-"]
    change = f"Correct {count(max(added, removed), 'line')} in"
    if not (added and removed):
        change = f"Add {count(added, 'line')} to" if added else f"Drop {count(removed, 'line')} of"
    change = f"docs: {change.lower()}" if _has_conventional_commits(top) else change
    room = _SUBJECT_LENGTH - len(change) - 1
    name = printable(rewrite.name)
    subject = f"{change} {name if len(name) <= room else '…' + name[1 - room :]}"
    return f"{subject}\n\nThe need for it showed in {count(sessions, 'session')}."


def check_checkout(repository: Repository, rewrite: Rewrite) -> Checkout:
    """Refuse unless a commit would hold the patch and only the patch."""
    checkout, top, name = repository.checkout, repository.top, rewrite.name
    assert checkout
    for marker, operation in _UNFINISHED.items():
        if os.path.exists(f"{checkout.git_dir}/{marker}"):
            raise Refusal(f"{operation} is in progress; finish or abort it first")
    if os.path.exists(lock := f"{checkout.git_dir}/index.lock"):
        raise Refusal(f"another git command is running, or has left {lock} behind")
    if git(top, "status", "--porcelain", "--untracked-files=all", "--", _literal(name)):
        raise Refusal(f"{name} has uncommitted edits; commit or stash them first")
    listed = git(top, "ls-files", "-v", "--", _literal(name))
    if not listed and rewrite.old is not None:
        raise Refusal(f"git does not track {name}, so it cannot be committed; edit it by hand")
    if listed and not listed.startswith(b"H"):
        raise Refusal(f"git is told to overlook changes to {name}, so it may hold edits of yours")
    return checkout


def _blob(top: str, content: bytes, *flags: str) -> str:
    output = git(top, "hash-object", "--no-filters", "--stdin", *flags, stdin=content)
    return output.decode().strip()


def make_plan(top: str, rewrite: Rewrite, finding_id: str) -> CommitPlan:
    old_blob = None if rewrite.old is None else _blob(top, rewrite.old, "-w")
    trailer = f"Omcd-Finding: {finding_id} {secrets.token_hex(4)}"
    base = git_text(top, "rev-parse", "--quiet", "--verify", "HEAD")
    return CommitPlan(top, rewrite.name, old_blob, _blob(top, rewrite.new, "-w"), trailer, base)


def commit(
    plan: CommitPlan,
    checkout: Checkout,
    rewrite: Rewrite,
    message: str,
    store: Path,
    lock: int,
    time_limit: timedelta,
) -> None:
    os.makedirs(os.path.dirname(rewrite.path), exist_ok=True)
    if _blob_at(plan) != plan.old_blob:
        raise Failure(f"{plan.name} was edited just now")
    write_atomically(rewrite.path, rewrite.new, mode=0o644)
    # Commit from a copy of the index, so that a killed git leaves no lock on the user's own.
    index = store / _PRIVATE_INDEX
    with suppress(FileNotFoundError):
        shutil.copy2(f"{checkout.git_dir}/index", index)
    variables, target = {"GIT_INDEX_FILE": str(index)}, _literal(plan.name)
    text = f"{message}\n\n{plan.trailer}\n".encode()
    # git inherits the store's lock, so if omcd is killed the next command waits for git to end.
    own_git = partial(git, plan.top, variables=variables, pass_fds=[lock])
    own_git("add", "--", target)
    arguments = ("commit", "--quiet", "--only", "--cleanup=whitespace", "--file=-", "--", target)
    own_git(*arguments, stdin=text, time_limit=time_limit)


def clear_private_index(store: Path) -> None:
    for leftover in store.glob(f"{_PRIVATE_INDEX}*"):
        remove(str(leftover))


def find_commit(plan: CommitPlan, folder: str, is_committed: bool) -> str | None:
    """The commit that carries the plan's trailer. Raises GitFailure if git cannot search."""
    search = ("log", "--all", "--max-count=1", "--format=%H", "--fixed-strings")
    commits = git(folder, *search, f"--grep={plan.trailer}").decode().split()
    if is_committed and not commits:
        # A hook has removed the trailer from the message, so find the commit by its file.
        since = f"{plan.base}..HEAD" if plan.base else "HEAD"
        commits = git(plan.top, "rev-list", since, "--", _literal(plan.name)).decode().split()
    return commits[-1] if commits else None


def _version(plan: CommitPlan, revision: str, name: str) -> str | None:
    return git_text(plan.top, "rev-parse", "--quiet", "--verify", f"{revision}:{name}")


def _files_in(plan: CommitPlan, commit_id: str) -> list[str]:
    arguments = ("--root", "-r", "--no-commit-id", "--name-only", "--no-renames", "-z", commit_id)
    listed = git(plan.top, "diff-tree", *arguments)
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]


def catch_up_index(plan: CommitPlan, commit_id: str, lock: int) -> None:
    """Update the user's index to the commit, except for files with other changes staged."""
    for name in _files_in(plan, commit_id) if os.path.isdir(plan.top) else ():
        revisions = (":0", f"{commit_id}^", commit_id, "HEAD")
        staged, before, committed, current = (_version(plan, each, name) for each in revisions)
        if staged == before and committed == current:
            git(plan.top, "reset", "--quiet", "HEAD", "--", _literal(name), pass_fds=[lock])


def changes_by_hooks(plan: CommitPlan, commit_id: str) -> str | None:
    """A warning if the commit differs from the patch, because a hook added or changed a file."""
    if not os.path.isdir(plan.top):
        return None
    others = [name for name in _files_in(plan, commit_id) if name != plan.name]
    patched = git(plan.top, "cat-file", "blob", plan.new_blob)
    expected = git(plan.top, "hash-object", "--stdin", f"--path={plan.name}", stdin=patched)
    found = [f"also holds {listing(others)}"] if others else []
    if _version(plan, commit_id, plan.name) != expected.decode().strip():
        found.append(f"holds a {plan.name} that differs from the patched one")
    if not found:
        return None
    look = shell("git", "show", commit_id[:12])
    return f"a hook changed the commit: it {' and '.join(found)}; see {look}"


def _blob_at(plan: CommitPlan) -> str | None:
    try:
        return _blob(plan.top, read_bytes(f"{plan.top}/{plan.name}", 2 * MAX_INSTRUCTION_BYTES))
    except FileNotFoundError:
        return None


def roll_back(plan: CommitPlan) -> str | None:
    """Restore the file unless someone has changed or committed it. If so, return a warning."""
    path = f"{plan.top}/{plan.name}"
    remove_temp_files(os.path.dirname(path))
    try:
        current = _blob_at(plan)
    except Unreadable as problem:
        return f"{problem}, and is left as it is"
    if current in (None, plan.old_blob):
        return None
    if current != plan.new_blob:
        return f"{plan.name} has been edited since it was patched, and is left as it is"
    if plan.base and _version(plan, "HEAD", plan.name) != _version(plan, plan.base, plan.name):
        return f"another commit has taken {plan.name} meanwhile, so it is left as it is"
    if plan.old_blob is None:
        remove(path)
    else:
        write_atomically(path, git(plan.top, "cat-file", "blob", plan.old_blob))
    return None
