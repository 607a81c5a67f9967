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
from itertools import accumulate, product
from pathlib import Path
from typing import Any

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
    is_piecemeal: bool = False  # The end of its output speaks only for the last package.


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


_Check = tuple[CheckKind | None, str, list[str]]  # Its kind, its runner and its paths.

_MOST_WORDS = 60  # Of a simple command. Later ones are not read.
_MOST_ACTIONS = 40
_CANNOT_FAIL = re.compile(r"cd|pushd|echo|printf|export|source|\.|set|true|sleep|tail|head|tee|cat")
_NO_NAME = re.compile(r"-.*|\w+=.*|[\d.]+[smh%]?", re.DOTALL)  # An option, a variable or a number.
_OPTION = re.compile(r"--?[a-zA-Z][a-zA-Z-]*")
_REDIRECTION = re.compile(r"[\d&]?[<>]+(.*)", re.DOTALL)
_SCRIPT = re.compile(r"(?!/(usr|bin|opt)/)[\w.~$/\\-]*([/\\][\w.-]+|\.(sh|py|rb|ps1|[cm]?[jt]s))")
_NO_CHECK_TARGET = re.compile(
    r"\b(watch|ui|list|setup|prepare|clean(up)?|up|down|start|stop|reset|seed)\b|\.[cm]?[jt]s$"
)
_AROUND_NAME = re.compile(r"^.*[/\\]|\.(exe|cmd|bat)$|@[\w.^~]+$|(?<=python)[\d.]*\d", re.DOTALL)
_WINDOWS_SUFFIX = re.compile(r"\.(?:exe|cmd|bat)\b")
_SELECTING_VARIABLE = re.compile(r"\w+=\D.*")  # As in `make test PKG=cart`, but not `V=1`.
_PLACING = ("--", "-F", "-C", "workspace")  # A wrapper's other options are not a runner's filters.
_FIXES = re.compile(r"--(fix|write|apply)\b.*")
_FIXING_TARGET = re.compile(r"\b(fix|fmt|format)\b(?!.check)")
_IN_PLACE = re.compile(r"-[a-zA-Z]{0,3}i.*|--in-place.*")
_COMMAND_WORD = re.compile(r"[\w.-]+")
_RUNS_SCRIPT = re.compile(r"(?:^|[;&(\n=] *)[\w.~$-]*[/\\]")


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def _programs() -> frozenset[str]:
    """The names of all runners and task runners."""
    runners = [phrase.split()[0] for each in _lists()["runners"].values() for phrase in each]
    return frozenset(runners + _lists()["script_runners"] + _lists()["target_runners"])


@cache
def _known() -> frozenset[str]:
    """The names of all programs in checks.toml."""
    lists = (_lists()[each] for each in ("wrappers", "launchers", "formatters", "other_programs"))
    return _programs().union(phrase.split()[0] for each in lists for phrase in each)


@cache
def _clues() -> frozenset[str]:
    """Most commands have none of these words and run no script, and so need not be parsed."""
    others = ["python3", "commit", "push", "stash", "sed", "perl", "--fix", "--write"]
    return _known().difference(_lists()["other_programs"]).union(_lists()["programs"], others)


@lru_cache(maxsize=256)
def purpose_of(command: str, folder: str = "") -> Purpose | None:
    """What a command that starts in a folder is for, or None if it has no bearing on results."""
    words = _COMMAND_WORD.findall(_WINDOWS_SUFFIX.sub("", command))
    if _clues().isdisjoint(words) and not _RUNS_SCRIPT.search(command):
        return None
    commands = split(command)
    if commands is None:
        named = (each for words in rough_split(command) for each in _actions(words, folder))
        check = next((each for each in named if each.kind), None)
        return Purpose((check,), is_parsed=False) if check else None
    purpose = _purpose(commands, folder)
    return purpose if purpose.actions or purpose.commits else None


def _purpose(commands: Sequence[ShellCommand], folder: str) -> Purpose:
    actions: list[CommandStep] = []
    subcommands: set[str | None] = set()  # Of git. None stands for any other program.
    suspects: set[str | None] = set()  # The subcommands whose failure would fail the command.
    fails_by_check = True
    for words, decides, is_filtered, line_limit in commands:
        if words[:1] in (("cd",), ("pushd",)):
            folder = posixpath.normpath(posixpath.join(folder, *words[1:2]))
        found = [
            replace(action, decides=decides, is_filtered=is_filtered, line_limit=line_limit)
            for action in _actions(words, folder)
        ]
        actions += found
        subcommands.add(subcommand := _git_subcommand(words))
        if decides and not _CANNOT_FAIL.fullmatch("".join(words[:1])):
            suspects.add(subcommand)
            fails_by_check &= any(each.role is Role.CHECK and not each.is_hook for each in found)
    return Purpose(
        tuple(actions[-_MOST_ACTIONS:]),
        fails_by_check=fails_by_check,
        commits=bool(subcommands & {"commit", "push"}),
        pushes="push" in subcommands,
        fails_by_commit=bool(suspects & {"commit", "push"}) and None not in suspects,
    )


def _git_subcommand(words: Sequence[str]) -> str | None:
    words = _unwrapped(words[:_MOST_WORDS]) if "git" in words else ()
    if not words or words[0] != "git" or "--dry-run" in words:
        return None
    names, _ = _arguments(words[1:])
    return next(iter(names), None)


def _actions(words: Sequence[str], folder: str) -> Iterator[CommandStep]:
    """What one simple command does."""
    whole = words[:_MOST_WORDS]
    if not (words := _unwrapped(whole)):
        return
    _, outer_filters = _arguments(whole[: -len(words)])
    program = _name_of(words[0])
    words = [words[0], *_in_common_terms(program, words[1:])]
    names, filters = _arguments(words[1:])
    filters += [each for each in outer_filters if each.startswith(_PLACING)]
    if program == "git":
        yield from _git_actions(words, names, folder)
    elif program in ("sed", "perl"):
        if any(map(_IN_PLACE.fullmatch, words)) and is_code(f"/{words[-1]}"):
            yield CommandStep(Role.EDIT)
    elif not _is_idle(words):
        check = _check(words, names)
        if _fixes(words, names, is_check=bool(check)):
            yield CommandStep(Role.FIX)
        if check:
            kind, runner, paths = check
            selection = _selection(runner, folder, paths, filters)
            is_piecemeal = bool(_matching(_lists()["piecemeal_commands"], words))
            yield CommandStep(Role.CHECK, kind, selection, is_piecemeal=is_piecemeal)


def _in_common_terms(program: str, arguments: Sequence[str]) -> Iterator[str]:
    synonyms = _lists()["synonyms"].get(program, {})
    for word in arguments:
        option, _, value = word.partition("=")
        yield from filter(None, (synonyms[option], value)) if option in synonyms else [word]


def _fixes(words: Sequence[str], names: list[str], *, is_check: bool) -> bool:
    task_runners = _lists()["script_runners"] + _lists()["target_runners"]
    if _name_of(words[0]) in task_runners and _FIXING_TARGET.search("".join(names[:1])):
        return True
    is_formatter = not is_check and _matching(_lists()["formatters"], words)
    return bool(is_formatter) or any(map(_FIXES.fullmatch, words))


def _git_actions(words: Sequence[str], names: list[str], folder: str) -> Iterator[CommandStep]:
    match names:
        case ["stash", "pop" | "apply", *_]:
            yield CommandStep(Role.UNSTASH)
        case ["stash", "list" | "show" | "drop" | "clear", *_]:
            pass
        case ["stash", *_]:
            yield CommandStep(Role.STASH)
        case ["commit" | "push" as hook, *_] if {"--no-verify", "--dry-run"}.isdisjoint(words):
            yield CommandStep(Role.CHECK, None, _selection(hook, folder, [], []), is_hook=True)


def _check(words: Sequence[str], names: list[str]) -> _Check | None:
    """The check that a runner, a task runner's target or a script is, or may turn out to be."""
    for kind, phrases in _lists()["runners"].items():
        if runner := _matching(phrases, words):
            return CheckKind(kind), runner, [name for name in names if name not in runner.split()]
    program = _name_of(words[0])
    if program in _lists()["target_runners"]:
        return _check_of_targets(program, names)
    if program in _lists()["script_runners"] and names:
        target = re.sub(r"[:-]fix$", "", names[0])
        return _kind_of_target(target), target, names[1:]
    return (None, program, names) if _SCRIPT.fullmatch(words[0]) or _launches(words) else None


def _check_of_targets(program: str, names: list[str]) -> _Check:
    """Of several targets, tests come first. Other names after it select, as in `nx test api`."""
    if program in ("make", "ninja") and names in ([], ["all"]):
        return CheckKind.BUILD, program, []
    separators = "[:,]" if program in _lists()["project_runners"] else ","
    kinds = {name: set(map(_kind_of_target, re.split(separators, name))) for name in names}
    for kind, target in product(CheckKind, names):
        if kind in kinds[target]:
            return kind, target, [n for n in names[names.index(target) :] if not any(kinds[n])]
    return None, next(iter(names), program), names[1:]


def _selection(runner: str, folder: str, paths: list[str], filters: list[str]) -> Selection:
    """What a check covers. `tests/a.py::one` lies within `tests/a.py`, and that in `tests`."""
    parts = ([part for part in re.split(r"[/:\\]", path) if part.strip(".")] for path in paths)
    nested = tuple(tuple(map(digest, accumulate(each))) for each in parts if each)
    return Selection(digest(runner), digest(folder), frozenset(map(digest, filters)), nested)


def _kind_of_target(target: str) -> CheckKind | None:
    if _NO_CHECK_TARGET.search(target):
        return None
    for kind, words in _lists()["targets"].items():
        if re.match(f"({'|'.join(words)})(?![a-z])", target):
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
            first = next((name for name in _arguments(words[1:])[0] if name[0] != "+"), None)
            if all(w == first or (w in words and _is_no_name(w)) for w in phrase.split()[1:]):
                return phrase
    return None


@lru_cache(maxsize=256)
def _name_of(program: str) -> str:
    """A program without its folder, its version or its suffix on Windows."""
    name = _AROUND_NAME.sub("", program)
    return str(_lists()["programs"].get(name, name))


def _unwrapped(words: Sequence[str]) -> Sequence[str]:
    """A simple command from its real program on: `pytest -q` for `CI=1 uv run pytest -q`."""
    while words and not _matching(_lists()["opaque"], words):
        first, second = words[0], "".join(words[1:2])
        # A wrapper's option has a value, unless a program or a further option follows it.
        is_next_free = (
            second[:1] == "-" or _name_of(second) in _known() or _SCRIPT.fullmatch(second)
        )
        if first in _lists()["wrapper_options"] or (_OPTION.fullmatch(first) and not is_next_free):
            words = words[2:]
        elif {first, _name_of(first)} & set(_lists()["wrappers"]) or _NO_NAME.fullmatch(first):
            words = words[1:]
        elif inner := _inner_program(words):
            words = words[words.index(inner, 1) :]
        else:
            break
    return words


def _launches(words: Sequence[str]) -> bool:
    program = _name_of(words[0])
    launchers = (phrase.partition(" ") for phrase in _lists()["launchers"])
    return any(name == program and (not verb or verb in words) for name, _, verb in launchers)


def _inner_program(words: Sequence[str]) -> str | None:
    """The program that another starts, as in `pnpm exec vitest` or `docker exec app pytest`."""
    if _launches(words):
        known = (word for word in words[1:] if _name_of(word) in _known())
        return next((word for word in known if word not in ("run", "exec")), None)
    names = _arguments(words[1:])[0] if _name_of(words[0]) in _lists()["script_runners"] else []
    is_inner = names and _name_of(names[0]) in (*_programs(), "python")
    return names[0] if is_inner else None


def _arguments(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Sort a program's arguments, and drop the options and redirections that select nothing."""
    names = []  # Subcommands, targets and paths.
    filters = []
    ahead = iter(words)
    for word in ahead:
        option, has_value, value = word.partition("=")
        if option in _lists()["selecting_options"]:
            filters.append(f"{option} {value if has_value else next(ahead, '')}")
        elif word in _lists()["selecting_flags"] or _SELECTING_VARIABLE.fullmatch(word):
            filters.append(word)
        elif redirection := _REDIRECTION.fullmatch(word):
            if not redirection[1]:
                next(ahead, None)
        elif word in _lists()["other_options"]:
            next(ahead, None)
        elif word and not _is_no_name(word):
            names.append(word)
    return names, filters


def _is_no_name(word: str) -> bool:
    return word in _lists()["fillers"] or bool(_NO_NAME.fullmatch(word))
