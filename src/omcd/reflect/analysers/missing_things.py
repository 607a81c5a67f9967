"""Detects paths, scripts and skills that agents keep asking for, and that do not exist."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator

from omcd.base.wording import clip
from omcd.reflect.analysers.detection import Description, History, Match
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.not_found_errors import find_missing, is_lost_cd
from omcd.reflect.analysers.refused_commands import fix_of, recurring_fix
from omcd.reflect.analysers.renames import Mention, RenameDrafter
from omcd.reflect.analysers.tree import Tree
from omcd.reflect.findings.finding import Finding
from omcd.reflect.ingest.ledger import Queued
from omcd.reflect.ingest.refusals import SCRATCH

_TITLE_LENGTH = 100
# How surely each kind points at a fix. A missing file is often only an agent's guess.
_WEIGHTS = {"skill": 0.7, "agent": 0.7, "script": 0.7, "module": 0.6, "resource": 0.5, "path": 0.4}
_WEIGHT_IF_INSTRUCTED = 1.0
_WEIGHT_IF_DOUBTFUL = 0.1
# Claude Code looks for its memory whether or not there is any, and git's own files come and go.
_OWN_PROBE = re.compile(r"(^|/)\.claude/.*/memory/|(^|/)MEMORY\.md$|(^|/)\.git/")
PATH = "missing-path:"
ANYWHERE = f"{PATH}**/"  # Starts a pattern that covers a file's name in every folder.


class MissingThings:
    prefix = "missing-"

    def __init__(self, instructions: Instructions, tree: Tree, known: Container[str]) -> None:
        self._instructions = instructions
        self._tree = tree
        self._drafter = RenameDrafter(instructions, tree)
        self._known = known

    def matches_in(self, queued: Queued) -> Iterator[Match]:
        excerpt = queued.excerpt
        missing = find_missing(excerpt) if excerpt.kind == "failure" else None
        if missing is None or missing.kind == "program" or is_lost_cd(self._tree, missing, excerpt):
            return
        call = f"{excerpt.tool} {excerpt.target}"
        if missing.kind not in ("file", "folder"):
            yield Match(f"missing-{missing.kind}:{missing.name}", missing.line, call=call)
            return
        # After a `cd` in the same command, it is unknown where a relative path starts.
        has_moved = re.search(r"(?:^|[;&(]\s*)cd ", excerpt.target) and missing.kind == "file"
        path = self._tree.path_in_repository(missing.name, excerpt.cwd)
        is_unanchored = has_moved and not os.path.isabs(missing.name)
        is_transient = path.startswith((*SCRATCH, "/proc/")) or _OWN_PROBE.search(path)
        if is_transient or (is_unanchored and self._tree.paths_named(os.path.basename(path))):
            return
        fault = self._tree.fault_at(path, queued.at)
        by_name = (ANYWHERE + os.path.basename(each) for each in (path, fault))
        pattern = next((each for each in by_name if each in self._known), PATH + fault)
        yield Match(pattern, missing.line, {"paths": path} | fix_of(queued, excerpt.worked), call)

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
