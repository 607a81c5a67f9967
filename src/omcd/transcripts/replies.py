"""Whether a reply asks for something, or admits a failure. The phrases are in replies.toml."""

import re
import tomllib
from enum import StrEnum
from functools import cache
from pathlib import Path

_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}")
_CODE_OR_ADDRESS = re.compile(r"```.*?```|`[^`\n]*`|://\S+", re.DOTALL)
_QUOTED = re.compile(r'"[^"\n]*"|“[^”\n]*”|^(?:[>|#]).*', re.MULTILINE)
_SENTENCE = re.compile(r"(?:[^.!?\N{FULLWIDTH QUESTION MARK}\n]|[.!?](?=\w))+[.!?\uff1f]*")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\**\(?\w[.)]|\**option\b)", re.IGNORECASE)
_NEAR_THE_END = 1500
_PARAGRAPHS = 2  # A closing line may follow the question. A list of choices is not counted.


class Closing(StrEnum):
    STATEMENT = "statement"
    OFFER = "offer"  # It needs no answer, but a line from omcd could be taken for a yes.
    REQUEST = "request"


@cache
def _lists() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def _phrases() -> dict[str, re.Pattern[str]]:
    return {name: re.compile("|".join(patterns)) for name, patterns in _lists().items()}


def admits_failure(text: str) -> bool:
    return "fail" in text and bool(_phrases()["admissions"].search(text.lower()))


def closing_of(text: str) -> Closing:
    if request_in(text):
        return Closing.REQUEST
    last = _CODE_OR_ADDRESS.sub("", text).rstrip().rpartition("\n\n")[2]
    return Closing.OFFER if any(mark in last for mark in _MARKS) else Closing.STATEMENT


def request_in(text: str) -> str | None:
    """The paragraph near the end of a reply that asks for something, if one does."""
    # Most replies have no clue, and looking for one is fifty times as fast as reading them.
    if not any(map(text[-_NEAR_THE_END:].lower().__contains__, (*_MARKS, *_lists()["clues"]))):
        return None
    unbroken = _CODE_OR_ADDRESS.sub(lambda found: found[0].replace("\n", " "), text)
    passed = 0
    for paragraph in reversed(unbroken.rstrip()[-_NEAR_THE_END:].split("\n\n")):
        if _asks(paragraph, is_last=not passed):
            return paragraph
        passed += bool(_CODE_OR_ADDRESS.sub("", paragraph).strip() and not _is_list(paragraph))
        if passed == _PARAGRAPHS:
            break
    return None


def _is_list(paragraph: str) -> bool:
    return bool(_LIST_ITEM.match(paragraph))


def _asks(paragraph: str, *, is_last: bool) -> bool:
    prose = _QUOTED.sub("", _CODE_OR_ADDRESS.sub("it", paragraph)).lower().replace("\u2019", "'")
    phrases = _phrases()
    for line in reversed(prose.splitlines()):
        for sentence in reversed(_SENTENCE.findall(line.rstrip("*_) "))):
            is_question = sentence.endswith(_MARKS)
            is_open = is_question and (is_last or phrases["addressed"].search(sentence))
            if is_open or phrases["needs"].search(sentence):
                is_decision = is_question and phrases["decisions"].search(sentence)
                if is_decision or not phrases["offers"].search(sentence):
                    return True
            is_last = is_last and (is_question or _is_list(line))
    return False
