"""What Claude Code's records say was billed."""

from collections.abc import Iterator, Sequence

from omcd.host.reading import Unreadable
from omcd.host.values import as_int, as_list, as_record, as_text
from omcd.model.facts import Record
from omcd.model.spend import UNKNOWN_MODEL, Tokens
from omcd.sessions.claude.home import transcripts_folder
from omcd.sessions.claude.index import TranscriptIndex
from omcd.sessions.entries import Step, Usage
from omcd.sessions.source import EntrySource, Parser

MODEL_CALLS = "subagents/model-calls/calls.jsonl.record"
_ASKING_TOOLS = ("AskUserQuestion", "ExitPlanMode")
_TOKEN_KEYS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
# No request comes near this, and sums of it still fit in SQLite's integers.
_MAX_COUNT = 10**12


def _count(value: object) -> int:
    number = value if type(value) is int else as_int(value) or 0
    return number if 0 <= number < _MAX_COUNT else 0


def _usages(
    key: str, time: object, model: str, usage: Record, step: Step, agent_id: str | None
) -> list[Usage]:
    tokens = Tokens._make(map(_count, map(usage.get, _TOKEN_KEYS)))
    # The split by lifetime may be all zeros, so only the total is trusted.
    for_an_hour = as_record(usage.get("cache_creation")).get("ephemeral_1h_input_tokens", 0)
    searches = as_record(usage.get("server_tool_use")).get("web_search_requests", 0)
    found = [
        Usage(
            key,
            time,
            model,
            tokens,
            min(_count(for_an_hour), tokens.cache_write),
            _count(searches),
            usage.get("speed") == "fast",
            usage.get("inference_geo") == "us",
            step,
            agent_id,
        )
    ]
    for number, part in enumerate(map(as_record, as_list(usage.get("iterations")))):
        if part.get("type") == "advisor_message":
            advisor = as_text(part.get("model")) or UNKNOWN_MODEL
            found += _usages(f"{key}/{number}", time, advisor, part, step, agent_id)
    return found


def _step(content: object) -> Step:
    step = Step.NOTHING
    for block in as_list(content):
        if isinstance(block, dict) and block.get("type") == "tool_use":
            step = max(step, Step.QUESTION if block.get("name") in _ASKING_TOOLS else Step.CALL)
    return step


class _ReplyParser:
    """A reply's records follow each other, and mostly repeat one usage, which is read once."""

    def __init__(self) -> None:
        self._last: tuple[object, object] = None, None
        self._usages: list[Usage] = []

    def __call__(self, record: Record) -> Sequence[Usage]:
        agent_id = None
        if record.get("type") == "progress":  # Older versions kept subagents' replies in these.
            data = as_record(record.get("data"))
            record, agent_id = as_record(data.get("message")), as_text(data.get("agentId"))
        message = record.get("message")
        if record.get("type") != "assistant" or not isinstance(message, dict):
            return ()
        key, usage = message.get("id") or record.get("uuid"), message.get("usage")
        if not isinstance(key, str) or not isinstance(usage, dict):
            return ()
        step = _step(message.get("content"))
        if (key, usage) == self._last:
            if step <= self._usages[0].step:
                return ()
            self._usages = [self._usages[0]._replace(step=step)]
            return self._usages
        time, model = record.get("timestamp"), as_text(message.get("model")) or UNKNOWN_MODEL
        if record.get("isApiErrorMessage") is True:
            return [Usage(key, time, model, Tokens(), step=Step.ERROR, agent_id=agent_id)]
        if model == "<synthetic>":
            return ()
        self._last, self._usages = (key, usage), _usages(key, time, model, usage, step, agent_id)
        return self._usages


class _Replies:
    only_appends = True
    wanted_bytes = b'put_tokens":'

    def parser(self, session: str) -> Parser:  # noqa: ARG002
        return _ReplyParser()


class _ModelCalls:
    """Compactions. One record names the model and a later one the usage, so all are read anew."""

    only_appends = False
    wanted_bytes = b'"model_call"'

    def parser(self, session: str) -> Parser:  # noqa: ARG002
        model = UNKNOWN_MODEL

        def parse(record: Record) -> Sequence[Usage]:
            nonlocal model
            attachment = as_record(record.get("attachment"))
            model = as_text(as_record(attachment.get("sent")).get("model")) or model
            came = as_record(attachment.get("came"))
            key = as_text(record.get("uuid")) or as_text(came.get("requestId"))
            if not came or key is None:
                return ()
            usage = as_record(came.get("usage"))
            return _usages(key, record.get("timestamp"), model, usage, Step.NOTHING, None)

        return parse


def usage_source(path: str) -> EntrySource:
    return _ModelCalls() if path.endswith(MODEL_CALLS) else _Replies()


def files_of(index: TranscriptIndex, session_id: str) -> list[str]:
    """All that may hold a session's usage. May raise Unreadable."""
    with_subfolder = (
        f for f in index.folders_of(session_id) if session_id in index.listings[f].subfolders
    )
    calls = (
        f"{transcripts_folder()}/{folder}/{session_id}/{MODEL_CALLS}" for folder in with_subfolder
    )
    return [*index.main_transcripts(session_id), *index.agent_transcripts(session_id), *calls]


def all_files(index: TranscriptIndex, unreadable: list[str]) -> Iterator[str]:
    unreadable += index.unseen()
    for listing in index.listings.values():
        yield from filter(None, (files.transcript for files in listing.agents.values()))
    for session_id in index.sessions:
        try:
            yield from files_of(index, session_id)
        except Unreadable as problem:
            unreadable.append(str(problem))
