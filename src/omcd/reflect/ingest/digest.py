"""Turns a transcript's new entries into excerpts for the rules, and pieces for a model."""

import json
import os
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from omcd.base.redact import redact, redact_eagerly
from omcd.base.wording import clip
from omcd.host.values import as_text
from omcd.model.facts import Record
from omcd.reflect.ingest.failed_calls import (
    CALLS_FOLLOWED,
    Unfixed,
    acting_parts,
    as_shown,
    failed_call,
    fix_for_rules,
    named_error,
    what_worked,
)
from omcd.reflect.ingest.ledger import Batch, Cursor, Excerpt, Ledger
from omcd.reflect.ingest.pieces import Piece
from omcd.reflect.ingest.refusals import (
    TEST_REPORT,
    Refused,
    ends_of,
    find_refusal,
    form_that_worked,
    full_path,
)
from omcd.reflect.ingest.sentences import sentences_in
from omcd.reflect.ingest.sources import EDITING_TOOLS, READING_TOOLS, SHELL_TOOLS
from omcd.reflect.quoting import with_tilde
from omcd.transcripts.entries import Call, Entry, Place, Prompt, Reply, Result, SlashCommand

# Each request of the `claude` analyser starts with this, so that reflect can skip its own sessions,
# and so that Claude Code never takes a request for a slash command.
PREAMBLE = "omcd reflect: find the recurring mistakes in these session digests."
_PROMPT_LENGTH = 1000
_ERROR_LENGTH = 700
_TARGET_LENGTH = 400
_TARGET_KEYS = ("command", "file_path", "notebook_path", "path", "skill", "subagent_type", "uri")
_MOST_WORDS = 40
_OPEN_CALLS_KEPT = 64
_ENTRIES_PER_FLUSH = 2000
# Some programs post events as prompts. Their only mark is one tag around the whole text.
_POSTED = re.compile(r"<([\w-]+)[ >].*</\1>\s*\Z", re.DOTALL)
_BLOCKED = re.compile(r"PreToolUse:\S+ hook error: (?!.*omcd)(?:\[.*?\]: )?(.+)")


def _tidy(text: str) -> str:
    """Redact, and replace what is not valid Unicode."""
    return redact_eagerly(text).encode(errors="replace").decode()


@lru_cache(maxsize=64)  # A session names the same few tools and folders again and again.
def _tidy_name(name: str) -> str:
    """As `_tidy`, for the name of a tool or a folder, in which an id is no secret."""
    return redact(name).encode(errors="replace").decode()


def _head_and_tail(text: str, length: int) -> str:
    """Cut the middle out of a long output, since the error is at its start or its end."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}\n…\n{text[-(length // 2 - 3) :]}"


def _target_of(arguments: Record) -> str:
    target = next(filter(None, (as_text(arguments.get(key)) for key in _TARGET_KEYS)), "")
    return clip(_tidy(target), _TARGET_LENGTH)


def _are_siblings(one: str, other: str) -> bool:
    return one != other and os.path.dirname(one) == os.path.dirname(other)


class Digester:
    def __init__(self, ledger: Ledger, cursor: Cursor, written_at: datetime, now: datetime) -> None:
        self._ledger = ledger
        self._cursor = cursor
        self._written_at = written_at
        self._at = written_at  # The time of the entry that is being digested.
        self._now = now
        self._calls: dict[str, Call] = {
            call_id: Call(None, 0, call_id, tool, json.dumps({"command": target}).encode())
            for call_id, (tool, target) in cursor.open_calls.items()
        }
        self._message_ids = {cursor.last_message_id}
        # A fork or a rewritten file starts with entries that were read before. Look up only those.
        self._may_be_copy = True
        self._cwd = cursor.cwd or ""
        self._is_headless = False  # A headless session's prompts come from a program.
        self._batch = Batch()

    def take(self, entries: Iterable[Entry]) -> None:
        """Digest the new entries, and keep in the cursor what later entries may refer back to."""
        cursor = self._cursor
        takers: dict[type[Entry], Callable[[Any], None]] = {
            Call: self._take_call,
            Result: self._take_result,
            Reply: self._take_reply,
            Prompt: self._take_prompt,
            SlashCommand: self._take_slash_command,
            Place: self._take_place,
        }
        for entry in entries:
            if take := takers.get(type(entry)):
                take(entry)
            if cursor.skipped:
                return
            if self._batch.entries >= _ENTRIES_PER_FLUSH:
                self._flush()
        self._flush()
        cursor.open_calls = {c.id: [c.tool, _target_of(c.input)] for c in self._calls.values()}

    def _take_call(self, call: Call) -> None:
        self._calls[call.id] = call
        if len(self._calls) > _OPEN_CALLS_KEPT:
            del self._calls[next(iter(self._calls))]

    def _take_slash_command(self, typed: SlashCommand) -> None:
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
            self._batch.keys.append(entry.key)
        self._batch.entries += 1
        self._at = entry.at or self._written_at
        self._batch.began_at = self._batch.began_at or self._at
        return True

    def _take_reply(self, reply: Reply) -> None:
        if self._cursor.is_subagent or reply.is_subagents:
            return
        self._cursor.has_replied = True
        if reply.message_id is None or reply.message_id not in self._message_ids:
            self._message_ids.add(reply.message_id)
            self._cursor.last_message_id = reply.message_id
            self._batch.messages += self._is_new(reply)

    def _take_prompt(self, prompt: Prompt) -> None:
        if self._cursor.is_subagent or not self._is_new(prompt):
            return
        if not self._cursor.has_replied and prompt.text.startswith(PREAMBLE):
            self._cursor.skipped = "analyser"
            return
        self._batch.messages += 1
        if self._is_headless or _POSTED.match(prompt.text):
            return
        self._note_typed(Excerpt("prompt" if self._cursor.has_replied else "opening", prompt.text))

    def _note_typed(self, typed: Excerpt) -> None:
        text = _tidy(typed.text)
        self._note(typed, text=clip(text, _PROMPT_LENGTH))
        for sentence in sentences_in(text):
            self._keep(sentence)

    def _keep(self, piece: Piece) -> None:
        texts = piece.text, piece.command, piece.next
        text, command, fix = (each and with_tilde(each, self._cwd) for each in texts)
        piece = replace(piece, text=text, command=command, next=fix, source=self._cursor.source)
        self._batch.pieces.append((self._at, piece))

    def _note(self, excerpt: Excerpt, **fields: object) -> None:
        excerpt = replace(excerpt, source=self._cursor.source, **fields)
        self._batch.excerpts.append((self._at, excerpt))

    def _take_result(self, result: Result) -> None:
        call = self._calls.pop(result.call_id, None)
        if not self._is_new(result):
            return
        tally = self._batch.tallies[self._at.date()]
        tally[0] += 1
        tally[1] += bool(result.error)
        refused = self._take_outcome(result, call) if call else None
        if not refused and (result.error or result.feedback):
            self._note_failure(result, call)

    def _take_outcome(self, result: Result, call: Call) -> Refused | None:
        """Keep a call that failed, or see what it has fixed. Return a command's refusal."""
        cursor = self._cursor
        output = result.error or ""
        refused = None
        if call.tool in EDITING_TOOLS:
            cursor.refused = None  # If a command works now, the edit may be why.
            cursor.unfixed = []
        elif call.tool in SHELL_TOOLS:
            output = output or result.text
            refused = self._take_command(result, call, output)
        if result.declined or result.is_cancelled:
            return refused
        if output and (line := named_error(call, result, output, refused)):
            tool, target = _tidy_name(call.tool), _target_of(call.input)
            piece = failed_call(tool, target, _tidy(line), self._folder_of(result, call))
            self._keep(piece)
            is_red_test = bool(TEST_REPORT.search(ends_of(output)))
            unfixed = Unfixed(piece, is_red_test, awaits_rules=bool(result.error) and not refused)
            cursor.unfixed = [*cursor.unfixed[1 - CALLS_FOLLOWED :], unfixed]
        elif cursor.unfixed:
            for each in cursor.unfixed:
                self._look_for_fix(each, result, call)
                each.calls += 1
            cursor.unfixed = [each for each in cursor.unfixed if each.calls < CALLS_FOLLOWED]
        return refused

    def _note_failure(self, result: Result, call: Call | None) -> None:
        tool, target = (_tidy_name(call.tool), _target_of(call.input)) if call else ("", "")
        error = _tidy(result.error) if result.error else ""
        if blocked := _BLOCKED.match(error):
            said = clip(blocked[1].strip(), _TARGET_LENGTH)
            self._note(Excerpt("refusal", said, tool, target, refusal=("block", tool, said)))
        elif error:
            text, folder = _head_and_tail(error, _ERROR_LENGTH), self._folder_of(result, call)
            self._note(Excerpt("failure", text, tool, target, folder))
        elif result.feedback:
            self._note_typed(Excerpt("rejection", result.feedback, tool, target))

    def _look_for_fix(self, unfixed: Unfixed, result: Result, call: Call) -> None:
        """Compare a call that worked with a failure, if both are commands or both read a file."""
        failed = unfixed.piece
        tools = {call.tool, failed.tool}
        are_commands = tools <= SHELL_TOOLS
        if not (are_commands or tools <= READING_TOOLS):
            return
        folder = self._folder_of(result, call)
        target = as_shown(call.tool, _target_of(call.input), folder)
        if unfixed.awaits_rules and unfixed is self._cursor.unfixed[-1]:
            excerpt = Excerpt("failure", failed.text, failed.tool, failed.command, folder)
            if are_commands and (fix := fix_for_rules(unfixed, target)):
                self._note(excerpt, kind="refusal", refusal=fix[0], worked=fix[1])
                unfixed.awaits_rules = False
            elif not are_commands and _are_siblings(target, failed.command):
                self._note(excerpt, worked=os.path.basename(target))
                unfixed.awaits_rules = False
        if call.tool == failed.tool and not failed.next and (shown := what_worked(unfixed, target)):
            unfixed.piece = replace(failed, next=shown)
            self._keep(unfixed.piece)
        if are_commands and acting_parts(target):
            unfixed.since += (target,)

    def _folder_of(self, result: Result, call: Call | None) -> str:
        given = as_text(call.input.get("workdir")) if call else None
        return _tidy_name(given or result.folder or self._cwd)

    def _take_command(self, result: Result, call: Call, output: str) -> Refused | None:
        """Note and return a command's refusal, or note that it fixed the last refused one."""
        cursor, command = self._cursor, as_text(call.input.get("command")) or ""
        # The second look is at redacted text, so that no part of a credential is kept as a word.
        refused = find_refusal(command, output) and find_refusal(_tidy(command), _tidy(output))
        if refused:
            last_error = cursor.unfixed[-1].piece.text if cursor.unfixed else ""
            if refused.kind == "folder" and "cd" in last_error.replace(":", " ").split():
                return refused  # The `cd` that has just failed is the fault.
            words = [clip(word, _TARGET_LENGTH) for word in refused.words[:_MOST_WORDS]]
            cursor.refused = replace(refused, words=words, line=clip(refused.line, _TARGET_LENGTH))
            cursor.calls_since_refusal = 0
            self._note_refusal(result, call, cursor.refused, None)
        elif cursor.refused and not result.declined:
            self._follow_refusal(result, call, cursor.refused, command)
        return refused

    def _follow_refusal(self, result: Result, call: Call, refused: Refused, command: str) -> None:
        cursor = self._cursor
        cursor.calls_since_refusal += 1
        # Finding a program may take many calls, and its path is proof however late it comes.
        is_soon = cursor.calls_since_refusal <= CALLS_FOLLOWED
        if result.error or not (is_soon or full_path(refused, command)):
            return
        worked = form_that_worked(refused, _tidy(command))
        if worked is not None and not named_error(call, result, result.text, None):
            self._note_refusal(result, call, refused, worked)
            cursor.refused = None

    def _note_refusal(
        self, result: Result, call: Call, refused: Refused, worked: str | None
    ) -> None:
        target = clip(" ".join(refused.words), _TARGET_LENGTH)
        about = refused.kind, refused.subject, clip(refused.culprit, _TARGET_LENGTH)
        folder = self._folder_of(result, call)
        excerpt = Excerpt("refusal", refused.line, call.tool, target, folder)
        self._note(excerpt, refusal=about, worked=worked)

    def _flush(self) -> None:
        self._ledger.add(self._cursor.session, self._batch, self._now)
        self._batch = Batch()
