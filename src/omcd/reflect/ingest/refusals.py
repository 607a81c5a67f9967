"""Recognises a refused command by its output, whatever its exit code, and what worked next."""

import re
from itertools import pairwise, takewhile

from omcd.model.stored import Stored
from omcd.reflect.quoting import line_at
from omcd.transcripts.shell import head_of, simple_commands

TEST_REPORT = re.compile(
    r"^(--- FAIL|FAIL\b|FAILED |E {3}|not ok |=+ FAILURES)|\d+ failed", re.MULTILINE
)
# A program refuses at the start or the end of its output, so only those are searched.
_HEAD_LENGTH, _TAIL_LENGTH = 1200, 400
_NAME = r"""[`'"\u2018]?([\w@:./+-]+?)[`'"\u2019]?(?=[\s=,]|[.:]?$|\.\s)"""
_SUBCOMMAND = r"(?:unknown|unrecognized|no such|invalid) (?:sub)?command:? "
_UNKNOWN_FLAG = (
    r"(?:unknown|unrecognized|unexpected|no such|invalid|bad) (?:flag|option|switch|argument)s?:?"
    rf" (?!-- ){_NAME}"
)
_WRONG_FOLDER = (
    r"not a git repository|go\.mod file not found|does not contain main module"
    r"|could not (?:find|read) `?(?:cargo\.toml|package\.json)|enoent.*package\.json"
    r"|no targets specified and no makefile|no `?(?:pyproject\.toml|package\.json)`? .*found"
    r"|no configuration file provided"
)
# Each kind of refusal, with a pattern whose group is the culprit: the word that was refused.
_SHAPES = (
    ("hook", r"pretooluse:\w+ hook error: (?!.*omcd)"),
    ("glob", r"no matches found: (\S+)"),
    ("field", rf"unknown (?:json )?field:? {_NAME}"),
    ("flag", _UNKNOWN_FLAG),
    ("flag", r"(?:(?:invalid|illegal) option --|unknown shorthand flag:) '?(\w)"),
    ("subcommand", rf"(?:{_SUBCOMMAND}|invalid choice: ){_NAME}"),
    ("subcommand", rf"(?<!\S){_NAME} is not a \w+ command"),
    ("program", r"command not found: (\S+)$"),
    ("program", r"(?:^|: )([^\s:]+): (?:command )?not found$"),
    ("program", rf"(?<!\S){_NAME} is not recognized as"),
    ("folder", _WRONG_FOLDER),
    ("address", r"not found \(http 404\)"),
)
# A quick first test: whatever `_SHAPES` matches has one of these, and most output has none.
# Each must begin with plain letters, or `re` searches slowly.
_HINTS = [
    re.compile(hint)
    for hint in (
        r"no(?: such | match| targets| config|t f|t a |t re|t con)",
        r"un(?:known|recognized|expected) ",
        *("invalid ", "bad ", "illegal ", "hook error", r"package\.json", r"\.toml"),
    )
]
# These print other text, which may well quote an error.
_PRINTERS = frozenset(
    {"cat", "cd", "echo", "grep", "head", "jq", "nl", "printf", "rg", "sed", "tail", "wc"}
)
_FILE_TOOLS = {"cp", "diff", "du", "ls", "mv", "pwd", "rm", "sort", "which"}
# Programs that are neither the point of a command nor the fix of a failure.
HELPER_PROGRAMS = _PRINTERS | _FILE_TOOLS | {"sleep", "true"}
SCRATCH = ("/tmp/", "/var/folders/", "/private/")
# How a line begins that is about the shell's own startup file, and not about the command.
STARTUP_FILE = r"\S*/\.(?:zshrc|zshenv|bashrc|(?:z|bash_)?profile):"
_WORD = re.compile(r"[\w@:./+-]{1,40}")
_GLOB = re.compile(r"[*?\[]")
_FIT_FOR_A_RULE = re.compile(r"[^`\n]{1,160}")
# Where a program is named by its path: at the start of a command, or in a new value of PATH.
_RUN_BY_PATH = re.compile(
    r"(?:^|[;&|(\n]) *(?:\w+=\S* |sudo |env |time |timeout \w+ )*"
    r"\"?((?:\$\([\w -]+\)|[\w@.+~${}-]*)/[\w@.+/-]+)"
)
_ADDED_TO_PATH = re.compile(r"\bPATH=\"?(?:\$PATH:([\w@.+~$/-]+)|([\w@.+~$/-]+):\$PATH)\"?[\s;]")
_HELP = frozenset({"-h", "--help", "help", "--version", "which", "type", "command"})
_GETS_A_PROGRAM = frozenset({"install", "i", "add", "show", "info", "list", "search"})


class Refused(Stored):
    """A refused command's `words`, and the `culprit` among them if one was named."""

    kind: str
    words: list[str]
    culprit: str
    line: str

    @property
    def subject(self) -> str:
        """What was refused, without what differs from call to call."""
        if self.kind == "subcommand":
            return " ".join(self.words[: self.words.index(self.culprit) + 1])
        if self.kind in ("program", "folder"):
            return self.words[0]
        head = head_of(self.words, 2 if self.kind == "hook" else 3)
        # After git's or npm's one subcommand, a plain word is an argument.
        return " ".join(takewhile(self.culprit.__ne__, head))


def ends_of(output: str) -> str:
    is_short = len(output) <= _HEAD_LENGTH + _TAIL_LENGTH
    return output if is_short else f"{output[:_HEAD_LENGTH]}\n{output[-_TAIL_LENGTH:]}"


def asks_for_help(words: list[str]) -> bool:
    return not _HELP.isdisjoint(words)


def find_refusal(command: str, output: str) -> Refused | None:
    ends = ends_of(output)
    lowered = ends.lower()
    if not any(hint.search(lowered) for hint in _HINTS) or TEST_REPORT.search(output):
        return None
    for kind, pattern in _SHAPES:
        for found in re.finditer(pattern, ends, re.IGNORECASE | re.MULTILINE):
            line = line_at(ends, found.start()).strip()
            name = found[1] if found.re.groups else ""
            if refused := _blame(kind, name, command, line):
                return refused
    return None


def _blame(kind: str, name: str, command: str, line: str) -> Refused | None:
    """The simple command that has the culprit. If none has, the output only quotes the error."""
    if re.match(r"[-+](?!\w*sh: )|\S+:\d+:(?!.*no matches found|.*not found)|\d+\s", line):
        return None  # A diff, a search hit or a listing.
    for words in simple_commands(command):
        if words[0].startswith(SCRATCH):
            continue  # A program that has just been built is being tried out.
        culprit = _culprit_in(kind, name, words)
        may_be_quoting = words[0] in _PRINTERS and not line.startswith(words[0])
        if culprit is not None and (kind in ("glob", "program") or not may_be_quoting):
            return Refused(kind, words, culprit, line)
    return None


def _flags(words: list[str]) -> list[str]:
    return [word.partition("=")[0] for word in words if word.startswith("-")]


def _culprit_in(kind: str, name: str, words: list[str]) -> str | None:
    match kind:
        case "glob":
            # The error shows the glob with variables and `~` expanded, so compare only the ends.
            return next((w for w in filter(_GLOB.search, words) if w[-3:] == name[-3:]), None)
        case "flag":
            return next((f for f in _flags(words[1:]) if f.lstrip("-") == name.lstrip("-")), None)
        case "field":
            fields = ",".join(word.rpartition("=")[2] for word in words[2:]).split(",")
            return name if name in fields else None
        case "subcommand":
            return name if name in words[1:4] else None
        case "program":
            return name if words[0] == name and "/" not in name else None
        case "address":
            paths = (word for word in words[1:] if word.count("/") > 1 and " " not in word)
            return next((re.sub(r"(?<=/)\d+\b|\?.*", "N", path) for path in paths), None)
    return ""


def is_meant_for_program(glob: str, command: str) -> bool:
    """Whether a glob is for the program to match. Quotes would break one for the shell."""
    program, *rest = command.partition(glob)[0].split() or [""]
    follows_option = bool(rest) and rest[-1].startswith("-") and program not in HELPER_PROGRAMS
    return glob.startswith("-") or "*" not in glob or follows_option


def form_that_worked(refused: Refused, command: str) -> str | None:
    """What took the place of the culprit, or "" if it was just left out.

    For a glob it is the whole command, which a rule gives as its example.
    """
    if refused.kind == "glob":
        return command.strip() if _quotes_the_glob(refused, command) else None
    if path := full_path(refused, command):
        return path
    commands = [words for words in simple_commands(command) if not asks_for_help(words)]
    for before, words in pairwise([[""], *commands]):
        match refused.kind:
            case "flag" | "field":
                found = _other_options(refused, words)
            case "folder":
                has_moved = before[0] == "cd" and words[:2] == refused.words[:2]
                found = before[1:2] or None if has_moved else None
            case "subcommand" | "program" | "hook":
                found = _other_beginning(refused, words)
            case _:
                found = None  # After a 404, the next command is seldom a fix.
        if found is not None and (refused.kind == "folder" or all(map(_WORD.fullmatch, found))):
            return " ".join(found)
    return None


def _quotes_the_glob(refused: Refused, command: str) -> bool:
    if not _FIT_FOR_A_RULE.fullmatch(command.strip()):
        return False
    is_in_quotes = any(_GLOB.search(each) for _, each in re.findall(r"(['\"])(.*?)\1", command))
    same = (words for words in simple_commands(command) if words[0] == refused.words[0])
    return is_in_quotes and any(refused.culprit in words for words in same)


def full_path(refused: Refused, command: str) -> str | None:
    """The path by which a command runs the program that was not found."""
    program = refused.culprit
    if refused.kind != "program" or program not in command:
        return None
    paths = _RUN_BY_PATH.findall(command)
    folders = _ADDED_TO_PATH.findall(command)
    if len(folders) == 1 and any(words[0] == program for words in simple_commands(command)):
        paths.append(f"{''.join(folders[0]).rstrip('/')}/{program}")
    return next((path for path in paths if path.endswith(f"/{program}")), None)


def _other_options(refused: Refused, words: list[str]) -> list[str] | None:
    def options(given: list[str]) -> list[str]:
        if refused.kind == "flag":
            return _flags(given)
        lists = (after for before, after in pairwise(given) if before.startswith("-"))
        return [name for each in lists for name in each.split(",") if name.isidentifier()]

    head = refused.subject.split()
    if words[: len(head)] != head or refused.culprit in options(words):
        return None
    return [option for option in options(words) if option not in options(refused.words)]


def _other_beginning(refused: Refused, words: list[str]) -> list[str] | None:
    """The words that took the place of the refused beginning, before the same arguments."""
    head = refused.subject.split()
    rest = refused.words[len(head) :]
    is_only_a_look = words[0] in HELPER_PROGRAMS and head[0] not in HELPER_PROGRAMS
    if words[: len(head)] == head or is_only_a_look:
        return None
    if not rest:
        runs_it = head[-1] in " ".join(words) and _GETS_A_PROGRAM.isdisjoint(set(words) - {*head})
        return words if len(words) <= len(head) + 2 and runs_it else None
    return words[: words.index(rest[0], 1)] if rest[0] in words[1 : len(head) + 3] else None
