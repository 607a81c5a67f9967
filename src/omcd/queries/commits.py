"""Asks git what sessions have committed, how large that is, and what they left uncommitted.

Only the report asks, so git never holds up a sweep. Each checkout costs at most four commands. None
takes a lock, fetches anything, or runs a program that the repository's config names.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.base.errors import Failure
from omcd.host.git import git
from omcd.transcripts.parts import digest
from omcd.transcripts.session import Session

_TIME_FOR_A_CHECKOUT = timedelta(seconds=3)
_TIME_FOR_ALL = timedelta(seconds=10)
_CLOCK_SLACK_SECONDS = 1  # Git's dates have no fractions.
# With no protocol allowed, a partial clone cannot fetch a missing object even in an older git.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_LOG = ("log", "--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-color")
_WITH_SIZES = ("--numstat", "--find-renames", "--root")


class GitWork(NamedTuple):
    """What a session made in a period. A figure is None if git was not asked, or cannot tell."""

    commits: Sequence[str] = ()
    lines_added: int | None = None
    lines_removed: int | None = None
    uncommitted_files: int | None = None  # Those that it edited, and that differ from HEAD now.


class _Commit(NamedTuple):
    id: str
    short_id: str
    authored_at: int
    subject: str
    added: int = 0
    removed: int = 0


class _Claims(NamedTuple):
    """What a session's transcripts say that it did in a period."""

    session: Session
    named: list[str]  # The commits whose ids git printed.
    commit_calls: list[tuple[datetime, datetime]]
    edited: set[int]  # The digests of the paths.

    def was_committing_at(self, commit: _Commit) -> bool:
        return any(
            began.timestamp() - _CLOCK_SLACK_SECONDS <= commit.authored_at <= ended.timestamp()
            for began, ended in self.commit_calls
        )


def _claims_of(session: Session, since: datetime) -> _Claims:
    edits = [thread.edits for thread in session.threads]
    made = {name: each for own in edits for name, each in own.made.items() if each.at >= since}
    return _Claims(
        session,
        named=[name for name, each in made.items() if each.kind == "commit"],
        commit_calls=[times for own in edits for times in own.commit_calls if times[1] >= since],
        edited={key for own in edits for key, call in own.files.items() if call.at >= since},
    )


def work_in_git(sessions: Iterable[Session], since: datetime) -> dict[str, GitWork]:
    """What each session has made since a given time, by its id."""
    found, by_checkout = {}, defaultdict(list)
    for claims in (_claims_of(session, since) for session in sessions):
        found[claims.session.id] = GitWork(claims.named)
        if claims.session.checkout and (claims.named or claims.commit_calls or claims.edited):
            by_checkout[claims.session.checkout].append(claims)
    deadline = time.monotonic() + _TIME_FOR_ALL.total_seconds()
    for top, own in by_checkout.items():
        checkout = _Checkout(top, min(deadline, time.monotonic() + _TIME_FOR_A_CHECKOUT.seconds))
        with suppress(Failure):
            found |= _with_commits(checkout, own)
        with suppress(Failure):
            changed = checkout.changed_files() if any(each.edited for each in own) else []
            for each in own:
                left = len(each.edited & _digests_of(changed, top, each.session))
                found[each.session.id] = found[each.session.id]._replace(uncommitted_files=left)
    return found


class _Checkout:
    """Each method raises Failure if git fails, or once the checkout's time is up."""

    def __init__(self, top: str, deadline: float) -> None:
        self._top = top
        self._deadline = deadline

    def _git(self, *arguments: str, stdin: str = "") -> str:
        left = timedelta(seconds=self._deadline - time.monotonic())
        if left <= timedelta():
            raise Failure("no time is left for git")
        arguments = ("-c", "core.fsmonitor=false", *arguments)
        output = git(
            self._top, *arguments, stdin=stdin.encode(), variables=_NO_FETCHING, time_limit=left
        )
        return os.fsdecode(output)

    def _log(self, *options: str, stdin: str = "") -> Iterator[_Commit]:
        output = self._git(*_LOG, "--format=%x00%H %h %at %s", *options, stdin=stdin)
        for heading, *changes in (block.split("\n") for block in output.split("\0")[1:]):
            whole, short, authored_at, subject = heading.split(" ", 3)
            # For a binary file git gives dashes in place of numbers.
            counts = [each.split("\t")[:2] for each in changes if each[:1].isdecimal()]
            added, removed = (sum(int(pair[side]) for pair in counts) for side in (0, 1))
            yield _Commit(whole, short, int(authored_at or 0), subject, added, removed)

    def commits_since(self, moment: datetime) -> list[_Commit]:
        """The commits of HEAD since then, oldest first, without their sizes."""
        since = int(moment.timestamp()) - _CLOCK_SLACK_SECONDS
        return list(self._log("--reverse", f"--max-age={since}", "HEAD", "--"))

    def measure(self, ids: Iterable[str]) -> list[_Commit]:
        """Those of these commits that the repository has, with their sizes."""
        only_given = ("--no-walk", "--ignore-missing", "--stdin")
        given = "".join(f"{each}\n" for each in ids)
        return list(self._log(*only_given, *_WITH_SIZES, stdin=given)) if given else []

    def changed_files(self) -> list[str]:
        """The paths, from the top of the checkout, that differ from HEAD or are new."""
        # To compare a file's content, git would run its clean filter. An empty one is off.
        keys = self._git("config", "--list", "--name-only").splitlines()
        filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
        if any("=" in name for name in filters):
            raise Failure("a filter's name cannot be given on the command line")
        parts = ("clean=", "process=", "required=false")
        off = [word for name in filters for part in parts for word in ("-c", f"{name}.{part}")]
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        output = self._git(*off, "status", *options, "--ignore-submodules=all")
        return [entry[3:] for entry in output.split("\0") if entry]


def _with_commits(checkout: _Checkout, all_claims: Sequence[_Claims]) -> dict[str, GitWork]:
    starts = [began for claims in all_claims for began, _ in claims.commit_calls]
    logged = checkout.commits_since(min(starts)) if starts else []
    ids_of = {}
    for claims in all_claims:
        timed = [commit.short_id for commit in logged if claims.was_committing_at(commit)]
        ids_of[claims.session.id] = claims.named + timed
    measured = checkout.measure({each for ids in ids_of.values() for each in ids})
    return {session_id: _summed(ids, measured) for session_id, ids in ids_of.items()}


def _summed(ids: Sequence[str], measured: Sequence[_Commit]) -> GitWork:
    # An amended or rebased commit keeps its author date and mostly its subject, and counts once.
    commits: dict[object, tuple[str, _Commit | None]] = {}
    for name in ids:
        commit = next((each for each in measured if each.id.startswith(name)), None)
        commits[(commit.authored_at, commit.subject) if commit else name] = name, commit
    names = [name for name, _ in commits.values()]
    known = [commit for _, commit in commits.values() if commit]
    if len(known) < len(names):
        return GitWork(names)  # One was made in another repository, or has been pruned.
    return GitWork(names, sum(each.added for each in known), sum(each.removed for each in known))


def _digests_of(paths: Sequence[str], top: str, session: Session) -> set[int]:
    """The digests of these files' paths, as the session may have spelled them through a link."""
    tops, folder = {top}, session.main.folder if session.main else None
    if folder:
        way_up = os.path.relpath(top, os.path.realpath(folder))
        tops.add(os.path.normpath(os.path.join(folder, way_up)))
    return {digest(f"{each}/{path}") for each in tops for path in paths}
