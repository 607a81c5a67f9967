"""Adds to a thread what only its last steps decide: its checks, its commit and its last words.

Reading a shell line or a reply costs far more than folding it, and all but the last few are
overtaken. So they are kept during a read, and judged from the newest back once it ends.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from omcd.transcripts.checks import (
    CheckKind,
    CheckResult,
    Purpose,
    purpose_of,
    result_by_exit_code,
    result_of_check,
    was_refused,
)
from omcd.transcripts.entries import Call, Entry, Reply, Result, ToolKind
from omcd.transcripts.parts import OpenCall
from omcd.transcripts.replies import admits_failure, closing_of
from omcd.transcripts.results import LastCheck, LastCommit
from omcd.transcripts.thread import Thread

_KEPT = 200  # Of results, which bounds the memory of a long read.


class LastSteps:
    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._runs: list[tuple[OpenCall, Call | Purpose, Result]] = []
        self._reply: Reply | None = None

    def note(self, thread: Thread, entry: Entry) -> Thread:
        """Take an entry just before it is folded."""
        if isinstance(entry, Reply):
            if entry.text and not entry.text.isspace():
                self._reply = entry
        elif isinstance(entry, Call):
            self._reply = None
            if entry.kind is ToolKind.SHELL:
                self._calls[entry.id] = entry
        elif isinstance(entry, Result):
            line = self._calls.pop(entry.call_id, None) or thread.results.purposes.get(
                entry.call_id
            )
            for call in thread.calls:
                if line and call.id == entry.call_id and not entry.declined:
                    self._runs.append((call, line, entry))
            if len(self._runs) >= _KEPT:
                return self._with_runs(thread)
        return thread

    def settled(self, thread: Thread) -> Thread:
        thread = self._with_runs(thread)
        if self._reply:
            text = self._reply.text
            thread = replace(thread, closing=closing_of(text), admits_failure=admits_failure(text))
        # The results of these come in a later read, which does not have their lines.
        lines = {
            c.id: self._calls.get(c.id) or thread.results.purposes.get(c.id) for c in thread.calls
        }
        purposes = {key: found for key, line in lines.items() if line and (found := _purpose(line))}
        checks = tuple(_with_end(thread, check) for check in thread.results.checks)
        return replace(thread, results=replace(thread.results, purposes=purposes, checks=checks))

    def _with_runs(self, thread: Thread) -> Thread:
        asked = thread.prompts[-1].offset if thread.prompts else -1
        self._runs = [run for run in reversed(self._runs) if run[0].offset > asked]
        checks = _last_two(
            each for part in (self._checks(), thread.results.checks) for each in part
        )
        commit = next(self._commits(), thread.results.commit)
        self._runs = []
        return replace(thread, results=replace(thread.results, checks=checks, commit=commit))

    def _checks(self) -> Iterator[LastCheck]:
        for call, line, result in self._runs:
            if (purpose := _purpose(line)) and purpose.check:
                found = CheckResult.UNKNOWN if result.task_id else result_of_check(purpose, result)
                if found:
                    yield LastCheck(call, purpose.check, found, purpose, result.task_id)

    def _commits(self) -> Iterator[LastCommit]:
        for call, line, result in self._runs:
            purpose = _purpose(line) if call.names_git and not result.task_id else None
            refused = was_refused(purpose, result) if purpose and purpose.commits else None
            if refused is not None:
                yield LastCommit(call.at, refused)


def _purpose(line: Call | Purpose) -> Purpose | None:
    return line if isinstance(line, Purpose) else purpose_of(line.target)


def _last_two(newest_first: Iterator[LastCheck]) -> tuple[LastCheck, ...]:
    """The last check and, if that ran no tests, the last that did."""
    if (last := next(newest_first, None)) is None:
        return ()
    tests = (each for each in newest_first if each.kind is CheckKind.TESTS)
    earlier = None if last.kind is CheckKind.TESTS else next(tests, None)
    return (last, earlier) if earlier else (last,)


def _with_end(thread: Thread, check: LastCheck) -> LastCheck:
    """Add how a check in the background has ended, if it has."""
    task = thread.tasks.get(check.task_id or "")
    if task is None or task.status not in ("completed", "failed"):
        return check
    result = result_by_exit_code(check.purpose, has_failed=task.status == "failed")
    return replace(check, result=result or CheckResult.UNKNOWN)
