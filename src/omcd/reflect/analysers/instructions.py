"""The instruction files: what they say already, and where a new rule fits."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from omcd.claude.accounts import own_instructions_path
from omcd.host.reading import Unreadable, decode, read_bytes
from omcd.reflect.findings.finding import Patch
from omcd.reflect.findings.patches import unique_span
from omcd.reflect.marked_blocks import without_blocks
from omcd.reflect.repository import MAX_INSTRUCTION_BYTES, Repository

_GENERAL_HEADING = r"important|\brules\b|guidelines|conventions|workflow|principles"
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_BULLET = re.compile(r"[-*+] ")
_CODE = re.compile(r"^ *```.*?^ *```|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"`([\w./-]+(?: [\w:./-]+)+)`")
_LOCAL_FILE = "CLAUDE.local.md"
_FILES = {"codex": ("AGENTS.md",), "claude": ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")}


class _Section(NamedTuple):
    level: int
    title: str
    list_end: int | None  # Where its last list of rules ends. `mark` is that list's bullet.
    mark: str
    end: int


def _sections(text: str) -> list[_Section]:
    sections, position = [_Section(0, "", None, "", 0)], 0
    is_code = is_in_list = False
    is_announced = False  # A list that follows a colon is about one topic, and takes no rule.
    for line in text.split("\n"):
        end, position = position + len(line), position + len(line) + 1
        is_fence = line.lstrip().startswith("```")
        is_code ^= is_fence
        if not is_code and (heading := _HEADING.match(line)):
            sections.append(_Section(len(heading[1]), heading[2], None, "", end))
            is_in_list = is_announced = False
        elif line.strip(" -*_"):  # A horizontal rule belongs to neither section.
            is_item = not is_code and bool(_BULLET.match(line))
            is_in_list = is_item or (is_in_list and line[0] in " \t")
            is_announced = is_announced if is_in_list else line.rstrip("* ").endswith(":")
            last = sections[-1]._replace(end=end)
            mark = line[:2] if is_item else last.mark
            takes_rules = is_in_list and not is_announced
            sections[-1] = last._replace(list_end=end, mark=mark) if takes_rules else last
    return sections


class Instructions:
    def __init__(self, repository: Repository, patterns: Sequence[str]) -> None:
        self._repository = repository
        self._patterns = patterns

    @cached_property
    def texts(self) -> Mapping[str, str]:
        return self._repository.instructions(self._patterns)

    @cached_property
    def own_texts(self) -> Mapping[str, str]:
        """The texts without the blocks that other programs write, such as OMC's."""
        return {name: without_blocks(text) for name, text in self.texts.items()}

    def file_for(self, sources: Sequence[str]) -> str:
        """The main instruction file of the programs that the sessions came from."""
        names = _FILES["codex" if set(sources) <= {"codex", "nanobot"} and sources else "claude"]
        for name in names:
            real = self._repository.relative(os.path.realpath(f"{self._repository.top}/{name}"))
            if (text := self.texts.get(real)) is not None:
                is_only_import = re.search(r"^@(\./)?AGENTS\.md\s*$", text, re.MULTILINE)
                return "AGENTS.md" if is_only_import and "AGENTS.md" in self.texts else real
        return names[0]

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
        path = own_instructions_path()
        with suppress(FileNotFoundError, Unreadable):
            text = decode(path, read_bytes(path, MAX_INSTRUCTION_BYTES, follow=True))
            return {"your own CLAUDE.md": without_blocks(text)}
        return {}

    def file_with_section(
        self, is_about: Callable[[str], bool], sources: Sequence[str]
    ) -> str | None:
        """The first file that every session reads with a heading that `is_about` accepts."""
        texts = self.always_read(sources).items()
        files = (name for name, text in texts if any(is_about(s.title) for s in _sections(text)))
        return next(files, None)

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
        return _after(file, text, line.end(), f" {sentence}")

    def adding(
        self, rule: str, sources: Sequence[str], heading: str | None = None, is_local: bool = False
    ) -> Patch:
        """A patch that adds a rule to the file that these programs read."""
        file = _LOCAL_FILE if is_local and "claude" in sources else self.file_for(sources)
        return self.adding_to(file, rule, heading)

    def adding_to(self, file: str, rule: str, heading: str | None = None) -> Patch:
        """A patch that adds a rule: to a list under a fitting heading, or to the opening."""
        text = self.texts.get(file, "")
        sections = _sections(self.own_texts.get(file, ""))
        titled = [section for section in sections if section.level]
        # A deep section is about some detail, whatever its heading's words.
        with_lists = [section for section in titled if section.list_end and section.level <= 2]
        for wanted in filter(None, (heading, _GENERAL_HEADING)):
            fitting = (s for s in with_lists if re.search(wanted, s.title, re.IGNORECASE))
            if section := min(fitting, key=lambda s: s.level, default=None):
                return _after(file, text, section.list_end or 0, f"\n{section.mark}{rule}")
        begins_with_title = titled and not sections[0].end and titled[0].level == 1
        opening = titled[0] if begins_with_title else sections[0]
        if opening.list_end and opening.list_end == opening.end:
            return _after(file, text, opening.end, f"\n{opening.mark}{rule}")
        if not opening.end:
            return Patch(file, "", f"\n- {rule}\n" if text.strip() else f"- {rule}\n")
        return _after(file, text, opening.end, f"\n\n- {rule}")


def _after(file: str, text: str, position: int, addition: str) -> Patch:
    """A patch that inserts text. It quotes only what comes before, so other insertions spare it."""
    start = text.rfind("\n", 0, position) + 1
    while start and text.count(text[start:position]) > 1:
        start = text.rfind("\n", 0, start - 1) + 1
    start, end = unique_span(text, start, position)
    return Patch(file, text[start:end], text[start:position] + addition + text[position:end])
