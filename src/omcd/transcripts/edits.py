"""The fold of what a thread has made: edits, commits and pull requests."""

import re
from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import replace

from omcd.transcripts.entries import Artifact
from omcd.transcripts.parts import Mark, OpenCall, Part, with_newest, without

_PROSE_OR_DATA = re.compile(r"\.(mdx?|txt|rst|adoc|jsonl?|ya?ml|csv|log)$|/[A-Z_]+$|/\.gitignore$")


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

    def after_edit(self, call: OpenCall) -> "Edits":
        last = Mark(call.at, call.offset) if call.edits_code else self.last_of_code
        return replace(self, files=with_newest(self.files, call.target, call), last_of_code=last)

    def after_artifact(self, entry: Artifact, at: datetime) -> "Edits":
        made = self.made
        if entry.name in made:  # A transcript names one pull request again and again.
            return self
        if entry.kind == "amended":
            commits = [name for name, each in made.items() if each.kind == "commit"]
            made = without(made, commits[-1]) if commits else made
        kind = "pull_request" if entry.kind == "pull_request" else "commit"
        return replace(self, made=with_newest(made, entry.name, Made(at, kind)))
