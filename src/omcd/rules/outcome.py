"""What a run has left: the check whose result stands, and whatever is still open."""

from datetime import datetime
from typing import NamedTuple

from omcd.base.wording import count
from omcd.model.facts import ProcessStatus, Quote, Record
from omcd.transcripts.checks import CheckedBy, CheckKind, CheckResult
from omcd.transcripts.parts import UNDATED
from omcd.transcripts.results import LastCheck, Moment, standing
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread

_VERDICTS = {
    CheckResult.PASSED: ("pass", "passes"),
    CheckResult.FAILED: ("fail", "fails"),
    CheckResult.UNKNOWN: ("unclear", "unclear"),
    CheckResult.STALE: ("stale", "stale"),
}


class Outcome(NamedTuple):
    check: CheckResult | None = None
    kind: CheckKind | None = None
    command: Quote | None = None
    todos: int = 0
    left_open: tuple[str, ...] = ()
    check_by: CheckedBy | None = None

    @property
    def words(self) -> list[str]:
        """The check, the commit and the todos, each in a few words."""
        is_singular = self.kind is not CheckKind.TESTS
        is_hearsay = self.check is CheckResult.PASSED and self.check_by is CheckedBy.REPLY
        source = "agent says " if is_hearsay else ""  # It comes first, since rows are cut to fit.
        return [
            *([f"{source}{self.kind} {_VERDICTS[self.check][is_singular]}"] if self.check else []),
            *(["commit refused"] if "commit" in self.left_open else []),
            *([f"{count(self.todos, 'todo')} left"] if self.todos else []),
        ]

    @property
    def fields(self) -> Record:
        return {"check": self.check, "check_by": self.check_by, "left_open": list(self.left_open)}


def outcome_of(session: Session, *, has_mode: bool) -> Outcome:
    if (main := session.main) is None:
        return Outcome()
    asked_at = main.prompts[-1].at if main.prompts else UNDATED
    commits = filter(None, (thread.results.commit for thread in session.threads))
    commit = max(commits, key=lambda each: each.at, default=None)
    own_todos = main.todos.own if main.todos.own_at >= asked_at else 0
    todos = own_todos + _open_shared_todos(session, asked_at)
    left = {
        "mode": has_mode,
        "goal": main.goal,
        "background": session.process.status is ProcessStatus.IN_BACKGROUND
        if session.process
        else main.in_background("agent", "command"),
        "tasks": todos,
        "commit": commit and commit.at >= asked_at and commit.was_refused,
    }
    outcome = Outcome(todos=todos, left_open=tuple(name for name in left if left[name]))
    return _with_check(outcome, session, main, asked_at)


def _with_check(outcome: Outcome, session: Session, main: Thread, since: datetime) -> Outcome:
    """Add a failure that stands, or else the last tests, or else the last lint or build."""
    threads = session.threads
    ran = {check: t for t in threads for check in t.results.checks if check.call.at >= since}
    if not ran:
        return outcome
    edits = [Moment.of(t.edits.last_of_code) for t in threads]
    edits += [t.results.last_edit for t in threads]
    last_edit, last_fix = max(edits), max(t.results.last_fix for t in threads)
    results = {check: _result_now(check, last_edit, last_fix) for check in standing(ran, edits)}
    check = max(
        results,
        key=lambda c: (results[c] is CheckResult.FAILED, c.kind is CheckKind.TESTS, c.moment),
    )
    result, by = results[check], check.by
    if result is CheckResult.PASSED and main.admits_failure:
        result, by = CheckResult.UNKNOWN, None
    command = ran[check].quote(check.call)
    return outcome._replace(check=result, check_by=by, kind=check.kind, command=command)


def _result_now(check: LastCheck, last_edit: Moment, last_fix: Moment) -> CheckResult:
    """A check's result, given how the code has changed since. No edit mends failed tests."""
    has_failed = check.result is CheckResult.FAILED
    if check.result is CheckResult.UNKNOWN or (has_failed and check.kind is CheckKind.TESTS):
        return check.result
    was_fixed = has_failed and check.kind is CheckKind.LINT and last_fix > check.moment
    return CheckResult.STALE if was_fixed or last_edit > check.moment else check.result


def _open_shared_todos(session: Session, since: datetime) -> int:
    """The open todos in the shared list, if the run has touched that list."""
    changes = [each for thread in session.threads for each in thread.todos.shared.items()]
    if not any(todo.at >= since for _, todo in changes):
        return 0
    if session.open_tasks is not None:
        return session.open_tasks  # The list on disk knows best, since teammates tick it too.
    latest = dict(sorted(changes, key=lambda each: each[1].at))
    return sum(todo.is_open for todo in latest.values())
