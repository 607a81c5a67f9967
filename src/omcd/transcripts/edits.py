"""Tracks what a thread has produced, as its transcript is read: edits, commits, pull requests."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from omcd.base.paths import is_within
from omcd.transcripts.entries import Artifact, Result
from omcd.transcripts.parts import Mark, OpenCall, Part, appended, with_newest, without

_PROSE_OR_DATA = re.compile(r"\.(mdx?|txt|rst|adoc|jsonl?|ya?ml|csv|log)$|/[A-Z_]+$|/\.gitignore$")
_PLAN = re.compile(r"/\.claude[^/]*/plans/")
_TEMP_FOLDERS = ("/tmp/", "/private/tmp/")
# These three match a call's arguments or output as raw JSON, where a newline is a literal \n.
_GIT_COMMIT = re.compile(
    rb"""git(?: +-[cC] +\S+(?: [^"']{0,80}["'])?| +--\S+){0,9} +commit(?![\w-])"""
)
_AMENDS = re.compile(rb" --amend\b")
_NEW_COMMIT = re.compile(rb'(?:"|\\n)\[[^\]\\]{1,200} ([0-9a-f]{7,40})\] ')


def is_scratch(path: str, working_folders: Iterable[str | None]) -> bool:
    """Whether an edited file is a plan or a temporary file, and so no part of the work."""
    if not (path.startswith(_TEMP_FOLDERS) or _PLAN.search(path)):
        return False
    return not any(folder and is_within(path, folder) for folder in working_folders)


def kind_of_commit(arguments: bytes) -> Literal["commit", "amended"] | None:
    if not _GIT_COMMIT.search(arguments):
        return None
    return "amended" if _AMENDS.search(arguments) else "commit"


def is_code(path: str) -> bool:
    """Whether an edit to a file can change the result of a check."""
    return not _PROSE_OR_DATA.search(path)


class Made(Part, frozen=True):
    at: datetime
    kind: str  # "commit" or "pull_request".


class Edits(Part, frozen=True):
    files: Mapping[int, OpenCall] = {}  # The last edit of each file, by the digest of its path.
    last_of_code: Mark | None = None
    made: Mapping[str, Made] = {}  # By the commit's id, or the pull request's URL.
    # The start and end of each call that ran `git commit`. With `-q` git prints no id, so such a
    # commit can be found only by its time.
    commit_calls: tuple[tuple[datetime, datetime], ...] = ()

    @property
    def changed_at(self) -> datetime | None:
        """When the thread last edited a file or made a commit."""
        edits = (call.at for call in self.files.values())
        named = (each.at for each in self.made.values() if each.kind == "commit")
        return max((*edits, *named, *(end for _, end in self.commit_calls)), default=None)

    def after_commit_call(self, call: OpenCall, result: Result, at: datetime) -> "Edits":
        is_amend = call.commits == "amended" and not result.error
        made = self._without_last_commit() if is_amend else self.made
        for name in _NEW_COMMIT.findall(result.output):
            made = with_newest(made, name.decode(), Made(at, "commit"))
        return replace(self, made=made, commit_calls=appended(self.commit_calls, (call.at, at)))

    def _without_last_commit(self) -> Mapping[str, Made]:
        commits = [name for name, each in self.made.items() if each.kind == "commit"]
        return without(self.made, commits[-1]) if commits else self.made

    def after_edit(self, call: OpenCall) -> "Edits":
        last = Mark(call.at, call.offset) if call.edits_code else self.last_of_code
        return replace(self, files=with_newest(self.files, call.target, call), last_of_code=last)

    def after_artifact(self, entry: Artifact, at: datetime) -> "Edits":
        if entry.name in self.made:  # A transcript names one pull request again and again.
            return self
        made = self._without_last_commit() if entry.kind == "amended" else self.made
        kind = "pull_request" if entry.kind == "pull_request" else "commit"
        return replace(self, made=with_newest(made, entry.name, Made(at, kind)))
