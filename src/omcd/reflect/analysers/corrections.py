"""Corrections that a person keeps repeating in nearly the same words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import chain

from omcd.base.redact import may_give_login
from omcd.base.wording import clip, one_line
from omcd.reflect.analysers.detection import Description, History, Match
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.ingest.ledger import Excerpt

PATTERN_PREFIX = "correction:"
_LONGEST = 300
_FEWEST_WORDS = 2
_CANDIDATES_COMPARED = 8
_FILED_PER_WORD = 50
# People also repeat "commit and push", and "no problem, go ahead". A prompt is a correction only
# if it forbids something, puts one thing in the place of another, or lays blame.
_CUE = re.compile(
    r"(^|[,.;:!] |\b(no|actually|wait|please|but|and|we|you|should) )"
    r"(do ?n.?t|do not|never|always|stop \w+ing)\b(?! (worry|mind|know|care|bother|think|wait))"
    r"|^(no|nope|actually|wait)\W+(use|run|put|keep|write)\b|, not (?!sure|yet|now|bad|at all)\w"
    r"|\b(instead|rather than|(?<!nothing )wrong|why (did|are|do) you|you (forgot|missed|keep)"
    r"|you (should|must)(n.t| not)|we (use|prefer)|i (said|told)|remember to)\b",
    re.IGNORECASE,
)
_FILLER = re.compile(
    "a|actually|again|an|and|are|be|but|do|for|here|i|in|is|it|just|no|nope|now|of|ok|okay|on"
    "|please|so|that|the|this|to|wait|we|you"
)
_LEAD_IN = re.compile(
    r"^(?:(?:no|nope|actually|wait|ok|okay|again|please|remember|and|but)\b[\s,:.!-]*)+",
    re.IGNORECASE,
)
_IMPERATIVE = re.compile(
    r"(?:we )?(?:do ?n.?t|do not|never|always|avoid|prefer|use|run|keep|put|write)\b", re.IGNORECASE
)
# Words that make sense only in their conversation, and signs of more than one statement.
_NEEDS_CONTEXT = re.compile(
    r"\b(?:this|that|these|those|it|them|here|there|now|yet|i|me|my)\b|[?\n]|\[redacted|\. ",
    re.IGNORECASE,
)
# A ban such as "never print a token" speaks of a credential, and gives none.
_PLAIN_BAN = re.compile(r"(?:never|do ?n.?t|do not)(?: (?!use |with |as )[a-z]+)+", re.IGNORECASE)
_WEIGHT = 0.8
_TITLE_LENGTH = 100
_NEGATIONS = frozenset({"not", "never", "stop"})
_NO_ADVICE = re.compile(
    "not|never|stop|that's|it's|what|right|wrong|work|working|still|yet|does|did|asked|meant"
)


def words_of(excerpt: Excerpt) -> tuple[str, ...] | None:
    """The words that identify a correction, or None if the excerpt is not one."""
    if excerpt.kind not in ("prompt", "rejection") or len(excerpt.text) > _LONGEST:
        return None
    if excerpt.kind == "prompt" and not _CUE.search(excerpt.text):
        return None
    text = re.sub(r"n't\b|(?<=\bdo)nt\b", " not", excerpt.text.casefold().replace("\u2019", "'"))
    words = tuple(w for w in re.findall(r"\w+(?:[-./']\w+)*", text) if not _FILLER.fullmatch(w))
    # "No, that's not right" recurs as well, but there is nothing in it to write down.
    advice = {word for word in words if not _NO_ADVICE.fullmatch(word)}
    return words if len(advice) >= _FEWEST_WORDS else None


class Wordings:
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
        own = set(words)
        shared = Counter(chain.from_iterable(self._with_word[w] for w in dict.fromkeys(words)))
        for other, _ in shared.most_common(_CANDIDATES_COMPARED):
            # Skip the slow comparison if too few words are shared for it to succeed.
            in_common = sum(map(own.__contains__, other))
            if 2 * in_common < self._similarity * (len(words) + len(other)):
                continue
            is_same_sense = _NEGATIONS.isdisjoint(words) == _NEGATIONS.isdisjoint(other)
            if is_same_sense and SequenceMatcher(None, words, other).ratio() >= self._similarity:
                return other
        return None


def as_rule(said: str) -> str | None:
    """The correction as a line of the instructions, if it can stand there by itself."""
    text = _LEAD_IN.sub("", one_line(said)).removesuffix(" please").rstrip(" ,.!")
    if not _IMPERATIVE.match(text) or _NEEDS_CONTEXT.search(text):
        return None
    if may_give_login(text) and not _PLAIN_BAN.fullmatch(text):
        return None
    return f"{text[0].upper()}{text[1:]}."


class Corrections:
    prefix = PATTERN_PREFIX

    def __init__(self, instructions: Instructions, known: Iterable[str], similarity: float) -> None:
        self._instructions = instructions
        self._wordings = Wordings(known, similarity)

    def match_in(self, excerpt: Excerpt) -> Match | None:
        words = words_of(excerpt)
        return Match(self._wordings.pattern_of(words), excerpt.text) if words else None

    def describe(self, history: History) -> Description:
        said = clip(one_line(history.quotes[0]), _TITLE_LENGTH) if history.quotes else ""
        if history.sessions == 1:
            return Description(f'In one session you said: "{said}"', _WEIGHT)
        title, sources = f'You keep saying: "{said}"', history.details.get("sources", [])
        if (rule := next(filter(None, map(as_rule, history.quotes)), None)) is None:
            return Description(title, _WEIGHT)
        words = history.pattern.removeprefix(self.prefix).split("+")
        in_order = ".{1,20}".join(rf"\b{re.escape(word)}\b" for word in words)
        if file := self._instructions.file_stating([re.escape(rule[:-1]), in_order], sources):
            return history.stated_in(file, title, _WEIGHT, "a hook")
        return Description(title, _WEIGHT, self._instructions.adding(rule, sources))
