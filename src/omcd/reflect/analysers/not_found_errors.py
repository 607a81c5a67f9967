"""Failed calls that point at a fix: the agent asked for something that is not there.

A tool's own guards and ordinary red tests match nothing here.
"""

import os
import re
from typing import NamedTuple

from omcd.reflect.analysers.tree import Tree
from omcd.reflect.ingest.ledger import Excerpt
from omcd.reflect.ingest.refusals import TEST_REPORT
from omcd.reflect.ingest.sources import SHELL_TOOLS

_Q = "[`'\"\u2018\u2019]?"
_NAME = rf"{_Q}([^\s`'\"\u2018\u2019]+?){_Q}"
_PATH = rf"{_Q}([^\n:`'\"\u2018\u2019]+?){_Q}"
_ABSENT = r"(?i:no such file or directory)"


class Missing(NamedTuple):
    kind: str
    name: str
    line: str


def _shapes(*rows: tuple[str, str]) -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(pattern, re.MULTILINE)) for kind, pattern in rows]


# What a tool other than the shell says. Without a group, the name is in the call's input.
_TOOL_SHAPES = _shapes(
    ("skill", r"\AUnknown (?:skill|slash command): /?([\w:-]+)"),
    ("agent", rf"\AAgent type {_NAME} not found"),
    ("folder", r"\A(?:Error: )?(?:Path|Directory) (?:does not exist|not found)"),
    ("file", r"\A(?:Error: )?File (?:does not exist|not found)"),
    ("resource", r"\A.{0,60}(?:[Rr]esource|Server) .{0,200}not found"),
)
_SHELL_SHAPES = _shapes(
    ("script", rf"(?i:missing script): {_NAME}$"),
    ("script", r"Command \"([\w:.-]+)\" not found"),
    ("script", rf"No rule to make target {_NAME}\. "),
    ("script", rf"no task {_NAME} found"),
    ("script", rf"[Jj]ustfile does not contain recipes? {_NAME}\.?$"),
    ("program", r"command not found: (\S+)$"),
    ("program", r"(?:^|: )([^\s:]+): command not found$"),
    ("program", r"^\S*sh: (?:\d+: )?([^\s:]+): not found$"),
    ("program", rf"^env: {_NAME}: {_ABSENT}"),
    ("module", r"(?:^|python[\d.]*): No module named '?([\w.]+)"),
    ("folder", rf"cd:(?:\d+:)? {_ABSENT}: (.+)$"),
    ("folder", rf"cd: {_PATH}: {_ABSENT}"),
    ("folder", r"cd: can't cd to (.+)$"),
    ("file", rf"can't open file {_PATH}: "),
    (
        "file",
        rf"^\S+: (?:line \d+: )?(?:cannot \w+ |can't read )?{_PATH}(?: for reading)?: {_ABSENT}",
    ),
    ("file", rf"^\S+ {_ABSENT}: (.+)$"),
    ("file", r"^(?:sh|/bin/sh): \d+: (?:cannot|Can't) open (\S+?):?(?: No such file)?$"),
    ("file", r"^ERROR: file or directory not found: ([^\s:]+)"),
    ("file", r"^Error: Cannot find module '(/[^']+)'"),
)


def find_missing(failure: Excerpt) -> Missing | None:
    is_shell = failure.tool in SHELL_TOOLS
    if is_shell and TEST_REPORT.search(failure.text):
        return None
    for kind, shape in _SHELL_SHAPES if is_shell else _TOOL_SHAPES:
        if not (found := shape.search(failure.text)):
            continue
        name = (found[1] if shape.groups else failure.target).strip()
        base_name = os.path.basename(name.rstrip("/"))
        if not base_name or re.search(r"[*?\n]|\[redacted", name) or (is_shell and "$" in name):
            continue
        # If the command did not name the missing thing, the program failed and not the agent.
        if is_shell and base_name not in failure.target and kind != "program":
            continue
        start = failure.text.rfind("\n", 0, found.start()) + 1
        line = failure.text[start:].partition("\n")[0].strip()
        return Missing("file" if kind == "program" and "/" in name else kind, name, line)
    return None


def is_lost_cd(tree: Tree, missing: Missing, failure: Excerpt) -> bool:
    """Whether a `cd` failed only because the shell was not at the top."""
    is_cd = missing.kind == "folder" and failure.tool in SHELL_TOOLS
    return is_cd and tree.is_folder(os.path.normpath(missing.name))
