"""How a command's checks and its commit ended, by its exit code and its output.

A result that neither proves is unknown, and never passed. The patterns of runners' summaries are
in check_endings.toml.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from omcd.transcripts.checks import CheckedBy, CheckKind, CheckResult, CommandStep, Purpose, Role
from omcd.transcripts.entries import COLOUR, Result

_LAST_CHARACTERS = 8000  # Of the output, which are searched. Runners print their summary last.
_ROW_LENGTH = 300
_NEAR_ROWS = 3
_BLAME_ORDER = (CheckResult.FAILED, CheckResult.UNKNOWN, CheckResult.PASSED)
_REFUSED = re.compile(
    r"failed to push|\[(remote )?rejected\]|(hook|pre-\w+ script) (failed|declined)"
    r"|\.{3}Failed$|^fatal: (unable to access|Could not read from remote|Authentication failed)",
    re.MULTILINE,
)
_COMMITTED = re.compile(r"^\[.+ [0-9a-f]{7,}\] ", re.MULTILINE)
_PUSHED = re.compile(r"([0-9a-f]\.\.+[0-9a-f]+|\[new branch\]) +\S+ -> (?!origin/)")
_NOTHING_TO_COMMIT = re.compile(r"nothing (added )?to commit|no changes added to commit")


class CommandOutput(NamedTuple):
    text: str = ""
    has_failed: bool | None = None  # By its exit code, if it has one yet.
    lines: int = 0

    @classmethod
    def of(cls, result: Result) -> "CommandOutput":
        text = whole = result.error or result.text
        if len(whole) > _LAST_CHARACTERS:
            # The first row is kept, since it has the exit code.
            heading = whole[:_ROW_LENGTH].partition("\n")[0]
            text = f"{heading}\n{whole[-_LAST_CHARACTERS:]}"
        return cls(COLOUR.sub("", text), bool(result.error), len(whole.splitlines()))


class CheckEnding(NamedTuple):
    result: CheckResult
    by: CheckedBy | None = None
    kind: CheckKind | None = None  # None if nothing shows that a script or a hook ran a check.
    is_vague: bool = False  # It failed before any test ran, or the failure may be another check's.
    is_quiet: bool = False  # Nothing in view is red, so the agent's word may count for a pass.


class _Summary(NamedTuple):
    kind: CheckKind | None  # None for a task runner's report of an exit code.
    text: str
    start: int  # The number of its first row.
    end: int
    names_package: bool

    @property
    def is_partial(self) -> bool:
        """Whether it speaks for one package of several."""
        return self.names_package or _has("partial", self.text)

    @property
    def has_failed(self) -> bool:
        return _has("failed", self.text)

    @property
    def result(self) -> CheckResult | None:
        """Its result, or None for a run of zero tests."""
        if self.has_failed:
            return CheckResult.FAILED
        if self.kind is not CheckKind.TESTS or _has("passed", self.text):
            return CheckResult.PASSED
        return None if _has("empty", self.text) else CheckResult.UNKNOWN


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    lists = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    joined = {name: "|".join(patterns) for name, patterns in lists.items()}
    rows = "|".join(f"(?P<{name}>{joined.pop(name)})" for name in (*CheckKind, "task", "within"))
    joined["row"] = f"(?:{joined.pop('prefix')}|{joined['package']}){{0,2}}?(?:{rows})"
    return {name: re.compile(pattern, re.MULTILINE) for name, pattern in joined.items()}


def _has(name: str, text: str) -> bool:
    return bool(_patterns()[name].search(text))


def _summaries(rows: Sequence[str]) -> list[_Summary]:
    found: list[_Summary] = []
    for number, row in enumerate(rows):
        if not (match := _patterns()["row"].match(row)):
            continue
        name = str(match.lastgroup)
        text = row[match.start(name) :]
        kind = None if name in ("task", "within") else CheckKind(name)
        last = found[-1] if found and found[-1].end == number else None
        if last and (name == "within" or kind is last.kind):
            found[-1] = last._replace(text=f"{last.text}\n{text}", end=number + 1)
        elif name != "within":
            names_package = _has("package", row[: match.start(name)])
            found.append(_Summary(kind, text, number, number + 1, names_package))
    return found


def _shared_out(
    checks: dict[int, CommandStep], summaries: list[_Summary]
) -> dict[int, list[_Summary]]:
    """Give each summary to the check that printed it. Checks are keyed by their place."""
    own: dict[int, list[_Summary]] = {place: [] for place in checks}
    named = [place for place, check in checks.items() if check.kind]
    others = [place for place in checks if place not in named]
    for is_tests in (True, False):
        printed = [s for s in summaries if s.kind and (s.kind is CheckKind.TESTS) == is_tests]
        owners = [place for place in named if (checks[place].kind is CheckKind.TESTS) == is_tests]
        if len(owners) == len(printed):
            for place, summary in zip(owners, printed, strict=True):
                own[place].append(summary)
        elif len(owners) > 1:
            own[owners[0]] += [each for each in printed if each.has_failed]
        else:
            own[(owners or others[-1:] or named)[0]] += printed
    _share_out_reports(own, named, summaries)
    return {place: sorted(each, key=lambda s: s.start) for place, each in own.items()}


def _share_out_reports(
    own: dict[int, list[_Summary]], named: list[int], summaries: list[_Summary]
) -> None:
    """A task runner's report of failure goes to a check that is red, or else to a silent one."""
    reports = [each for each in summaries if not each.kind]
    failures = [each for each in reports if each.has_failed]
    speaking = [place for place in own if own[place]]
    if failures:
        red = [place for place in speaking if own[place][-1].has_failed]
        silent = [place for place in named if not own[place]]
        for place in (red or silent or speaking[-1:])[:1]:
            own[place] += failures
    elif len(named) in (1, len(reports)):
        for place, report in zip(cycle(named), reports):
            own[place].append(report)


def _by_summary(
    check: CommandStep, own: list[_Summary], rows: Sequence[str], lines: int
) -> CheckResult | None:
    """What a check's summaries prove, or None if it ran no test."""
    is_all_in_view = lines < check.line_limit
    tests = [each for each in own if each.kind is CheckKind.TESTS]
    # After a run of zero tests a task runner reports a failure too, but a compiler does not.
    has_broken = any(each.has_failed for each in own if each.kind or each is own[0])
    if tests and not (has_broken or any(each.result for each in tests)):
        may_have_run_others = tests[-1].is_partial and not is_all_in_view
        return CheckResult.UNKNOWN if may_have_run_others else None
    own = [each for each in own if each.result]
    return _by_last(check, own, rows, is_all_in_view) if own else CheckResult.UNKNOWN


def _by_last(
    check: CommandStep, own: list[_Summary], rows: Sequence[str], is_all_in_view: bool
) -> CheckResult | None:
    last = own[-1]
    # One package's pass does not undo the failure of another. After a task runner has reported
    # that a package failed, any runner's summary is that of a further package.
    red = [each for each in own if each.is_partial and each.has_failed]
    if any(last.is_partial or (last.kind and not each.kind) for each in red):
        return CheckResult.FAILED
    if last.result is not CheckResult.PASSED:
        return last.result
    is_piecemeal = check.is_piecemeal or _has("piecemeal", "\n".join(rows[last.end - 1 :]))
    is_whole = not is_piecemeal and (not check.is_filtered or _has("whole", last.text))
    if not is_all_in_view and not is_whole:
        return CheckResult.FAILED if any(each.has_failed for each in own) else CheckResult.UNKNOWN
    return CheckResult.UNKNOWN if _is_in_doubt(last, rows, is_all_in_view) else CheckResult.PASSED


def _is_in_doubt(green: _Summary, rows: Sequence[str], is_all_in_view: bool) -> bool:
    """Whether `tail` may have cut a green summary's failures off, or a crash follows it."""
    is_at_cut = not is_all_in_view and green.start < _NEAR_ROWS
    if is_at_cut and _has("beheaded", "\n".join(rows[:_NEAR_ROWS])):
        return True
    return _has("crash", "\n".join(rows[green.end :]))


def _kind_of(check: CommandStep, own: list[_Summary]) -> CheckKind | None:
    """A check's kind. A target such as `check` or `gate` counts as tests if it has run some."""
    printed = [each for each in own if each.kind]
    failed = [each.kind for each in printed[-1:] if each.has_failed]
    kinds = failed or [each.kind for each in printed]
    return CheckKind.TESTS if CheckKind.TESTS in kinds else check.kind or next(iter(kinds), None)


def endings_of(purpose: Purpose, output: CommandOutput) -> dict[int, CheckEnding]:
    """How each check ended, by its place among the actions. One that did not run is left out."""
    checks = {n: each for n, each in enumerate(purpose.actions) if each.role is Role.CHECK}
    if not checks or not purpose.is_parsed or _has("cut_short", output.text):
        return {n: CheckEnding(CheckResult.UNKNOWN, kind=each.kind) for n, each in checks.items()}
    rows = [row[:_ROW_LENGTH].rstrip() for row in output.text.splitlines()]
    summaries = _summaries(rows)
    is_unsummed = not any(each.kind for each in summaries)
    has_succeeded = output.has_failed is False and any(each.decides for each in checks.values())
    if is_unsummed and not has_succeeded and _has("never_started", output.text):
        return {}
    endings = {}
    for place, own in _shared_out(checks, summaries).items():
        if ending := _ending(checks[place], own, rows, output):
            endings[place] = ending
    return _with_failure(purpose, endings) if output.has_failed else endings


def _ending(
    check: CommandStep, own: list[_Summary], rows: Sequence[str], output: CommandOutput
) -> CheckEnding | None:
    """How one check ended, leaving aside an exit code that says that the command has failed."""
    if check.kind is CheckKind.BUILD:
        own = [each for each in own if each.result]  # A build counts even if it found no test.
    result, kind = _by_summary(check, own, rows, output.lines), _kind_of(check, own)
    if result is None:
        return None
    # A script or a hook may swallow the exit code of the tests that it runs.
    is_swallowed = result is CheckResult.FAILED and not check.kind
    if check.decides and output.has_failed is False and not is_swallowed:
        return CheckEnding(CheckResult.PASSED, CheckedBy.EXIT, kind)
    if result is not CheckResult.UNKNOWN:
        has_run = any(each.kind is kind and not _has("setup", each.text) for each in own)
        return CheckEnding(result, CheckedBy.SUMMARY, kind, is_vague=not has_run)
    # The summary of a whole run marks the end of the output, even behind a filter.
    has_end = any(not each.is_partial for each in own)
    is_in_view = has_end or output.lines < check.line_limit or not check.is_filtered
    is_quiet = is_in_view and output.has_failed is False and not _has("red", output.text)
    return CheckEnding(result, None, kind, is_quiet=is_quiet)


def _with_failure(purpose: Purpose, endings: dict[int, CheckEnding]) -> dict[int, CheckEnding]:
    """Blame a failed command on one of its checks. Those after it in `a && b` never ran."""
    actions = purpose.actions
    deciding = [n for n, each in enumerate(actions) if each.decides and each.role is Role.CHECK]
    suspects = [n for n in deciding if n in endings and endings[n].kind]
    is_certain = purpose.fails_by_check and suspects == deciding
    if not suspects:
        return endings
    culprit = min(suspects, key=lambda n: _BLAME_ORDER.index(endings[n].result))
    ending = endings[culprit]
    if not is_certain and ending.result is not CheckResult.FAILED:
        return endings
    if is_certain and not actions[culprit].is_hook:
        is_vague = ending.is_vague if ending.by else True
        ending = CheckEnding(CheckResult.FAILED, CheckedBy.EXIT, ending.kind, is_vague)
    known = {n: each for n, each in endings.items() if each.by or n not in deciding}
    return known | {culprit: ending}


def was_refused(purpose: Purpose, output: CommandOutput) -> bool | None:
    """Whether a command's commit or push was refused, or None if it may not have been tried."""
    text = output.text
    if refusals := list(_REFUSED.finditer(text)):
        went_through = _PUSHED if purpose.pushes else _COMMITTED
        return not went_through.search(text, refusals[-1].end())
    if output.has_failed is None:
        return None
    if _PUSHED.search(text) or (_COMMITTED.search(text) and not purpose.pushes):
        return False
    if not output.has_failed:
        return None if "no changes added to commit" in text else False
    return True if purpose.fails_by_commit and not _NOTHING_TO_COMMIT.search(text) else None
