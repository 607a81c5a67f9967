"""Whether a shell command runs a check or commits, and what came of that.

A check is a run of tests, a linter or a build. If neither the exit code nor the output proves how
a check ended, its result is unknown, and never passed.
"""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import dropwhile, filterfalse

from msgspec import Struct

from omcd.transcripts.entries import COLOUR, Result
from omcd.transcripts.shell import ShellCommand, rough_split, split


class CheckKind(StrEnum):
    TESTS = "tests"
    LINT = "lint"
    BUILD = "build"


class CheckResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    STALE = "stale"  # The check passed, and code was edited afterwards.


class Purpose(Struct, frozen=True, array_like=True, gc=False):
    """What a command is for, and how far its exit code can be trusted.

    This is stored in omcd's database, so it holds none of the command's text.
    """

    check: CheckKind | None = None
    checks: int = 0
    hidden_checks: int = 0  # Checks that may fail while the command succeeds: `pytest | tail`.
    fails_by_check: bool = False  # If the command fails, one of its checks is the likely cause.
    is_filtered: bool = False  # A pipe may have dropped the end of a check's output.
    commits: bool = False  # The command runs `git commit` or `git push`.
    fails_by_commit: bool = False  # If the command fails, git is the likely cause.


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_KIND_OF_WORD = {
    word: kind
    for kind, words in {
        CheckKind.TESTS: "test tests pytest unittest tox nox jest vitest mocha rspec phpunit ctest"
        " bats nextest gotestsum e2e verify",
        CheckKind.LINT: "lint check typecheck vet clippy ruff mypy pyright pylint flake8 eslint"
        " tsc golangci-lint staticcheck shellcheck rubocop",
        CheckKind.BUILD: "build compile",
    }.items()
    for word in words.split()
}
_MAKERS = _set("make ninja")
_WRAPPER = re.compile(
    r"(.*/)?(env|time|timeout|nice|sudo|exec|xvfb-run|npx|bunx|uvx?|poetry|pipenv|pdm|hatch|bundle"
    r"|run|python[\d.]*|(ba)?sh)"
)
# These programs run no check, even if an argument is named like one, as in `mkdir test`.
_NEVER_CHECKS = _set(
    "git gh echo printf test [ grep rg ag find fd ls tree cat head tail less wc sed awk jq sort cut"
    " tr diff cd pushd mkdir rmdir rm cp mv ln touch chmod tar zip du stat file which command type"
    " tee xargs curl wget pip pip3 brew apt apt-get kill pkill pgrep open export source . sleep"
    " claude codex tmux psql mysql sqlite3 createdb kubectl"
)
_NOT_RUNNING = _set(
    "install add remove uninstall get show list init help logs cleanup --help -h --version version"
    " --list -list --collect-only --co --dry-run --watch watch --watchAll"
)
_CANNOT_FAIL = _set("cd pushd echo printf export source . set true sleep tail tee cat")
_WORDS_SEARCHED = 5
_OPTION = re.compile(r"(?!--test$)-.*|\w+=.*|[\d.]+[smh]?", re.DOTALL)
_NAME = re.compile(r"[\w:-]+")
# Most commands contain none of these words, and so need not be parsed.
_CLUES = re.compile("|".join(sorted({*_KIND_OF_WORD, *_MAKERS, "commit", "push"})))

_TAIL = 2000  # The characters of output that are searched. Tools print their summary last.
_NEVER_STARTED = re.compile(
    r"^Exit code 12[67]\b|Missing script|No rule to make target|no task \S+ found|no tests ran"
    r"|No module named (pytest|mypy|ruff)|cd:.*[Nn]o such file|unknown (command|flag)"
    r"|flag provided but not defined|unrecognized arguments"
)
_CUT_SHORT = re.compile(r"^Exit code (124|13[07]|14[1-4])\b|^Command timed out", re.MULTILINE)
_FAILED = re.compile(
    r"\b([1-9]\d* ((tests? )?(failed|failing|failures?|fail)|errors? in)\b"
    r"|(Failures|Errors|Failed): +[1-9]|BUILD FAIL|test result: FAILED|ERROR task failed"
    r"|(Found |(?<=\())[1-9]\d* errors?\b(?! \(\d+ fixed, 0 )"
    r"|error TS\d|ELIFECYCLE|exited with code [1-9])"
    r"|^(\W*(FAIL(ED)?\b|fail [1-9]|[1-9]\d* issues?:|npm (ERR!|error)|error(\[E\d+\])?: "
    r"|panic: )|make.*\*\*\*|\S+\.go:\d+:\d+: )",
    re.MULTILINE,
)
# Summaries of a whole run. Had anything failed, the same row of output would say so too.
_ALL_PASSED = {
    CheckKind.TESTS: re.compile(r"\b([1-9]\d* passed\b(?!;)|0 fail(ures)?\b|fail 0|BUILD SUCCESS)"),
    CheckKind.LINT: re.compile(r"\b0 issues|All checks passed|Success: no issues"),
    CheckKind.BUILD: re.compile(r"BUILD SUCCESS|Compiled successfully|built in \d"),
}
# Summaries of one package. They prove a pass only if the end of the output was not filtered out.
_LAST_PASSED = re.compile(
    r"\b(^(ok\s|PASS\b|OK\b)|test result: ok|[1-9]\d* passing\b)", re.MULTILINE
)
_REFUSED = re.compile(
    r"failed to push|\[(remote )?rejected\]|(hook|pre-commit script) (failed|declined)"
    r"|^fatal: (unable to access|Could not read from remote|Authentication failed)",
    re.MULTILINE,
)
_NOTHING_TO_COMMIT = re.compile(r"nothing (added )?to commit|no changes added to commit")


@lru_cache(maxsize=256)
def purpose_of(command: str) -> Purpose | None:
    """What a command is for, or None if it neither runs a check nor commits."""
    if not _CLUES.search(command):
        return None
    commands = split(command)
    if commands is None:
        # The command may have run a check, but what its exit code proves is not known.
        kind = next(filter(None, map(_check_kind, rough_split(command))), None)
        return Purpose(kind) if kind else None
    checks = {each: kind for each in commands if (kind := _check_kind(each.words))}
    purpose = Purpose(
        check=min(checks.values(), key=list(CheckKind).index, default=None),
        checks=len(checks),
        hidden_checks=sum(not each.decides for each in checks),
        fails_by_check=_can_only_fail_by(commands, checks.__contains__),
        is_filtered=any(each.is_filtered for each in checks),
        commits=any(map(_commits, commands)),
        fails_by_commit=any(each.decides and _commits(each) for each in commands)
        and _can_only_fail_by(commands, lambda each: each.words[:1] == ("git",)),
    )
    return None if purpose == Purpose() else purpose


def _check_kind(words: Sequence[str]) -> CheckKind | None:
    plain = list(filterfalse(_OPTION.fullmatch, words))
    plain = list(dropwhile(_WRAPPER.fullmatch, plain)) or plain[-1:]
    if not plain or not _NOT_RUNNING.isdisjoint(words):
        return None
    program, arguments = plain[0].rpartition("/")[2], plain[1:_WORDS_SEARCHED]
    if program.endswith(".sh") or plain[0].endswith("/test"):
        arguments.insert(0, program.removesuffix(".sh"))
    elif program in _NEVER_CHECKS or (program, *arguments[:1]) == ("ruff", "format"):
        return CheckKind.LINT if program == "ruff" and "--check" in words else None
    if program in _MAKERS and arguments in ([], ["all"]):
        return CheckKind.BUILD
    return _named_kind(program, arguments)


def _named_kind(program: str, arguments: Sequence[str]) -> CheckKind | None:
    # Targets are split, so that `test:unit` counts. Programs are not: `my-test` may be anything.
    targets = filter(_NAME.fullmatch, arguments)
    names = (program, *(part for target in targets for part in re.split("[:_-]", target)))
    kinds = filter(None, map(_KIND_OF_WORD.get, names))
    return next(kinds, None) if _NOT_RUNNING.isdisjoint(names) else None


def _commits(command: ShellCommand) -> bool:
    words = command.words[:_WORDS_SEARCHED]
    is_trial = "stash" in words or "--dry-run" in command.words
    return words[:1] == ("git",) and ("commit" in words or "push" in words) and not is_trial


def _can_only_fail_by(
    commands: Sequence[ShellCommand], is_expected_cause: Callable[[ShellCommand], bool]
) -> bool:
    """Whether each simple command that could fail the whole is one that the caller expects."""
    suspects = [c for c in commands if c.decides and _CANNOT_FAIL.isdisjoint(c.words[:1])]
    return bool(suspects) and all(map(is_expected_cause, suspects))


def _end_of_output(result: Result) -> str:
    return COLOUR.sub("", (result.error or result.text)[-_TAIL:])


def result_by_exit_code(purpose: Purpose, *, has_failed: bool) -> CheckResult | None:
    """How a command's checks ended, if its exit code proves that."""
    if has_failed:
        return CheckResult.FAILED if purpose.fails_by_check else None
    return CheckResult.PASSED if purpose.checks and not purpose.hidden_checks else None


def result_of_check(purpose: Purpose, result: Result) -> CheckResult | None:
    """How a command's checks ended, or None if they never started."""
    error = (result.error or "")[:_TAIL]
    if _CUT_SHORT.search(error):
        return CheckResult.UNKNOWN
    if error and (not result.has_exit_code or _NEVER_STARTED.search(error)):
        return CheckResult.FAILED if _has_failed_tests(result) else None
    if proven := result_by_exit_code(purpose, has_failed=bool(error)):
        return proven
    # A command that could not be parsed counts no checks, and its output may be anything's.
    output = _end_of_output(result) if purpose.checks else ""
    if _FAILED.search(output):
        return CheckResult.FAILED
    # A summary in the output proves a pass only if just one check's result is in doubt.
    is_alone = (purpose.checks if error else purpose.hidden_checks) == 1
    has_passed = _ALL_PASSED[purpose.check or CheckKind.TESTS].search(output) or (
        not (purpose.is_filtered or error) and _LAST_PASSED.search(output)
    )
    return CheckResult.PASSED if is_alone and has_passed else CheckResult.UNKNOWN


def _has_failed_tests(result: Result) -> bool:
    """Whether tests ran and failed. Their own output may contain words like `unknown command`."""
    return bool(re.search(r"\b[1-9]\d* failed\b|--- FAIL", _end_of_output(result)))


def was_refused(purpose: Purpose, result: Result) -> bool | None:
    """Whether a command's commit or push was refused, or None if it may not have been tried."""
    output = _end_of_output(result)
    if _NOTHING_TO_COMMIT.search(output):
        return None
    if _REFUSED.search(output) or (result.error and purpose.fails_by_commit):
        return True
    return None if result.error else False
