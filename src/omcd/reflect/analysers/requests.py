"""What a person asks for after the agent has spoken, in whatever words."""

import re
from collections.abc import Iterable, Iterator

from omcd.config.settings import RequestKind, shipped_requests
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.analysers.protocol import Clue, Description, History
from omcd.reflect.ingest.ledger import Queued

_WEIGHT = 0.85
_WEIGHT_IF_STATED = 0.65
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
# Further on, a message is mostly something that was pasted.
_LENGTH_SEARCHED = 500
# What comes after these is waived, or only supposed.
_WAIVER = re.compile(
    r"\b(do ?n.?t|do not|no need (to|for)|never|skip|without|stop|ignore|(if|when) (i|we|someone))"
    r"\b( \w+){0,3} $",
    re.IGNORECASE,
)


class Requests:
    prefix = "request:"

    def __init__(self, instructions: Instructions, added: Iterable[RequestKind]) -> None:
        self._instructions = instructions
        self._kinds = {kind.name: kind for kind in (*shipped_requests(), *added)}
        self._asks = {
            name: [re.compile(pattern, re.IGNORECASE) for pattern in kind.asks]
            for name, kind in self._kinds.items()
        }

    def asked_in(self, text: str) -> Iterator[Clue]:
        """A sentence counts for the first kind that it fits."""
        for sentence in _SENTENCE_END.split(_CODE_BLOCK.sub("", text)[:_LENGTH_SEARCHED]):
            if name := next((name for name in self._kinds if self._is_asked(name, sentence)), None):
                yield Clue(self.prefix + name, sentence)

    def _is_asked(self, name: str, sentence: str) -> bool:
        for shape in self._asks[name]:
            if (found := shape.search(sentence)) and not _WAIVER.search(sentence[: found.start()]):
                unless = self._kinds[name].unless
                return not (unless and re.search(unless, sentence, re.IGNORECASE))
        return False

    def notice(self, queued: Queued) -> Iterable[Clue]:
        return (
            self.asked_in(queued.signal.text)
            if queued.signal.kind in ("prompt", "rejection")
            else ()
        )

    def describe(self, history: History) -> Description | None:
        if (kind := self._kinds.get(history.pattern.removeprefix(self.prefix))) is None:
            return None
        sources = history.details.get("sources", [])
        verb = "You keep asking" if history.sessions > 1 else "In one session you asked"
        title = f"{verb} agents {kind.wish}" if kind.wish else f"{verb} for this: {kind.rule}"
        if file := self._instructions.stating([re.escape(kind.rule), *kind.stated], sources):
            title += f", though {file} says so already; try {kind.enforce} instead"
            return Description(title, _WEIGHT_IF_STATED, is_over=history.written_since(file))
        return Description(
            title, _WEIGHT, self._instructions.adding(kind.rule, sources, kind.heading)
        )
