"""Detects paths, scripts and skills that agents keep asking for, and that do not exist."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable
from typing import NamedTuple

from omcd.base.wording import clip
from omcd.reflect.analysers.detection import Description, History, Match
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.refused_commands import fix_of, pattern_of, recurring_fix
from omcd.reflect.analysers.renames import Mention, RenameDrafter
from omcd.reflect.analysers.tree import Tree
from omcd.reflect.findings.finding import Finding
from omcd.reflect.ingest.ledger import Excerpt, Queued
from omcd.reflect.ingest.refusals import SCRATCH, STARTUP_FILE, TEST_REPORT
from omcd.reflect.ingest.sources import SHELL_TOOLS
from omcd.reflect.quoting import line_at

_TITLE_LENGTH = 100
# How surely each kind points at a fix. A missing file is often only an agent's guess.
_WEIGHTS = {"skill": 0.7, "agent": 0.7, "script": 0.7, "module": 0.6, "resource": 0.5, "path": 0.4}
_WEIGHT_IF_INSTRUCTED = 1.0
_WEIGHT_IF_DOUBTFUL = 0.1
# Claude Code looks for its memory whether or not there is any, and git's own files come and go.
_OWN_PROBE = re.compile(r"(^|/)\.claude/.*/memory/|(^|/)MEMORY\.md$|(^|/)\.git/")
PATH = "missing-path:"
ANYWHERE = f"{PATH}**/"  # Starts a pattern that covers a file's name in every folder.

_Q = "[`'\"\u2018\u2019]?"
_NAME = rf"{_Q}([^\s`'\"\u2018\u2019]+?){_Q}"
_PATH = rf"{_Q}([^\n:`'\"\u2018\u2019]+?){_Q}"
_ABSENT = r"(?i:no such file or directory)"
# What a tool other than the shell says. Without a group, the name is in the call's input.
_TOOL_SHAPES = (
    ("skill", r"\AUnknown (?:skill|slash command): /?([\w:-]+)"),
    ("agent", rf"\AAgent type {_NAME} not found"),
    ("folder", r"\A(?:Error: )?(?:Path|Directory) (?:does not exist|not found)"),
    ("file", r"\A(?:Error: )?File (?:does not exist|not found)"),
    ("resource", r"\A.{0,60}(?:[Rr]esource|Server) .{0,200}not found"),
)
_SHELL_SHAPES = (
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


class Missing(NamedTuple):
    kind: str
    name: str
    line: str


def find_missing(failure: Excerpt) -> Missing | None:
    """What a failed call asked for. A tool's own guards and ordinary red tests match nothing."""
    is_shell = failure.tool in SHELL_TOOLS
    if is_shell and TEST_REPORT.search(failure.text):
        return None
    for kind, shape in _SHELL_SHAPES if is_shell else _TOOL_SHAPES:
        if not (found := re.search(shape, failure.text, re.MULTILINE)):
            continue
        name = (found[1] if found.re.groups else failure.target).strip()
        base_name = os.path.basename(name.rstrip("/"))
        if not base_name or re.search(r"[*?\n]|\[redacted", name) or (is_shell and "$" in name):
            continue
        # If the command did not name the missing thing, the program failed and not the agent.
        if is_shell and base_name not in failure.target and kind != "program":
            continue
        line = line_at(failure.text, found.start()).strip()
        if re.match(STARTUP_FILE, line):
            continue
        return Missing("file" if kind == "program" and "/" in name else kind, name, line)
    return None


class MissingThings:
    prefix = "missing-"

    def __init__(self, instructions: Instructions, tree: Tree, known: Container[str]) -> None:
        self._instructions = instructions
        self._tree = tree
        self._drafter = RenameDrafter(instructions, tree)
        self._known = known

    def match_in(self, queued: Queued) -> Match | None:
        """What a failed call lacked. A missing program and a lost `cd` count as refusals."""
        excerpt = queued.excerpt
        if (missing := find_missing(excerpt)) is None:
            return None
        if missing.kind == "program":
            return Match(pattern_of("program", missing.name), missing.line, call=excerpt.target)
        is_cd = missing.kind == "folder" and excerpt.tool in SHELL_TOOLS
        if is_cd and self._tree.is_folder(os.path.normpath(missing.name)):
            # The `cd` failed only because the shell was not at the top.
            return Match(pattern_of("cd"), missing.line, call=excerpt.target)
        call = f"{excerpt.tool} {excerpt.target}"
        if missing.kind not in ("file", "folder"):
            return Match(f"missing-{missing.kind}:{missing.name}", missing.line, call=call)
        # After a `cd` in the same command, it is unknown where a relative path starts.
        has_moved = re.search(r"(?:^|[;&(]\s*)cd ", excerpt.target) and missing.kind == "file"
        path = self._tree.path_in_repository(missing.name, excerpt.cwd)
        is_unanchored = has_moved and not os.path.isabs(missing.name)
        is_transient = path.startswith((*SCRATCH, "/proc/")) or _OWN_PROBE.search(path)
        if is_transient or (is_unanchored and self._tree.paths_named(os.path.basename(path))):
            return None
        fault = self._tree.fault_at(path, queued.at)
        by_name = (ANYWHERE + os.path.basename(each) for each in (path, fault))
        pattern = next((each for each in by_name if each in self._known), PATH + fault)
        return Match(pattern, missing.line, {"paths": path} | fix_of(queued, excerpt.worked), call)

    def describe(self, history: History) -> Description | None:
        kind, _, name = history.pattern.removeprefix(self.prefix).partition(":")
        if paths := history.details.get("paths"):
            return self._of_paths(history, paths)
        if kind not in _WEIGHTS or kind == "path":
            return None
        title = _asked_for(history, kind, name)
        if kind == "script":
            if name in self._drafter.scripts():
                return Description(title, _WEIGHTS[kind], resolution=f"{name} exists now")
            mention = self._drafter.script_mention(name)
        else:
            file = self._instructions.file_naming(name, or_after_slash=kind == "skill")
            mention = Mention(file, [], name, None) if file else None
        if mention:
            return self._instructed(kind, mention)
        return Description(title, _WEIGHTS[kind], resolution=_why_resolved(history.stored, name))

    def _of_paths(self, history: History, paths: list[str]) -> Description:
        tree = self._tree
        lacking = [path for path in paths if not tree.exists(path)]
        fault = Counter(map(tree.first_missing, lacking or paths)).most_common(1)[0][0]
        shown = paths[0] if len(paths) == 1 else fault
        title = _asked_for(history, _kind_of(shown, paths), shown)
        if not lacking:
            return Description(title, _WEIGHT_IF_DOUBTFUL, resolution=f"{shown} exists now")
        mention = self._drafter.path_mention(fault, lacking)
        instead = recurring_fix(history.details) if len(paths) == 1 else None
        title += f"; they then read {instead}" if instead else ""
        if instead and not mention:
            return Description(title, _WEIGHTS["script"])
        # Asking git costs a process, so skip it for a path that only one session guessed.
        if (mention or history.sessions > 1) and tree.is_ignored(lacking[0]):
            return Description(f"{title}; git ignores it", _WEIGHT_IF_DOUBTFUL)
        if mention:
            return self._instructed(_kind_of(mention.wrong, paths), mention)
        why = _why_resolved(history.stored, os.path.basename(shown))
        return Description(title, _WEIGHTS["path"], resolution=why)

    def _instructed(self, kind: str, mention: Mention) -> Description:
        better = f"; {mention.right} does" if mention.right else ""
        title = f"{mention.file} names the {kind} {mention.wrong}, which does not exist{better}"
        return Description(title, _WEIGHT_IF_INSTRUCTED, self._drafter.patch_for(mention))


def _why_resolved(stored: Finding | None, name: str) -> str | None:
    """The reason to close a finding whose wrong name has been taken out of the instructions."""
    was_named = stored and stored.is_undecided and stored.weight == _WEIGHT_IF_INSTRUCTED
    return f"the instructions no longer name {name}" if was_named else None


def _kind_of(path: str, asked_for: Iterable[str]) -> str:
    is_above = any(f"/{path}/" in f"/{other}" for other in asked_for)
    return "folder" if is_above or "." not in os.path.basename(path) else "file"


def _asked_for(history: History, kind: str, name: str) -> str:
    who = "Agents ask" if history.sessions > 1 else "In one session an agent asked"
    return f"{who} for the {kind} {clip(name, _TITLE_LENGTH)}, which was not there"
