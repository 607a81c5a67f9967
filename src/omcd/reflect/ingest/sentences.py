"""The sentences that a person typed in a prompt, in any language, without what was pasted."""

import re
import textwrap
from collections.abc import Iterator

from omcd.reflect.ingest.pieces import SAID, Piece, id_of

# People write before and after what they paste, so this many sentences at each end always count.
_OUTER_SENTENCES = 10
_OUTER_BESIDE_A_PASTE = 3
_LONGEST_SENTENCE = 400
_LINES_READ_AT_EACH_END = 100
_FEWEST_BYTES = 4
_LEAST_PROSE = 0.5

_FENCED = re.compile(r"^ *```.*?^ *```|```[^\n]*?```", re.DOTALL | re.MULTILINE)
_LIST_MARK = re.compile(r"^(?:[-*+•]|\d{1,2}[.)]|#{1,6}) +(?:\[[ x]\] +)?")
# How a line of a program's output, a table, a diff or a quotation begins or ends.
_PASTED_LINE = re.compile(
    r"\s*(?:[>|$❯➜│┃⎿⏺●✓✗─═{}\]]|[-+=]{3}|@@|//|/\*|at \S+ ?\(|at [\w.$]+:\d|File \"|Traceback "  # noqa: RUF001
    r"|\[?\d{4}[-/]\d\d[-/]\d\d|\[?\d\d:\d\d:\d\d|\S+\.\w+:\d+(?::\d+)?:|\"[\w-]+\":"
    r"|[-+](?:\t| {2})"
    r"|\[?(?:DEBUG|INFO|WARN(?:ING)?|ERROR|FAIL(?:ED)?|PASS(?:ED)?|npm (?:ERR|WARN))\b)"
    r"|\t| {5}| +[^\s\d*+•-].*[^\w.!?]$|.*(?:[{}]|\);|\w {4,}\S.*|\w\t.*)$"
)
_SENTENCE_END = re.compile(r"(?<!\b\w\.\w\.)(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])")
_PLAIN_WORD = re.compile(r"\W{0,3}[^\s\d_/\\=(){}<>\[\]|]+\W{0,3}")
_NAMED = re.compile(r"`[^`]+`|https?://\S+|(?<!\S)[@~.]?[\w.-]*/\S+")
_GO_AHEAD_WORDS = frozenset(
    """a agree agreed ahead all alright and awesome carry continue cool correct do done fine go
    going good got great hello hey hi hm hmm it keep let lets lgtm looks me nice no nope now ok okay
    on perfect please proceed right s sounds sure thank thanks that then this thx to y yea yeah yep
    yes you yup""".split()  # noqa: SIM905
)


def sentences_in(prompt: str) -> Iterator[Piece]:
    lines = _FENCED.sub("\n", prompt).splitlines()
    del lines[_LINES_READ_AT_EACH_END:-_LINES_READ_AT_EACH_END]
    # A prompt of one line was typed, whatever it looks like.
    typed = [line for line in lines if not _PASTED_LINE.match(line)] if lines[1:] else lines
    found = [each for line in typed for each in _sentences(line) if _says_something(each)]
    pasted = sum(bool(line.strip()) for line in set(lines).difference(typed))
    outer = _OUTER_BESIDE_A_PASTE if pasted > _OUTER_BESIDE_A_PASTE else _OUTER_SENTENCES
    inner = range(outer, len(found) - outer)
    for place, sentence in enumerate(found):
        yield Piece(id_of(SAID, sentence), sentence, is_inner=place in inner)


def _sentences(line: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(_LIST_MARK.sub("", " ".join(line.split()))):
        # Wrapped and not cut, since a request may stand at the end of a text with no full stop.
        is_long = len(sentence) > _LONGEST_SENTENCE
        yield from textwrap.wrap(sentence, _LONGEST_SENTENCE) if is_long else [sentence]


def _says_something(sentence: str) -> bool:
    # Count a command, a path or a URL as one ordinary word.
    prose = _NAMED.sub("it", sentence) if "/" in sentence or "`" in sentence else sentence
    words = re.findall(r"[^\W\d]+", prose.casefold())
    if _GO_AHEAD_WORDS.issuperset(words) or len("".join(words).encode()) < _FEWEST_BYTES:
        return False
    parts = prose.split()
    plain = sum(p.isalpha() or not p.isascii() or bool(_PLAIN_WORD.fullmatch(p)) for p in parts)
    return plain > _LEAST_PROSE * len(parts)
