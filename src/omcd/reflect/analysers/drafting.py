"""Patches whose fix is certain: the instructions name what is not there, and one close match is."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from omcd.host.git import ancestors
from omcd.host.reading import Unreadable, decode, read_bytes, read_object
from omcd.host.values import as_record
from omcd.reflect.findings.finding import Patch
from omcd.reflect.findings.patches import unique_span
from omcd.reflect.repository import MAX_INSTRUCTION_BYTES, Repository

_CLOSE_ENOUGH = 0.75
_TEST_WORDS = frozenset({"test", "spec"})
_RUNNERS = r"\b(?:(?:npm|pnpm|yarn|bun)(?: run)?|(?P<make>make)) +"


class Mention(NamedTuple):
    """Places in one instruction file that name the missing thing, and its one close match."""

    file: str
    spans: list[tuple[int, int]]
    wrong: str
    right: str | None


def _words(stem: str) -> list[str]:
    return re.findall(r"[^\W_]+", stem.casefold())


def is_close(wrong: str, name: str) -> bool:
    """Whether one name could be a slip for the other. v1 is no slip for v2."""
    (stem, suffix), (other_stem, other_suffix) = os.path.splitext(wrong), os.path.splitext(name)
    words, others = _words(stem), _words(other_stem)
    if "".join(words) == "".join(others):
        return True
    if suffix != other_suffix or re.findall(r"\d+", stem) != re.findall(r"\d+", other_stem):
        return False
    # Siblings share most of their names, so where each has words of its own, only those count.
    own, theirs = [w for w in words if w not in others], [w for w in others if w not in words]
    if own and theirs:
        words, others = own, theirs
    elif not _TEST_WORDS.isdisjoint(own + theirs):
        return False
    return SequenceMatcher(None, "".join(words), "".join(others)).ratio() >= _CLOSE_ENOUGH


class Drafter:
    def __init__(self, repository: Repository, patterns: tuple[str, ...]) -> None:
        self._repository = repository
        self._patterns = patterns

    @cached_property
    def instructions(self) -> Mapping[str, str]:
        return self._repository.instructions(self._patterns)

    @cached_property
    def _names_in(self) -> dict[str, set[str]]:
        """The files and subfolders in each folder of the checkout."""
        names: dict[str, set[str]] = {"": set()}
        for file in self._repository.files:
            for folder, name in map(os.path.split, ancestors(file)):
                names.setdefault(folder, set()).add(name)
        return names

    def exists(self, path: str) -> bool:
        return os.path.lexists(os.path.join(self._repository.top, path))

    def mention_of(self, kind: str, name: str, asked_for: Collection[str]) -> Mention | None:
        """Where the instructions name what was missing, preferring a place that can be fixed."""
        if not any(name in text for text in self.instructions.values()):
            return None
        if kind in ("file", "folder"):
            mentions = list(self._path_mentions(name, asked_for))
        elif kind == "script":
            mentions = list(self._script_mentions(name))
        else:
            word = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-])")
            mentions = [
                Mention(f, [], name, None) for f, t in self.instructions.items() if word.search(t)
            ]
        return max(mentions, key=lambda mention: mention.right is not None, default=None)

    def patch_for(self, mention: Mention) -> Patch | None:
        if mention.right is None:
            return None
        text = self.instructions[mention.file]
        start, end = unique_span(text, mention.spans[0][0], mention.spans[-1][1])
        new_text = text[start:end]
        for first, last in reversed(mention.spans):
            new_text = new_text[: first - start] + mention.right + new_text[last - start :]
        return Patch(mention.file, text[start:end], new_text)

    def _path_mentions(self, name: str, asked_for: Collection[str]) -> Iterator[Mention]:
        shape = re.compile(rf"(?<![\w./~$-])(?:\./)?((?:[\w.-]+/)*{re.escape(name)})(?![\w-]|\.\w)")
        for file, text in self.instructions.items():
            spans = defaultdict(list)
            for found in shape.finditer(text):
                # A bare word such as "docs" is prose, unless it is set off as code.
                is_path = (
                    re.search(r"[./]", found[0]) or text[found.end() : found.end() + 1] in "/`"
                )
                if is_path:
                    spans[found[1]].append(found.span(1))
            for wrong, places in spans.items():
                followed = [path for path in asked_for if f"/{path}".endswith(f"/{wrong}")]
                # A name may be meant from the top, from its file, or from where agents looked.
                readings = {wrong, os.path.normpath(os.path.join(os.path.dirname(file), wrong))}
                readings.update(map(self._as_ours, followed))
                if followed and not any(map(self.exists, readings)):
                    yield Mention(file, places, wrong, self._only_close_path(wrong, readings))

    def _as_ours(self, path: str) -> str:
        """A path from a checkout that has since moved, as this one would have it."""
        if not os.path.isabs(path):
            return path
        tails = (path.split("/", depth)[-1] for depth in range(1, path.count("/") + 1))
        return next(tail for tail in tails if os.path.dirname(tail) in self._names_in)

    def _only_close_path(self, wrong: str, readings: Collection[str]) -> str | None:
        name = os.path.basename(wrong)
        moved = [os.path.join(f, name) for f, names in self._names_in.items() if name in names]
        spellings = {path: path for path in moved} | {
            os.path.join(folder, other): wrong.removesuffix(name) + other
            for folder in map(os.path.dirname, readings)
            for other in self._names_in.get(folder, ())
            if is_close(name, other)
        }
        present = [spelling for path, spelling in spellings.items() if self.exists(path)]
        return present[0] if len(present) == 1 else None

    def _script_mentions(self, name: str) -> Iterator[Mention]:
        shape = re.compile(rf"{_RUNNERS}(?P<name>{re.escape(name)})(?![\w-]|[:.]\w)")
        for file, text in self.instructions.items():
            if places := list(shape.finditer(text)):
                by_make = places[0]["make"]
                scripts = self._make_targets() if by_make else self._package_scripts()
                close = [script for script in scripts if is_close(name, script)]
                spans = [place.span("name") for place in places if place["make"] == by_make]
                if name not in scripts:
                    yield Mention(file, spans, name, close[0] if len(close) == 1 else None)

    def _package_scripts(self) -> set[str]:
        with suppress(FileNotFoundError, Unreadable):
            package = read_object(f"{self._repository.top}/package.json", MAX_INSTRUCTION_BYTES)
            return set(as_record(package.get("scripts")))
        return set()

    def _make_targets(self) -> set[str]:
        path = f"{self._repository.top}/Makefile"
        with suppress(FileNotFoundError, Unreadable):
            text = decode(path, read_bytes(path, MAX_INSTRUCTION_BYTES))
            return set(re.findall(r"^(\w[\w.-]*) *:(?!=)", text, re.MULTILINE))
        return set()
