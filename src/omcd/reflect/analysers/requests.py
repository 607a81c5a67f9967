"""What a person keeps asking for besides the task itself, in whatever words."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from zlib import crc32

from omcd.config.settings import RequestKind, shipped_requests
from omcd.reflect.analysers.detection import Description, History, Match
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.findings.finding import Finding, Patch
from omcd.reflect.ingest.ledger import Queued

_WEIGHT = 0.85
_WEIGHT_IF_STATED = 0.65
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
# Past this many characters, a prompt is mostly pasted text.
_LENGTH_SEARCHED = 500
# After these words, a request is being waived or only supposed.
_WAIVER = re.compile(
    r"\b(do ?n.?t|do not|no need (to|for)|never|skip|without|stop|ignore|(if|when) (i|we|someone))"
    r"\b( \w+){0,3} $",
    re.IGNORECASE,
)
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


def are_alike(texts: Iterable[str]) -> bool:
    """Whether all the texts share the stem of a word that is not a common one."""
    words = (set(re.findall(r"\w\w+", text.casefold())) - _COMMON for text in texts)
    stems = [{word.removesuffix("s")[:_STEM_LENGTH] for word in each} for each in words]
    return bool(stems and set.intersection(*stems))


class Requests:
    prefix = "request:"

    def __init__(
        self, instructions: Instructions, added: Iterable[RequestKind], known: Iterable[Finding]
    ) -> None:
        self._tasks = {task for finding in known for task in finding.details.get("tasks", ())}
        self._instructions = instructions
        self._kinds = {kind.name: kind for kind in (*shipped_requests(), *added)}
        self._asks = {
            name: [re.compile(pattern, re.IGNORECASE) for pattern in kind.asks]
            for name, kind in self._kinds.items()
        }

    def asked_in(self, text: str) -> Iterator[Match]:
        """The requests in a text. A sentence counts for the first kind that it fits."""
        for sentence in _SENTENCE_END.split(_CODE_BLOCK.sub("", text)[:_LENGTH_SEARCHED]):
            if name := next((name for name in self._kinds if self._is_asked(name, sentence)), None):
                yield Match(self.prefix + name, sentence)

    def _is_asked(self, name: str, sentence: str) -> bool:
        for shape in self._asks[name]:
            if (found := shape.search(sentence)) and not _WAIVER.search(sentence[: found.start()]):
                unless = self._kinds[name].unless
                return not (unless and re.search(unless, sentence, re.IGNORECASE))
        return False

    def matches_in(self, queued: Queued) -> Iterable[Match]:
        kind, text = queued.excerpt.kind, queued.excerpt.text
        if kind != "opening":
            return self.asked_in(text) if kind in ("prompt", "rejection") else ()
        # A first prompt opens with the task. The rest counts once per task, as tasks get repeated.
        task, *added = _SENTENCE_END.split(text.strip(), 1)
        key = f"{crc32(task.casefold().encode()):x}"
        if len(text) > _LENGTH_SEARCHED or key in self._tasks:
            return ()
        matches = [each._replace(details={"tasks": key}) for each in self.asked_in("".join(added))]
        self._tasks.update([key] if matches else [])
        return matches

    def describe(self, history: History) -> Description | None:
        if (kind := self._kinds.get(history.pattern.removeprefix(self.prefix))) is None:
            return None
        sources = history.details.get("sources", [])
        verb = "You keep asking" if history.sessions > 1 else "In one session you asked"
        title = f"{verb} agents {kind.wish}" if kind.wish else f"{verb} for this: {kind.rule}"
        instructions = self._instructions
        file = instructions.file_stating([re.escape(kind.rule), *kind.stated], sources)
        is_about = partial(self._is_asked, kind.name)
        if file := file or instructions.file_with_section(is_about, sources):
            return history.stated_in(file, title, _WEIGHT_IF_STATED, kind.enforce)
        if kind.command and "claude" in sources:
            file = f".claude/commands/{kind.name}.md"
            if file in instructions.texts:
                return Description(title, _WEIGHT_IF_STATED, resolution=f"/{kind.name} exists now")
            title += f"; /{kind.name} would say it for you"
            return Description(title, _WEIGHT, Patch(file, "", f"{kind.command}\n"))
        own = instructions.command_in(history.quotes)
        rule = f"{kind.rule} Use `{own}`." if own else kind.rule
        return Description(title, _WEIGHT, instructions.adding(rule, sources))
