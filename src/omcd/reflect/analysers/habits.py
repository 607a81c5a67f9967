"""Pairs of words that a person often says, and the repository's own texts do not."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

_SHOWN = 5
_LONGEST_PROMPT = 300
_SAMPLE = 20
_STEM_LENGTH = 5
_COMMON = frozenset(
    """a about actually add after again all already also am an and any are as at back be because
    been before being both but by can cant change changes check code commit could did didnt do
    does doesnt doing done dont each else file files fine first fix for from get give go going
    good got great had has have here hmm how i id if ill im in instead into is isnt it its ive
    just keep know last let lets like look looks make makes maybe me mean more much my need needs
    new next no not now of off oh ok okay on one only or other our out over please push really
    right run same see seems sense should so some something sounds still sure take than thanks
    that thats the their them then there these they thing things think this those through time to
    too try up us use used using very want was way we well were what whats when where which while
    who why will with work working works would yeah yep yes yet you your""".split()  # noqa: SIM905
)


class Habit(NamedTuple):
    words: str
    sessions: int


def are_alike(texts: Iterable[str]) -> bool:
    """Whether they all have a telling word in common, in whatever form."""
    words = (set(re.findall(r"\w\w+", text.casefold())) - _COMMON for text in texts)
    stems = [{word.removesuffix("s")[:_STEM_LENGTH] for word in each} for each in words]
    return bool(stems and set.intersection(*stems))


def _pairs(text: str) -> Iterator[str]:
    for clause in re.split(r"[,;:!?()\n]|\.\s", re.sub("['\u2019]", "", text.casefold())):
        words = clause.split()
        telling = [place for place, word in enumerate(words) if word not in _COMMON]
        for first, second in pairwise(telling):
            # One small word may stand between them.
            if second - first <= 2 and (words[first] + words[second]).isalpha():
                yield " ".join(words[first : second + 1])


def find_habits(
    prompts: Iterable[tuple[str, str]],
    documents: Iterable[str],
    is_covered: Callable[[str], bool],
    min_sessions: int,
) -> list[Habit]:
    """The habits in `prompts`, each a session and a text, that no finding covers."""
    said: dict[str, dict[str, str]] = defaultdict(dict)
    for session, text in prompts:
        for pair in _pairs(text) if len(text) <= _LONGEST_PROMPT else ():
            said[pair][session] = text
    written = " ".join(re.findall(r"\w+", " ".join(documents).casefold()))
    ranked = sorted(said.items(), key=lambda item: (-len(item[1]), item[0].count(" "), item[0]))
    habits = (
        (pair, frozenset(texts))
        for pair, texts in ranked
        if len(texts) >= min_sessions
        and pair not in written
        and 2 * sum(map(is_covered, islice(texts.values(), _SAMPLE))) < min(len(texts), _SAMPLE)
    )
    # Pairs that always come together are one habit.
    shown: dict[frozenset[str], Habit] = {}
    for pair, sessions in habits:
        shown.setdefault(sessions, Habit(pair, len(sessions)))
        if len(shown) == _SHOWN:
            break
    return list(shown.values())
