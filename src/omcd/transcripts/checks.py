"""What a shell command is for: which checks it runs, and whether it edits, stashes or commits.

A check is a run of tests, a linter or a build. The programs' names are in checks.toml, and
`check_endings.py` reads how a check ended.
"""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from omcd.transcripts.edits import is_code
from omcd.transcripts.parts import Part, digest
from omcd.transcripts.shell import ALL_LINES, ShellCommand, rough_split, split


class CheckKind(StrEnum):
    TESTS = "tests"
    LINT = "lint"
    BUILD = "build"


class CheckResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    STALE = "stale"  # Code has changed since the check ran.


class CheckedBy(StrEnum):
    """What shows how a check ended."""

    EXIT = "exit"
    SUMMARY = "summary"
    REPLY = "reply"


class Role(StrEnum):
    """What a simple command does to a run's results."""

    CHECK = "check"
    EDIT = "edit"
    FIX = "fix"  # A linter or a formatter rewrites the code.
    STASH = "stash"
    UNSTASH = "unstash"


class Selection(Part, frozen=True):
    """Which tests or files a check covers, as digests."""

    runner: int = 0
    folder: int = 0
    filters: frozenset[int] = frozenset()  # Such as `-k cart`.
    paths: tuple[tuple[int, ...], ...] = ()  # For each path: its parent folders, and then itself.

    def covers(self, other: "Selection") -> bool:
        """Whether this runs everything that the other does."""
        own = {path[-1] for path in self.paths}
        has_paths = bool(other.paths) and not any(map(own.isdisjoint, other.paths))
        is_same_runner = (self.runner, self.folder) == (other.runner, other.folder)
        return is_same_runner and self.filters <= other.filters and (has_paths or not own)


class CommandStep(Part, frozen=True):
    """One thing that a command does. All fields but `role` are for checks."""

    role: Role
    kind: CheckKind | None = None  # None if only its output can show that it is a check.
    selection: Selection = Selection()
    is_hook: bool = False  # It is a commit or a push, which may fail though its hooks pass.
    decides: bool = False  # This and the next two are those of its `ShellCommand`.
    is_filtered: bool = False
    line_limit: int = ALL_LINES


class Purpose(Part, frozen=True):
    """What a command is for. This is stored in omcd's database, so it holds none of its text."""

    actions: tuple[CommandStep, ...] = ()
    is_parsed: bool = True
    fails_by_check: bool = False  # If the command fails, one of its checks is the likely cause.
    commits: bool = False  # The command runs `git commit` or `git push`.
    pushes: bool = False
    fails_by_commit: bool = False  # If the command fails, git is the likely cause.
    reads_task: str | None = None  # The background task whose output the call reads.
    reads_part: bool = False  # It may leave out the end of that output.


class _Arguments(NamedTuple):
    names: list[str]  # Subcommands, targets and paths.
    filters: list[str]


_MOST_WORDS = 60  # Of a simple command. Later ones are not read.
_MOST_ACTIONS = 40
_CANNOT_FAIL = re.compile(r"cd|pushd|echo|printf|export|source|\.|set|true|sleep|tail|head|tee|cat")
_NO_NAME = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?", re.DOTALL)  # An option, a variable or a number.
_REDIRECTION = re.compile(r"[\d&]?[<>]+(.*)", re.DOTALL)
_SCRIPT = re.compile(r"(?!/(usr|bin|opt)/)[\w.~$/-]*(/[\w.-]+|\.(sh|py|rb|[cm]?[jt]s))")
_SERVES_TESTS = re.compile(r"\b(watch|ui|list|setup|clean(up)?|up|down|start|stop|reset|seed)\b")
_FIXES = re.compile(r"--(fix|write|apply)\b.*")
_FIXING_TARGET = re.compile(r"\b(fix|fmt|format)\b(?!.check)")
_IN_PLACE = re.compile(r"-[a-zA-Z]{0,3}i.*|--in-place.*")
_COMMAND_WORD = re.compile(r"[\w.-]+")
_RUNS_SCRIPT = re.compile(r"(?:^|[;&(\n=] *)[\w.~$-]*/")


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def _programs() -> frozenset[str]:
    """The names of all runners and task runners."""
    runners = [phrase.split()[0] for each in _lists()["runners"].values() for phrase in each]
    return frozenset(runners + _lists()["script_runners"] + _lists()["target_runners"])


@cache
def _clues() -> frozenset[str]:
    """Most commands have none of these words and run no script, and so need not be parsed."""
    formatters = [phrase.split()[0] for phrase in _lists()["formatters"]]
    others = ["python3", "commit", "push", "stash", "sed", "perl", "--fix", "--write"]
    return _programs().union(_lists()["wrappers"], formatters, others)


@lru_cache(maxsize=256)
def purpose_of(command: str, folder: str = "") -> Purpose | None:
    """What a command that starts in a folder is for, or None if it has no bearing on results."""
    if _clues().isdisjoint(_COMMAND_WORD.findall(command)) and not _RUNS_SCRIPT.search(command):
        return None
    commands = split(command)
    if commands is None:
        named = (each for words in rough_split(command) for each in _actions(words, folder))
        check = next((each for each in named if each.kind), None)
        return Purpose((check,), is_parsed=False) if check else None
    actions: list[CommandStep] = []
    suspects: list[tuple[ShellCommand, bool]] = []  # What may fail it, and if that is a check.
    for each in commands:
        if each.words[:1] in (("cd",), ("pushd",)):
            folder = posixpath.normpath(posixpath.join(folder, *each.words[1:2]))
        found = [_as_joined(action, each) for action in _actions(each.words, folder)]
        actions += found
        if each.decides and not _CANNOT_FAIL.fullmatch("".join(each.words[:1])):
            suspects.append((each, any(a.role is Role.CHECK and not a.is_hook for a in found)))
    purpose = Purpose(
        tuple(actions[-_MOST_ACTIONS:]),
        fails_by_check=all(is_check for _, is_check in suspects),
    )
    purpose = _with_commits(purpose, commands, [each.words for each, _ in suspects])
    return purpose if actions or purpose.commits else None


def _as_joined(action: CommandStep, command: ShellCommand) -> CommandStep:
    _, decides, is_filtered, line_limit = command
    return replace(action, decides=decides, is_filtered=is_filtered, line_limit=line_limit)


def _with_commits(
    purpose: Purpose, commands: Sequence[ShellCommand], suspects: Sequence[Sequence[str]]
) -> Purpose:
    subcommands = {_git_subcommand(each.words) for each in commands}
    deciding = set(map(_git_subcommand, suspects))
    return replace(
        purpose,
        commits=bool(subcommands & {"commit", "push"}),
        pushes="push" in subcommands,
        fails_by_commit=bool(deciding & {"commit", "push"}) and None not in deciding,
    )


def _git_subcommand(words: Sequence[str]) -> str | None:
    words = _unwrapped(words) if "git" in words else ()
    if not words or words[0] != "git" or "--dry-run" in words:
        return None
    return next(iter(_arguments(words[1:]).names), None)


def _actions(words: Sequence[str], folder: str) -> Iterator[CommandStep]:
    """What one simple command does."""
    if not (words := _unwrapped(words[:_MOST_WORDS])):
        return
    program, arguments = _name_of(words[0]), _arguments(words[1:])
    if program == "git":
        yield from _git_actions(words, folder)
    elif program in ("sed", "perl"):
        if any(map(_IN_PLACE.fullmatch, words)) and is_code(f"/{words[-1]}"):
            yield CommandStep(Role.EDIT)
    elif not _is_idle(words):
        check = _check(words, arguments, folder)
        if _fixes(words, arguments, is_check=bool(check)):
            yield CommandStep(Role.FIX)
        if check:
            yield check


def _fixes(words: Sequence[str], arguments: _Arguments, *, is_check: bool) -> bool:
    if _is_task_runner(words[0]) and _FIXING_TARGET.search("".join(arguments.names[:1])):
        return True
    is_formatter = not is_check and _matching(_lists()["formatters"], words)
    return bool(is_formatter) or any(map(_FIXES.fullmatch, words))


def _git_actions(words: Sequence[str], folder: str) -> Iterator[CommandStep]:
    match _arguments(words[1:]).names:
        case ["stash", "pop" | "apply", *_]:
            yield CommandStep(Role.UNSTASH)
        case ["stash", "list" | "show" | "drop" | "clear", *_]:
            pass
        case ["stash", *_]:
            yield CommandStep(Role.STASH)
        case ["commit" | "push" as hook, *_] if {"--no-verify", "--dry-run"}.isdisjoint(words):
            yield CommandStep(
                Role.CHECK, None, Selection(digest(hook), digest(folder)), is_hook=True
            )


def _check(words: Sequence[str], arguments: _Arguments, folder: str) -> CommandStep | None:
    """The check that a runner, a task runner's target or a script is, or may turn out to be."""
    names = arguments.names
    for kind, phrases in _lists()["runners"].items():
        if runner := _matching(phrases, words):
            paths = [name for name in names if name not in runner.split()]
            return _selected(CheckKind(kind), runner, folder, paths, arguments.filters)
    program = _name_of(words[0])
    if program in _lists()["target_runners"]:
        kinds = {_kind_of_target(name): name for name in reversed(names)}
        if program in ("make", "ninja") and names in ([], ["all"]):
            kinds = {CheckKind.BUILD: program}
        first = next((each for each in CheckKind if each in kinds), None)
        return _selected(first, kinds.get(first, program), folder, [], arguments.filters)
    if program in _lists()["script_runners"] and names:
        target = re.sub(r"[:-]fix$", "", names[0])
        return _selected(_kind_of_target(target), target, folder, names[1:], arguments.filters)
    if _SCRIPT.fullmatch(words[0]):
        return _selected(None, program, folder, names, arguments.filters)
    return None


def _selected(
    kind: CheckKind | None, runner: str, folder: str, paths: Sequence[str], filters: Sequence[str]
) -> CommandStep:
    """A check of some paths. `tests/a.py::one` lies within `tests/a.py`, and that in `tests`."""
    parts = ([part for part in re.split("/|::", path) if part.strip(".")] for path in paths)
    nested = tuple(tuple(map(digest, accumulate(each))) for each in parts if each)
    selection = Selection(digest(runner), digest(folder), frozenset(map(digest, filters)), nested)
    return CommandStep(Role.CHECK, kind, selection)


def _kind_of_target(target: str) -> CheckKind | None:
    name = target.rpartition(":")[2] if target.startswith(":") else target  # Gradle's `:app:test`.
    if _SERVES_TESTS.search(name):
        return None
    for kind, words in _lists()["targets"].items():
        if re.match(f"({'|'.join(words)})(?![a-z])", name):
            return CheckKind(kind)
    return None


def _is_idle(words: Sequence[str]) -> bool:
    has_idle_option = not set(words).isdisjoint(_lists()["idle_options"])
    return has_idle_option or bool(_matching(_lists()["idle_commands"], words))


def _matching(phrases: Sequence[str], words: Sequence[str]) -> str | None:
    """The first phrase, such as `ruff format --check`, that a simple command is a case of."""
    program = _name_of(words[0])
    for phrase in phrases:
        if phrase.partition(" ")[0] == program:
            first = next((word for word in words[1:] if not word.startswith(("-", "+"))), None)
            if all(w in words if w.startswith("-") else w == first for w in phrase.split()[1:]):
                return phrase
    return None


def _name_of(program: str) -> str:
    name = program.rpartition("/")[2]
    return "python" if name.startswith("python") else name


def _is_task_runner(program: str) -> bool:
    return _name_of(program) in (*_lists()["script_runners"], *_lists()["target_runners"])


def _unwrapped(words: Sequence[str]) -> Sequence[str]:
    """A simple command from its real program on: `pytest -q` for `CI=1 uv run pytest -q`."""
    while words:
        name = _name_of(words[0])
        is_wrapper = name in _lists()["wrappers"] and not _matching(("node --test",), words)
        if words[0] in _lists()["wrapper_options"]:
            words = words[2:]
        elif is_wrapper or _NO_NAME.fullmatch(words[0]):
            words = words[1:]
        elif inner := _inner_program(name, words):
            words = words[words.index(inner, 1) :]
        else:
            break
    return words


def _inner_program(name: str, words: Sequence[str]) -> str | None:
    """The program that another starts, as in `pnpm exec vitest` or `docker exec app pytest`."""
    if name in ("docker", "docker-compose", "podman") and {"run", "exec"} & set(words[1:5]):
        return next((word for word in words[2:] if word in _programs()), None)
    names = _arguments(words[1:]).names if name in _lists()["script_runners"] else []
    return next((each for each in names[:1] if _name_of(each) in _programs()), None)


def _arguments(words: Sequence[str]) -> _Arguments:
    """Sort a program's arguments, and drop the options and redirections that select nothing."""
    found = _Arguments([], [])
    ahead = iter(words)
    for word in ahead:
        option, has_value, value = word.partition("=")
        if option in _lists()["selecting_options"]:
            found.filters.append(f"{option} {value if has_value else next(ahead, '')}")
        elif word in _lists()["selecting_flags"]:
            found.filters.append(word)
        elif redirection := _REDIRECTION.fullmatch(word):
            if not redirection[1]:
                next(ahead, None)
        elif word in _lists()["other_options"]:
            next(ahead, None)
        elif word and word not in _lists()["fillers"] and not _NO_NAME.fullmatch(word):
            found.names.append(word)
    return found
