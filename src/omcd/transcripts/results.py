"""What a thread keeps of its checks and commits since the last prompt, and which results stand.

`last_steps.py` fills it, and `rules/outcome.py` joins those of a session's threads.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from omcd.transcripts.checks import CheckedBy, CheckKind, CheckResult, Purpose, Selection
from omcd.transcripts.parts import UNDATED, Mark, OpenCall, Part

_CHECKS_KEPT = 30


class Moment(NamedTuple):
    """When something was done. Moments sort by time, and then by their order in the transcript."""

    at: datetime = UNDATED
    offset: int = -1
    place: int = 0  # Among the actions of one command.

    @classmethod
    def of(cls, mark: Mark | None) -> "Moment":
        return cls(mark.at, mark.offset) if mark else cls()


class LastCheck(Part, frozen=True):
    """The last run of one check."""

    call: OpenCall
    moment: Moment
    selection: Selection
    kind: CheckKind
    result: CheckResult
    by: CheckedBy | None
    last_edit: Moment  # The thread's last edit of code before it.
    is_vague: bool  # As in `CheckEnding`.
    awaits_reply: bool  # The agent's next words may show that it has passed.

    def overtakes(self, earlier: "LastCheck", edits: Sequence[Moment]) -> bool:
        """Whether an earlier check's result no longer stands, now that this one has run."""
        is_same_runner = self.selection.runner == earlier.selection.runner
        was_edited = any(earlier.moment < edit < self.moment for edit in edits)
        if was_edited and (self.kind is earlier.kind or is_same_runner):
            return True
        if earlier.result is not CheckResult.FAILED:
            return self.kind is earlier.kind and self.selection.covers(earlier.selection)
        if earlier.is_vague:
            return is_same_runner
        return self.result is not CheckResult.UNKNOWN and self.selection.covers(earlier.selection)


class LastCommit(Part, frozen=True):
    """The last try at a commit or a push."""

    at: datetime
    was_refused: bool


class ShellRun(Part, frozen=True):
    """A shell call that bears on results, and the state of the code when it began."""

    call: OpenCall
    purpose: Purpose
    last_edit: Moment
    is_stashed: bool
    has_failed: bool | None = None  # Set when it has ended in the background.


class Results(Part, frozen=True):
    checks: tuple[LastCheck, ...] = ()  # Those that no later check has overtaken, oldest first.
    commit: LastCommit | None = None
    purposes: Mapping[str, Purpose] = {}  # Of the open calls, by their ids.
    background: Mapping[str, ShellRun] = {}  # By the ids of their tasks.
    last_edit: Moment = Moment()  # By a shell command, such as `sed -i`.
    last_fix: Moment = Moment()  # By a linter or a formatter.
    stashed: Moment | None = None  # When the work was put in git's stash, if it is still there.


def standing(checks: Iterable[LastCheck], edits: Iterable[Moment] = ()) -> tuple[LastCheck, ...]:
    """The checks that no later one has overtaken, oldest first."""
    ordered = sorted(checks, key=lambda check: check.moment)
    known_edits = list({*edits, *(check.last_edit for check in ordered)})
    kept: list[LastCheck] = []
    for check in ordered:
        kept = [earlier for earlier in kept if not check.overtakes(earlier, known_edits)]
        kept.append(check)
    if len(kept) > _CHECKS_KEPT:
        kept.remove(min(kept[:-1], key=lambda check: check.result is CheckResult.FAILED))
    return tuple(kept)
