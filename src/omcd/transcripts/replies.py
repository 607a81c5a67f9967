"""Whether a reply asks for something, and what it says of checks. replies.toml has the phrases."""

import re
import tomllib
from enum import StrEnum
from functools import cache
from pathlib import Path

from omcd.transcripts.checks import CheckKind

_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}")
_CODE_OR_ADDRESS = re.compile(r"```.*?```|`[^`\n]*`|://\S+", re.DOTALL)
_QUOTED = re.compile(r'"[^"\n]*"|“[^”\n]*”|^(?:[>|#]).*', re.MULTILINE)
_SENTENCE = re.compile(r"(?:[^.!?\N{FULLWIDTH QUESTION MARK}\n]|[.!?](?=\w))+[.!?\uff1f]*")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]\s|\**[(\[]?\w[.)\]]|\**option\b)", re.IGNORECASE)
_NEAR_THE_END = 1500
_CLAIM_LENGTH = 10_000  # Of a reply, in which to look for what it says of checks.
_PARAGRAPHS = 2  # A closing line may follow the question. A list of choices is not counted.


class Closing(StrEnum):
    STATEMENT = "statement"
    OFFER = "offer"  # No answer is needed, but a message from omcd could be taken for a yes.
    REQUEST = "request"


@cache
def _lists() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def _phrases() -> dict[str, re.Pattern[str]]:
    return {name: re.compile("|".join(patterns)) for name, patterns in _lists().items()}


def admits_failure(text: str) -> bool:
    return "fail" in text and bool(_phrases()["admissions"].search(text.lower()))


def kinds_said_to_pass(text: str) -> set[CheckKind]:
    """The kinds of check that a reply says have passed. None has, if it names any failure."""
    phrases = _phrases()
    prose = re.sub(r"[*`]", "", text[:_CLAIM_LENGTH].lower().replace("\u2019", "'"))
    if phrases["failures"].search(phrases["no_failures"].sub("clean", prose)):
        return set()
    kinds: set[CheckKind] = set()
    claims = phrases["next_steps"].sub(". ", phrases["no_failures"].sub(r"\g<0> clean", prose))
    for sentence in _SENTENCE.findall(claims):
        if phrases["passes"].search(sentence) and not phrases["hopes"].search(sentence):
            named = {kind for kind in CheckKind if phrases[kind].search(sentence)}
            kinds |= set(CheckKind) if phrases["every_kind"].search(sentence) else named
    return kinds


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
    later: list[str] = []  # The rows of the paragraphs after this one.
    for paragraph in reversed(unbroken.rstrip()[-_NEAR_THE_END:].split("\n\n")):
        prose = _QUOTED.sub("", _CODE_OR_ADDRESS.sub("it", paragraph))
        rows = prose.lower().replace("\u2019", "'").splitlines()
        if any(_asks(row, rows[number + 1 :] + later) for number, row in enumerate(rows)):
            return paragraph
        later = rows + later
        passed += bool(_CODE_OR_ADDRESS.sub("", paragraph).strip() and not _is_list(paragraph))
        if passed == _PARAGRAPHS:
            break
    return None


def _is_list(paragraph: str) -> bool:
    return bool(_LIST_ITEM.match(paragraph))


def _asks(row: str, later_rows: list[str]) -> bool:
    """Whether a row of a reply asks the person for something, given the rows that follow it."""
    phrases = _phrases()
    sentences = _SENTENCE.findall(row.rstrip("*_) "))
    has_menu = len(later_rows) > 1 and all(map(_is_list, later_rows[:2]))
    # A question in a list that prose follows, as in a checklist, is seldom for the person.
    is_aside = _is_list(row) and not all(map(_is_list, later_rows))
    for number, sentence in enumerate(sentences):
        is_offer = bool(phrases["offers"].search(sentence))
        rest = " ".join(sentences[number + 1 :] + later_rows).strip()
        if not sentence.endswith(_MARKS):
            if phrases["needs"].search(sentence) and not is_offer:
                return True
        elif not (rest and _is_rhetorical(sentence, rest, is_aside=is_aside)):
            offers_menu = has_menu and number == len(sentences) - 1
            if offers_menu or not is_offer or phrases["decisions"].search(sentence):
                return True
    return False


def _is_rhetorical(question: str, rest: str, *, is_aside: bool) -> bool:
    """Whether a question that more text follows is one that the reply deals with by itself."""
    phrases = _phrases()
    if phrases["addressed"].search(question):
        return False
    is_answered = phrases["rhetorical"].search(question) or phrases["answers"].search(rest)
    return is_aside or bool(is_answered)
