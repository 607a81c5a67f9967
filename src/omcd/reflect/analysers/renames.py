"""Drafts a rename, where the instructions name a missing thing that has one close match."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

from omcd.host.reading import Unreadable, read_object
from omcd.host.values import as_record
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.tree import Tree
from omcd.reflect.findings.finding import Patch
from omcd.reflect.findings.patches import unique_span
from omcd.reflect.quoting import line_at
from omcd.reflect.repository import MAX_INSTRUCTION_BYTES, read_text

_CLOSE_ENOUGH = 0.75
_TEST_WORDS = frozenset({"test", "spec"})
# These names are so common that one in another folder is no sign that the file has moved.
_COMMON_STEMS = frozenset(
    {"__init__", "config", "index", "main", "mod", "readme", "types", "utils"}
)
# A line with one of these words does not claim that the thing exists.
_HEDGE = re.compile(
    r"\b(creat\w+|generat\w+|if|optional\w*|no|not|never|remov\w+|renamed|legacy|formerly|"
    r"instead|e\.g|example)\b|n't\b",
    re.IGNORECASE,
)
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
    """Whether one name could be a misspelling of the other. v1 is no misspelling of v2."""
    (stem, suffix), (other_stem, other_suffix) = os.path.splitext(wrong), os.path.splitext(name)
    words, others = _words(stem), _words(other_stem)
    if "".join(words) == "".join(others):
        return True
    if suffix != other_suffix or re.findall(r"\d+", stem) != re.findall(r"\d+", other_stem):
        return False
    # Related files share most words of their names, so compare only the words that differ.
    own, theirs = [w for w in words if w not in others], [w for w in others if w not in words]
    if own and theirs:
        words, others = own, theirs
    elif not _TEST_WORDS.isdisjoint(own + theirs):
        return False
    return SequenceMatcher(None, "".join(words), "".join(others)).ratio() >= _CLOSE_ENOUGH


class RenameDrafter:
    def __init__(self, instructions: Instructions, tree: Tree) -> None:
        self._instructions = instructions
        self._tree = tree
        self._repository = tree.repository

    def patch_for(self, mention: Mention) -> Patch | None:
        if mention.right is None:
            return None
        text = self._instructions.texts[mention.file]
        start, end = unique_span(text, mention.spans[0][0], mention.spans[-1][1])
        new_text = text[start:end]
        for first, last in reversed(mention.spans):
            new_text = new_text[: first - start] + mention.right + new_text[last - start :]
        return Patch(mention.file, text[start:end], new_text)

    def path_mention(self, fault: str, asked_for: Collection[str]) -> Mention | None:
        """Where the instructions name what was missing, preferring a place that can be fixed."""
        paths = dict.fromkeys([*asked_for, fault])
        mentions = (found for path in paths for found in self._path_mentions(path))
        return max(mentions, key=lambda mention: mention.right is not None, default=None)

    def _path_mentions(self, path: str) -> Iterator[Mention]:
        name, tree = os.path.basename(path), self._tree
        for file, text in self._instructions.texts.items():
            if not name or name not in text:
                continue
            shape = rf"(?<![\w./~$-])(?:\./)?((?:[\w.-]+/)*{re.escape(name)})(?![\w-]|\.\w)"
            spans = defaultdict(list)
            for found in re.finditer(shape, text):
                # A bare word such as "docs" is prose, unless it is set off as code.
                following = text[found.end() : found.end() + 1]
                is_path = re.search(r"[./]", found[0]) or following in ("/", "`")
                if is_path and f"/{path}".endswith(f"/{found[1]}"):
                    spans[found[1]].append(found.span(1))
            for wrong, places in spans.items():
                # A name may be meant from the top, from its file, or from where agents looked.
                beside_file = os.path.normpath(os.path.join(os.path.dirname(file), wrong))
                readings = {wrong, path, beside_file}
                namesakes = tree.paths_named(name)
                is_short_name = any(f"/{each}".endswith(f"/{wrong}") for each in namesakes)
                if not is_short_name and not any(map(tree.exists, readings)):
                    right = self._only_close_path(wrong, readings)
                    yield _unless_hedged(Mention(file, places, wrong, right), text)

    def _only_close_path(self, wrong: str, readings: Collection[str]) -> str | None:
        name, tree = os.path.basename(wrong), self._tree
        stem, suffix = os.path.splitext(name)
        may_have_moved = suffix and stem.casefold() not in _COMMON_STEMS
        spellings = {path: path for path in tree.paths_named(name) if may_have_moved} | {
            os.path.join(folder, other): wrong.removesuffix(name) + other
            for folder in map(os.path.dirname, readings)
            for other in tree.names_in.get(folder, ())
            if is_close(name, other)
        }
        present = [spelling for path, spelling in spellings.items() if tree.exists(path)]
        return present[0] if len(present) == 1 else None

    def script_mention(self, name: str) -> Mention | None:
        shape = re.compile(rf"{_RUNNERS}(?P<name>{re.escape(name)})(?![\w-]|[:.]\w)")
        for file, text in self._instructions.texts.items():
            # "make sure" is prose.
            places = [p for p in shape.finditer(text) if not p["make"] or _is_code(text, p.start())]
            if places:
                by_make = places[0]["make"]
                scripts = self._make_targets() if by_make else self._package_scripts()
                close = [script for script in scripts if is_close(name, script)]
                spans = [place.span("name") for place in places if place["make"] == by_make]
                right = close[0] if len(close) == 1 else None
                return _unless_hedged(Mention(file, spans, name, right), text)
        return None

    def scripts(self) -> set[str]:
        return self._make_targets() | self._package_scripts()

    def _package_scripts(self) -> set[str]:
        with suppress(FileNotFoundError, Unreadable):
            package = read_object(f"{self._repository.top}/package.json", MAX_INSTRUCTION_BYTES)
            return set(as_record(package.get("scripts")))
        return set()

    def _make_targets(self) -> set[str]:
        text = read_text(f"{self._repository.top}/Makefile") or ""
        return set(re.findall(r"^(\w[\w.-]*) *:(?!=)", text, re.MULTILINE))


def _is_code(text: str, position: int) -> bool:
    is_in_backticks = text.count("`", 0, position) % 2 == 1
    return is_in_backticks or line_at(text, position).strip().startswith("make ")


def _unless_hedged(mention: Mention, text: str) -> Mention:
    """Drop the fix if a line hedges, or names the other thing as well."""
    lines = [line_at(text, start).replace(mention.wrong, "") for start, _ in mention.spans]
    is_doubtful = any(_HEDGE.search(line) or (mention.right or "") in line for line in lines)
    return mention._replace(right=None) if is_doubtful else mention
