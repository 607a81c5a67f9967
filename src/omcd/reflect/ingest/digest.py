"""Streams the new lines of one transcript into the ledger."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from msgspec.structs import replace

from omcd.base.redact import redact
from omcd.base.wording import clip
from omcd.host.values import as_text
from omcd.model.facts import Record
from omcd.reflect.ingest.fixes import CALLS_FOLLOWED, MOST_WORDS, Failed, failed_command, follow
from omcd.reflect.ingest.ledger import Cursor, Excerpt, Ledger
from omcd.reflect.ingest.refusals import Refused, find_refusal, form_that_worked
from omcd.reflect.ingest.sources import EDITING_TOOLS, READING_TOOLS, SHELL_TOOLS, SOURCES
from omcd.transcripts.entries import Call, Command, Entry, Place, Prompt, Reply, Result
from omcd.transcripts.reader import EntryReader, FileOffset

# A session that begins so is the claude analyser's own. Being first, it also keeps any input
# from being taken for a slash command.
PREAMBLE = "omcd reflect: find the recurring mistakes in these session digests."
_PROMPT_LENGTH = 1000
_ERROR_LENGTH = 700
_TARGET_LENGTH = 400
_TARGET_KEYS = ("command", "file_path", "notebook_path", "path", "skill", "subagent_type", "uri")
_OPEN_CALLS_KEPT = 64
_ENTRIES_PER_FLUSH = 2000
# Programs post events as prompts, with no mark but a tag around the whole.
_POSTED = re.compile(r"<([\w-]+)[ >].*</\1>\s*\Z", re.DOTALL)
_BLOCKED = re.compile(r"PreToolUse:\S+ hook error: (?!.*omcd)(?:\[.*?\]: )?(.+)")


def _tidy(text: str) -> str:
    """Redact, and replace what is not valid Unicode."""
    return redact(text).encode(errors="replace").decode()


def _head_and_tail(text: str, length: int) -> str:
    """Cut the middle out of a long output. What went wrong stands at one end."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}\n…\n{text[-(length // 2 - 3) :]}"


def _target_of(arguments: Record) -> str:
    target = next(filter(None, (as_text(arguments.get(key)) for key in _TARGET_KEYS)), "")
    return clip(_tidy(target), _TARGET_LENGTH)


def _are_siblings(one: str, other: str) -> bool:
    return one != other and os.path.dirname(one) == os.path.dirname(other)


class Digester:
    def __init__(
        self, ledger: Ledger, path: str, cursor: Cursor, written_at: datetime, now: datetime
    ) -> None:
        self._ledger = ledger
        self._path = path
        self._cursor = cursor
        self._written_at = written_at
        self._now = now
        self._calls: dict[str, Call] = {
            call_id: Call(None, 0, call_id, tool, json.dumps({"command": target}).encode())
            for call_id, (tool, target) in cursor.open_calls.items()
        }
        self._has_replied, self._last_message_id = cursor.has_replied, cursor.last_message_id
        self._message_ids = {cursor.last_message_id}
        # A fork or a rewritten file begins with what has been read; the rest needs no look-up.
        self._may_be_copy = True
        self._cwd = cursor.cwd or ""
        self._is_headless = False  # Then its prompts are a program's.
        self._start_batch()

    def _start_batch(self) -> None:
        self._keys: list[str] = []
        self._entries = self._messages = 0
        self._began_at: datetime | None = None
        self._tallies: dict[date, list[int]] = defaultdict(lambda: [0, 0])
        self._excerpts: list[tuple[datetime, Excerpt]] = []

    def read(self) -> int:
        """Digest what is new, move the cursor on, and return the number of bad lines."""
        cursor = self._cursor
        after = FileOffset(cursor.offset, cursor.anchor)
        reader = EntryReader(SOURCES[cursor.source], cursor.session, self._path, after)
        takers: dict[type[Entry], Callable[[Any], None]] = {
            Call: self._take_call,
            Result: self._take_result,
            Reply: self._take_reply,
            Prompt: self._take_prompt,
            Command: self._take_slash_command,
            Place: self._take_place,
        }
        for entry in reader:
            if take := takers.get(type(entry)):
                take(entry)
            if cursor.skipped:
                return 0
            if self._entries >= _ENTRIES_PER_FLUSH:
                self._flush()
        self._flush()
        cursor.offset, cursor.anchor = reader.position
        cursor.open_calls = {c.id: [c.tool, _target_of(c.input)] for c in self._calls.values()}
        cursor.has_replied, cursor.last_message_id = self._has_replied, self._last_message_id
        return reader.bad_lines

    def _take_call(self, call: Call) -> None:
        self._calls[call.id] = call
        if len(self._calls) > _OPEN_CALLS_KEPT:
            del self._calls[next(iter(self._calls))]

    def _take_slash_command(self, typed: Command) -> None:
        if arguments := typed.text.partition(" ")[2]:
            self._take_prompt(Prompt(typed.at, typed.offset, f"{typed.at} {typed.text}", arguments))

    def _take_place(self, place: Place) -> None:
        if place.is_headless is not None:
            self._is_headless = place.is_headless

    def _is_new(self, entry: Prompt | Reply | Result) -> bool:
        if entry.key:
            if self._may_be_copy and self._ledger.has_seen(entry.key):
                return False
            self._may_be_copy = False
            self._keys.append(entry.key)
        self._entries += 1
        if self._began_at is None:
            self._began_at = self._time_of(entry)
        return True

    def _time_of(self, entry: Prompt | Reply | Result) -> datetime:
        return entry.at or self._written_at

    def _take_reply(self, reply: Reply) -> None:
        if self._cursor.is_subagent or reply.is_subagents:
            return
        self._has_replied = True
        if reply.message_id is None or reply.message_id not in self._message_ids:
            self._message_ids.add(reply.message_id)
            self._last_message_id = reply.message_id
            self._messages += self._is_new(reply)

    def _take_prompt(self, prompt: Prompt) -> None:
        if self._cursor.is_subagent or not self._is_new(prompt):
            return
        if not self._has_replied and prompt.text.startswith(PREAMBLE):
            self._cursor.skipped = "analyser"
            return
        self._messages += 1
        if self._is_headless or _POSTED.match(prompt.text):
            return
        text = clip(_tidy(prompt.text), _PROMPT_LENGTH)
        excerpt = Excerpt("prompt", text) if self._has_replied else Excerpt("opening", text)
        self._note(prompt, excerpt)

    def _note(self, entry: Prompt | Result, excerpt: Excerpt) -> None:
        self._excerpts.append((self._time_of(entry), replace(excerpt, source=self._cursor.source)))

    def _take_result(self, result: Result) -> None:
        call = self._calls.pop(result.call_id, None)
        if not self._is_new(result):
            return
        tally = self._tallies[self._time_of(result).date()]
        tally[0] += 1
        tally[1] += bool(result.error)
        cursor = self._cursor
        if call and call.tool in EDITING_TOOLS:
            cursor.refused = cursor.failed = None  # The edit may be what helps.
        if call and call.tool in SHELL_TOOLS and self._take_command(result, call):
            cursor.failed = None
            return
        if not (result.error or result.feedback or cursor.failed):
            return
        tool, target = (_tidy(call.tool), _target_of(call.input)) if call else ("", "")
        error = _tidy(result.error) if result.error else ""
        if call and (error or cursor.failed):
            self._follow(result, call, target, error)
        if blocked := _BLOCKED.match(error):
            said = clip(blocked[1].strip(), _TARGET_LENGTH)
            refusal = "block", tool, said
            self._note(result, Excerpt("refusal", said, tool, target, refusal=refusal))
        elif error:
            text, folder = _head_and_tail(error, _ERROR_LENGTH), self._folder_of(result, call)
            self._note(result, Excerpt("failure", text, tool, target, folder))
        elif result.feedback:
            text = clip(_tidy(result.feedback), _PROMPT_LENGTH)
            self._note(result, Excerpt("rejection", text, tool, target))

    def _follow(self, result: Result, call: Call, target: str, error: str) -> None:
        """Keep the last failed call, and note what fixes it. Both texts come redacted."""
        cursor, failed = self._cursor, self._cursor.failed
        is_shell = call.tool in SHELL_TOOLS
        if error and is_shell:
            cursor.failed = failed_command(call.tool, target, _head_and_tail(error, _ERROR_LENGTH))
        elif error:
            line = clip(error, _TARGET_LENGTH)
            cursor.failed = (
                Failed(tool=call.tool, words=[target], line=line)
                if call.tool in READING_TOOLS
                else None
            )
        elif failed and not result.declined:
            failed.calls += 1
            asked, folder = " ".join(failed.words), self._folder_of(result, call)
            excerpt = Excerpt("failure", failed.line, failed.tool, asked, folder)
            if call.tool == failed.tool and is_shell and (fix := follow(failed, target)):
                self._note(
                    result, replace(excerpt, kind="refusal", refusal=fix[:3], worked=fix.worked)
                )
            elif {call.tool, failed.tool} <= READING_TOOLS and _are_siblings(target, asked):
                self._note(result, replace(excerpt, worked=os.path.basename(target)))
            elif failed.calls < CALLS_FOLLOWED:
                return
            cursor.failed = None

    def _folder_of(self, result: Result, call: Call | None) -> str:
        given = as_text(call.input.get("workdir")) if call else None
        return _tidy(given or result.folder or self._cwd)

    def _take_command(self, result: Result, call: Call) -> bool:
        """Note a shell command's refusal, or what worked instead. Say if it was refused."""
        cursor, command = self._cursor, as_text(call.input.get("command")) or ""
        output = result.error or result.text
        # Once more when redacted, so that no piece of a credential is kept as a word.
        if find_refusal(command, output) and (
            refused := find_refusal(_tidy(command), _tidy(output))
        ):
            if (
                refused.kind == "folder"
                and cursor.failed
                and "cd" in cursor.failed.line.replace(":", " ").split()
            ):
                return True  # The `cd` that has just failed is the fault.
            words = [clip(word, _TARGET_LENGTH) for word in refused.words[:MOST_WORDS]]
            cursor.refused = replace(refused, words=words, line=clip(refused.line, _TARGET_LENGTH))
            cursor.calls_since_refusal = 0
            self._note_refusal(result, call, cursor.refused, None)
            return True
        if cursor.refused and not result.declined:
            worked = None if result.error else form_that_worked(cursor.refused, _tidy(command))
            if worked is not None:
                self._note_refusal(result, call, cursor.refused, worked)
            cursor.calls_since_refusal += 1
            if worked is not None or cursor.calls_since_refusal == CALLS_FOLLOWED:
                cursor.refused = None
        return False

    def _note_refusal(
        self, result: Result, call: Call, refused: Refused, worked: str | None
    ) -> None:
        target = clip(" ".join(refused.words), _TARGET_LENGTH)
        about = refused.kind, refused.subject, clip(refused.culprit, _TARGET_LENGTH)
        folder = self._folder_of(result, call)
        excerpt = Excerpt("refusal", refused.line, call.tool, target, folder)
        self._note(result, replace(excerpt, refusal=about, worked=worked))

    def _flush(self) -> None:
        if self._began_at:
            self._ledger.add(
                self._cursor.session,
                keys=self._keys,
                messages=self._messages,
                began_at=self._began_at,
                tallies=self._tallies,
                excerpts=self._excerpts,
                now=self._now,
            )
        self._start_batch()
