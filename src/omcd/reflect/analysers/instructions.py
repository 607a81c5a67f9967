"""The instruction files: what they say already, and which one takes a new rule."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property

from omcd.base.paths import is_within, matches_any
from omcd.claude.accounts import own_instructions_path
from omcd.reflect.findings.finding import Patch
from omcd.reflect.findings.patches import new_rule, unique_span
from omcd.reflect.marked_blocks import without_blocks, without_code
from omcd.reflect.repository import LOCAL_FILE, Repository, read_text

_HEADING = re.compile(r"^#{1,6} +(.*)", re.MULTILINE)
_CODE = re.compile(r"^ *```.*?^ *```|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"`([\w./-]+(?: [\w:./-]+)+)`")
_FILES = {"codex": ("AGENTS.md",), "claude": ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")}
# These are looked for by name, since agents read them even if git ignores them.
_TOP_INSTRUCTIONS = (
    *("CLAUDE.md", "AGENTS.md", LOCAL_FILE, ".claude/CLAUDE.md"),
    *("SOUL.md", "USER.md", "memory/MEMORY.md"),
)


class Instructions:
    def __init__(self, repository: Repository, patterns: Sequence[str]) -> None:
        self.repository = repository
        self._patterns = patterns

    @cached_property
    def texts(self) -> Mapping[str, str]:
        """The text of each instruction file, those nearest the top first."""
        top = self.repository.top
        texts: dict[str, str | None] = {}
        matching = [name for name in self.repository.files if matches_any(name, self._patterns)]
        for name in (*_TOP_INSTRUCTIONS, *sorted(matching, key=lambda name: name.count("/"))):
            path = os.path.realpath(f"{top}/{name}")
            target = os.path.relpath(path, top)
            if is_within(path, top) and target not in texts and matches_any(target, self._patterns):
                texts[target] = read_text(path)
        return {name: text for name, text in texts.items() if text is not None}

    @cached_property
    def own_texts(self) -> Mapping[str, str]:
        """The texts without the blocks that other programs write, such as OMC's."""
        return {name: without_blocks(text) for name, text in self.texts.items()}

    def file_for(self, sources: Sequence[str]) -> str:
        """The main instruction file of the programs that the sessions came from."""
        names = _FILES["codex" if set(sources) <= {"codex", "nanobot"} and sources else "claude"]
        for name in names:
            real = self.repository.relative(os.path.realpath(f"{self.repository.top}/{name}"))
            if (text := self.texts.get(real)) is not None:
                is_only_import = re.search(r"^@(\./)?AGENTS\.md\s*$", text, re.MULTILINE)
                return "AGENTS.md" if is_only_import and "AGENTS.md" in self.texts else real
        return names[0]

    def main_files(self, sources: Collection[str]) -> str:
        """Names the main instruction file for the report, and Codex's if that is another."""
        main, codexs = self.file_for(list(sources)), self.file_for(["codex"])
        names = {main: main}
        if "codex" in sources:
            names.setdefault(codexs, f"for what only Codex's sessions show, {codexs}")
        lacking = " (not there yet)"
        return "; ".join(text if f in self.texts else text + lacking for f, text in names.items())

    def always_read(self, sources: Sequence[str]) -> dict[str, str]:
        """The texts that every session reads. A skill's is read only when it is used."""
        main = self.file_for(sources)
        imported = re.findall(r"(?<!\S)@(?:\./)?(\S+)", self.texts.get(main, ""))
        is_claudes = "codex" not in sources
        return {
            name: text
            for name, text in self.own_texts.items()
            if name in (main, *imported)
            or (is_claudes and name.startswith(("CLAUDE.", ".claude/CLAUDE.", ".claude/rules/")))
        }

    def file_stating(self, patterns: Iterable[str], sources: Sequence[str]) -> str | None:
        """The first file that every session reads in which one of these patterns matches."""
        shape = re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.IGNORECASE)
        personal = {} if "codex" in sources else self._personal_instructions
        texts = self.always_read(sources) | personal
        return next((name for name, text in texts.items() if shape.search(text)), None)

    @cached_property
    def _personal_instructions(self) -> dict[str, str]:
        text = read_text(own_instructions_path(), follow=True)
        return {"your own CLAUDE.md": without_blocks(text)} if text else {}

    def file_with_section(
        self, is_about: Callable[[str], bool], sources: Sequence[str]
    ) -> str | None:
        """The first file that every session reads with a heading that `is_about` accepts."""
        for name, text in self.always_read(sources).items():
            if any(map(is_about, _HEADING.findall(without_code(text)))):
                return name
        return None

    def command_in(self, quotes: Sequence[str]) -> str | None:
        """The command that the instructions name, and that most of these quotes do too."""
        texts = self.always_read(()).values()
        named = (command for text in texts for command in _COMMAND.findall(text))
        counts = {each: sum(each in quote for quote in quotes) for each in named}
        best = max(counts, key=lambda each: (counts[each], len(each)), default=None)
        return best if best and 2 * counts[best] > len(quotes) > 1 else None

    def file_naming(self, words: str, *, or_after_slash: bool = False) -> str | None:
        """The first file that has these words as code, since in prose they may be no command."""
        shape = re.compile(rf"(?:^|[`;&|(]|\$ )\s*/?{re.escape(words)}(?![\w.-])", re.MULTILINE)
        as_command = re.compile(rf"(?<![\w./])/{re.escape(words)}(?![\w/-]|\.\w)")
        for name, text in self.texts.items():
            if words in text and (
                any(shape.search(code[0]) for code in _CODE.finditer(text))
                or (or_after_slash and as_command.search(text))
            ):
                return name
        return None

    def amending(self, file: str, words: str, sentence: str) -> Patch | None:
        """A patch that adds a sentence to the first line of prose that has these words."""
        text = self.texts[file]
        line = re.search(rf"^(?! *[#|]).*{re.escape(words)}.*", self.own_texts[file], re.MULTILINE)
        if line is None or sentence in text:
            return None
        start, end = unique_span(text, *line.span())
        amended = f"{text[start : line.end()]} {sentence}{text[line.end() : end]}"
        return Patch(file, text[start:end], amended)

    def adding(self, rule: str, sources: Sequence[str], *, is_local: bool = False) -> Patch:
        """A patch that adds a rule to the file that these programs read."""
        file = LOCAL_FILE if is_local and "claude" in sources else self.file_for(sources)
        return new_rule(file, rule)
