"""Checks a patch, whoever wrote it, and works out the file that it would give."""

import difflib
import os
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from omcd.base.errors import Refusal
from omcd.base.invisible import invisible_positions
from omcd.base.paths import is_within, matches_any
from omcd.base.redact import secret_kind
from omcd.base.wording import listing
from omcd.config.paths import data_folder
from omcd.config.settings import ReflectSettings
from omcd.host.reading import Unreadable, read_bytes
from omcd.omc.roots import ROOT_NAME
from omcd.reflect.findings.finding import LESSONS, Patch
from omcd.reflect.findings.store import FINDINGS_FILE, LOG_FILE
from omcd.reflect.marked_blocks import block_changed_by, without_blocks, without_code
from omcd.reflect.quoting import with_tilde
from omcd.reflect.repository import MAX_INSTRUCTION_BYTES, Repository
from omcd.store.audit import AUDIT_FILE

_PROTECTED_PAIRS = {(ROOT_NAME, "state"), (ROOT_NAME, "reflect")}
# The heading, and each line up to a horizontal rule or the next heading, which may be underlined.
_LESSONS_SECTION = re.compile(
    r"^\ufeff?## +Lessons[ \t\r#]*$(?:\n(?!#{1,6} |---|\w.*\n(?:===|---)).*)*",
    re.MULTILINE | re.IGNORECASE,
)


class Rewrite(NamedTuple):
    """What a patch does to its target. `old` is None if the file is new."""

    name: str
    path: str
    old: bytes | None
    new: bytes

    def diff(self) -> list[str]:
        before = (self.old or b"").decode("utf-8-sig", "replace").splitlines()
        after = self.new.decode("utf-8-sig", "replace").splitlines()
        names = f"a/{self.name}", f"b/{self.name}"
        return list(difflib.unified_diff(before, after, *names, lineterm=""))


def new_rule(file: str, rule: str) -> Patch:
    """A patch that adds a rule under `## Lessons`, whatever the file holds when it is applied."""
    return Patch(file, "", f"{LESSONS}- {with_tilde(rule)}\n")


def check_patch(repository: Repository, patch: Patch, settings: ReflectSettings) -> Rewrite:
    """Raise Refusal, or return what the patch would do. Nothing is written."""
    name = target_name(repository, patch.file, settings)
    path = os.path.join(repository.top, name)
    old_text, new_text = (text.replace("\r\n", "\n") for text in patch[1:])
    if old_text == new_text:
        raise Refusal("the old text and the new text are the same")
    if secret_kind(old_text) or secret_kind(new_text):
        raise Refusal("the patch holds a credential, which omcd will neither store nor commit")
    refuse_invisible(f"{name}\n{new_text}", already_in=old_text)
    try:
        old: bytes | None = read_bytes(path, MAX_INSTRUCTION_BYTES)
    except FileNotFoundError:
        if old_text:
            raise Refusal(f"{name} does not exist") from None
        old = None
    except Unreadable as problem:
        raise Refusal(str(problem)) from None
    if old and b"\0" in old:
        raise Refusal(f"{name} is not text to git; save it as UTF-8")
    content = (old or b"").decode(errors="surrogateescape")
    patched = _replace(content, old_text, new_text, name)
    if mark := block_changed_by(content, patched):
        raise Refusal(
            f"another program rewrites the block at {mark} in {name}, and the change would be"
            " lost; put it outside that block"
        )
    try:
        new = patched.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise Refusal("the new text is not valid Unicode") from None
    return Rewrite(name, path, old, new)


def refuse_invisible(text: str, already_in: str = "") -> None:
    """Raise Refusal if a text brings in characters that a model reads and a reviewer cannot see."""
    new, old = (Counter(each[n] for n in invisible_positions(each)) for each in (text, already_in))
    if added := [f"U+{ord(each):04X}" for each in new - old if each not in "\n\t"]:
        raise Refusal(f"the text holds invisible characters: {listing(added)}")


def unique_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span by whole lines until its text occurs only once."""
    whole = 0, len(text)
    while (start, end) != whole and text.find(text[start:end]) != text.rfind(text[start:end]):
        start = text.rfind("\n", 0, max(start - 1, 0)) + 1
        end = len(text) if (stop := text.find("\n", end + 1)) < 0 else stop
    return start, end


def target_name(repository: Repository, file: str, settings: ReflectSettings) -> str:
    """A file's path from the top of the checkout. Raise Refusal unless a patch may change it."""
    try:
        given = os.path.join(repository.top, file)
        path = os.path.realpath(given)
    except ValueError:
        raise Refusal(f"{file} is not a path") from None
    if any(_is_protected(repository, spelling) for spelling in (path, os.path.normpath(given))):
        why = "the audit trail is never a patch target, nor is .git or OMC's state"
        raise Refusal(f"{file}: {why}")
    if not is_within(path, repository.top):
        raise Refusal(f"{file} lies outside the checkout {repository.top}")
    name = os.path.relpath(path, repository.top)
    if not matches_any(name, settings.instruction_files):
        raise Refusal(f"{file} is not an instruction file; see reflect.instruction_files")
    return name


def _is_protected(repository: Repository, path: str) -> bool:
    """Whether a path may never be patched. Case is ignored, as some file systems ignore it."""
    folded = path.casefold()
    folders = [repository.store_folder, data_folder()]
    parts = folded.removeprefix(repository.top.casefold()).split("/")
    return (
        any(is_within(folded, os.path.realpath(folder).casefold()) for folder in folders)
        or ".git" in parts
        or not _PROTECTED_PAIRS.isdisjoint(pairwise(parts))
        or parts[-1].startswith((AUDIT_FILE, FINDINGS_FILE, LOG_FILE))
    )


def _with_lesson(content: str, lesson: str, newline: str) -> str:
    if section := _LESSONS_SECTION.search(without_code(without_blocks(content))):
        text = section[0].rstrip()
        is_in_list = re.match(r"[-*+]? ", text.rpartition("\n")[2])
        end = section.start() + len(text)
        addition = f"\n{lesson}" if is_in_list else f"\n\n{lesson}"
    else:
        text = content.removeprefix("\ufeff").replace("\r\n", "\n")
        gap = "" if not text or text.endswith("\n\n") else "\n" if text[-1] == "\n" else "\n\n"
        end, addition = len(content), f"{gap}{LESSONS}{lesson}\n"
    return content[:end] + addition.replace("\n", newline) + content[end:]


def _replace(content: str, old_text: str, new_text: str, name: str) -> str:
    newline = "\r\n" if 2 * content.count("\r\n") > content.count("\n") else "\n"
    replacement = new_text.replace("\n", newline)
    if not old_text and new_text.startswith(LESSONS):
        return _with_lesson(content, new_text.removeprefix(LESSONS).rstrip("\n"), newline)
    if not old_text:
        is_open_ended = content.removeprefix("\ufeff") and not content.endswith("\n")
        lead = newline if is_open_ended and not new_text.startswith("\n") else ""
        return content + lead + replacement + ("" if new_text.endswith("\n") else newline)
    wanted = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old_text.split("\n"))))
    found = wanted.search(content)
    if found is None:
        raise Refusal(f"the old text does not occur in {name}")
    if wanted.search(content, found.start() + 1):
        raise Refusal(f"the old text occurs more than once in {name}; give more of it")
    return content[: found.start()] + replacement + content[found.end() :]
