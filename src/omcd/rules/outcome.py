"""What a run has left: its last check, and whatever is still open. It never says "done"."""

from datetime import datetime
from typing import NamedTuple

from omcd.base.wording import count
from omcd.model.facts import ProcessStatus, Quote, Record
from omcd.transcripts.checks import CheckKind, CheckResult
from omcd.transcripts.parts import UNDATED
from omcd.transcripts.results import LastCheck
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

    @property
    def words(self) -> list[str]:
        """Its check, its todos and its commit, each in a few words."""
        is_singular = self.kind is not CheckKind.TESTS
        return [
            *([f"{self.kind} {_VERDICTS[self.check][is_singular]}"] if self.check else []),
            *(["commit refused"] if "commit" in self.left_open else []),
            *([f"{count(self.todos, 'todo')} left"] if self.todos else []),
        ]

    @property
    def fields(self) -> Record:
        return {"check": self.check, "left_open": list(self.left_open)}


def outcome_of(session: Session, *, has_mode: bool) -> Outcome:
    if (main := session.main) is None:
        return Outcome()
    asked_at = main.prompts[-1].at if main.prompts else UNDATED
    commits = (
        t.results.commit
        for t in session.threads
        if t.results.commit and t.results.commit.at >= asked_at
    )
    commit = max(commits, key=lambda each: each.at, default=None)
    todos = main.todos.own + _open_shared_todos(session)
    left = {
        "mode": has_mode,
        "goal": main.goal,
        "background": session.process.status is ProcessStatus.IN_BACKGROUND
        if session.process
        else main.in_background("agent", "command"),
        "tasks": todos,
        "commit": commit and commit.was_refused,
    }
    outcome = Outcome(todos=todos, left_open=tuple(name for name in left if left[name]))
    if (found := _last_check(session, asked_at)) is None:
        return outcome
    thread, check = found
    result = check.result
    if result is CheckResult.PASSED and _was_edited_since(session, thread, check):
        result = CheckResult.STALE
    elif result is CheckResult.PASSED and main.admits_failure:
        result = CheckResult.UNKNOWN
    return outcome._replace(check=result, kind=check.kind, command=thread.quote(check.call))


def _last_check(session: Session, since: datetime) -> tuple[Thread, LastCheck] | None:
    """The last check, but a lint or a build makes failed tests good only after an edit."""
    found = [
        (t, check) for t in session.threads for check in t.results.checks if check.call.at >= since
    ]
    found.sort(key=lambda pair: pair[1].call.at, reverse=True)
    tests = next((pair for pair in found if pair[1].kind is CheckKind.TESTS), None)
    if tests and tests[1].result is CheckResult.FAILED and not _was_edited_since(session, *tests):
        return tests
    return next(iter(found), None)


def _was_edited_since(session: Session, checker: Thread, check: LastCheck) -> bool:
    return any(
        edit.offset > check.call.offset if thread is checker else edit.at > check.call.at
        for thread in session.threads
        if (edit := thread.edits.last_of_code)
    )


def _open_shared_todos(session: Session) -> int:
    """The list on disk knows best, since teammates tick it too."""
    if session.open_tasks is not None:
        return session.open_tasks
    changes = (each for thread in session.threads for each in thread.todos.shared.items())
    latest = dict(sorted(changes, key=lambda each: each[1].at))
    return sum(todo.is_open for todo in latest.values())
