"""Corrections that a person keeps repeating in nearly the same words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from omcd.reflect.ingest.ledger import Signal

PATTERN_PREFIX = "correction:"
_LONGEST = 300
_FEWEST_WORDS = 2
_CANDIDATES_COMPARED = 8
_FILED_PER_WORD = 200
# People also repeat "commit and push". It takes one of these to make a prompt a correction.
_CUE = re.compile(
    r"^(no|nope|actually|wait)\b|n['\u2019]t\b|\b(dont|not|never|always|instead|stop|wrong|"
    r"why (did|are|do) you|you (forgot|missed|keep|should|must|need)|we (use|prefer)|"
    r"i (said|told)|remember|rather than)\b",
    re.IGNORECASE,
)
_FILLER = re.compile(
    "a|actually|again|an|and|are|be|but|do|for|here|i|in|is|it|just|no|nope|now|of|ok|okay|on"
    "|please|so|that|the|this|to|wait|we|you"
)
_NEGATIONS = frozenset({"not", "never", "stop"})
_NO_ADVICE = re.compile(
    "not|never|stop|that's|it's|what|right|wrong|work|working|still|yet|does|did|asked|meant"
)


def words_of(signal: Signal) -> tuple[str, ...] | None:
    """The words that identify a correction, or None if the signal is not one."""
    if signal.kind not in ("prompt", "rejection") or len(signal.text) > _LONGEST:
        return None
    if signal.kind == "prompt" and not _CUE.search(signal.text):
        return None
    text = re.sub(r"n't\b|(?<=\bdo)nt\b", " not", signal.text.casefold().replace("\u2019", "'"))
    words = tuple(w for w in re.findall(r"\w+(?:[-./']\w+)*", text) if not _FILLER.fullmatch(w))
    # "No, that's not right" recurs as well, but there is nothing in it to write down.
    advice = {word for word in words if not _NO_ADVICE.fullmatch(word)}
    return words if len(advice) >= _FEWEST_WORDS else None


class Corrections:
    """Gives near-identical wordings the same pattern, which is that of the first one seen."""

    def __init__(self, known_patterns: Iterable[str], similarity: float) -> None:
        self._similarity = similarity
        self._known: set[tuple[str, ...]] = set()
        self._with_word: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for pattern in known_patterns:
            if pattern.startswith(PATTERN_PREFIX):
                self._add(tuple(pattern.removeprefix(PATTERN_PREFIX).split("+")))

    def _add(self, words: tuple[str, ...]) -> None:
        self._known.add(words)
        for word in dict.fromkeys(words):
            # A word that is everywhere narrows nothing down, and would make this quadratic.
            if len(self._with_word[word]) < _FILED_PER_WORD:
                self._with_word[word].append(words)

    def pattern_of(self, words: tuple[str, ...]) -> str:
        if words not in self._known:
            words = self._nearest(words) or words
        if words not in self._known:
            self._add(words)
        return PATTERN_PREFIX + "+".join(words)

    def _nearest(self, words: tuple[str, ...]) -> tuple[str, ...] | None:
        shared = Counter(other for word in dict.fromkeys(words) for other in self._with_word[word])
        for other, _ in shared.most_common(_CANDIDATES_COMPARED):
            is_same_sense = _NEGATIONS.isdisjoint(words) == _NEGATIONS.isdisjoint(other)
            if is_same_sense and SequenceMatcher(None, words, other).ratio() >= self._similarity:
                return other
        return None
