"""Turns each record of a Claude Code transcript into the entries that it stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from omcd.claude.causes import cause_of
from omcd.claude.naming import OPEN_STATUSES, TARGET_FINDERS, TEAM_LEADER, TOOL_KINDS
from omcd.claude.records import (
    RECORD,
    Attachment,
    Block,
    Content,
    Origin,
    Permission,
    Record,
    ToolResult,
)
from omcd.host.jsonl import read_head
from omcd.host.reading import Unreadable
from omcd.host.values import as_folder, as_record, as_time
from omcd.model.spend import UNKNOWN_MODEL, Tokens
from omcd.transcripts.entries import (
    OMCD_LEAD,
    WAKEUP,
    Announcement,
    ApiError,
    Artifact,
    BlockedStop,
    Call,
    Compaction,
    Entry,
    Exit,
    Injected,
    MessageQueued,
    MonitorSet,
    Notice,
    Permissions,
    Place,
    Prompt,
    Reply,
    Request,
    Result,
    SlashCommand,
    Step,
    TaskState,
    Tick,
    TimerSet,
    Title,
    Todos,
    ToolKind,
    TurnEnd,
    Unfamiliar,
    Usage,
    decoded,
    text_of,
)

_NO_OUTCOME = ToolResult()

_STOP_FEEDBACK = "Stop hook feedback:"
_NOTICES = ("<task-notification>", "<teammate-message", "Another Claude session sent a message:")
_INTERRUPT = "[Request interrupted by user"
# What a person did at the terminal without asking the model anything.
_LOCAL = ("<command-", "<local-command-", "<bash-", "Caveat: The messages below were generated")
_PLAN = "Implement the following plan:"  # Claude Code's lead for a plan that a person approved.
_CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^#{1,6} +(\S.*)", re.MULTILINE)
_SUMMARY = "This session is being continued from a previous conversation"
_INJECTED = re.compile(r"<(system-reminder|ide_\w+)>.*?(?:</\1>|\Z)", re.DOTALL)
# The kinds of record that are no step of the conversation.
_BOOKKEEPING = frozenset(
    """
    agent-color agent-name agent-setting ai-title api-request-blob api-request-route
    api-request-shape artifact-autoreact-ledger artifact-comment-monitor atis-latch attachment
    attribution-snapshot bridge-session call-started content-replacement curious-sprout
    custom-title data-flow-incomplete data-flow-records declined-call derived-from ended-by-model
    file-history-delta file-history-snapshot fork-context-ref frame-link history-suppression
    hybrid-organization isolation-latch last-prompt memory-mode mode observer-ref permission-mode
    pr-link queue-operation relocated repl-mode session-owner summary system tag tools-used
    worktree-state
    """.split()  # noqa: SIM905
)
# The parts of a reply that leave nothing open in Claude Code. The API runs its own tools.
_CLOSED_BLOCK = re.compile(r"text|\w*thinking|(server|mcp)_tool_use|\w+_tool_result|fallback")
_RECORDS_TRIED = 200
_DECLINED = ("The user doesn't want to", "[Request interrupted")
_CANCELLED = ("Sibling tool call errored", "Cancelled: parallel tool call")
_OLD_FEEDBACK_LEAD = "the user said:"
_NOT_ANSWERED = "The user wants to clarify these questions"
_FEEDBACK_NOTE = "Note: The user's next message may contain a correction"
_CONVERSING = ("repl_main_thread", "sdk", "agent:")
_WILL_GO_ON = b"continue automatically at"
_WEEK_MS = 7 * 86_400_000
_PRINT_MODE = "sdk-cli"  # The entrypoint of `claude -p`.
_SYNTHETIC = "<synthetic>"
_IN_BACKGROUND = re.compile(rb'"Command [^"]{0,120}?background[^"]{0,20}?ID: (\w{1,40})')
_TASK_CREATED = re.compile(rb'"Task #(\d{1,9}) created')


class RecordParser:
    """Turns one file's records into entries. Only a change of place makes a `Place`."""

    def __init__(self, *, with_bills: bool = True) -> None:
        self._with_bills = with_bills
        self._place: object = None

    def parse(self, record: Record, offset: int) -> Sequence[Entry]:
        entries = entries_of(record, offset, self._with_bills)
        # In plan mode, a session that began by bypassing permissions still does.
        if record.permission_mode not in (None, "", "plan"):
            are_bypassed = record.permission_mode == "bypassPermissions"
            entries = Permissions(None, offset, are_bypassed), *entries
        place = record.cwd, record.git_branch, record.entrypoint
        if place == self._place or not (record.cwd or (record.timestamp and not self._place)):
            return entries
        self._place = place
        at, folder = as_time(record.timestamp), as_folder(record.cwd)
        entrypoint = record.entrypoint or ""
        where = Place(
            at,
            offset,
            record.session_id,
            folder,
            record.git_branch,
            is_headless=entrypoint.startswith("sdk") if entrypoint else None,
            has_client=entrypoint.startswith("sdk") and entrypoint != _PRINT_MODE,
            teammate=teammate_of(record),
        )
        return where, *entries


def teammate_of(record: Record) -> str | None:
    is_member = record.team_name and record.agent_name not in (None, TEAM_LEADER)
    return f"{record.agent_name}@{record.team_name}" if is_member else None


def entries_of(record: Record, offset: int, with_bills: bool = True) -> Sequence[Entry]:
    match record.subtype if record.type == "system" else record.type:
        case "assistant":
            at = as_time(record.timestamp)
            entries = _from_assistant(record, at, offset)
            return (*entries, *_billed(record, at, offset)) if with_bills else entries
        case "user":
            return _from_user(record, as_time(record.timestamp), offset)
        case "progress":
            if not (record.data and isinstance(inner := record.data.message, Record)):
                return ()
            billed = _billed(inner, as_time(inner.timestamp), offset) if with_bills else ()
            return [replace(usage, agent_id=record.data.agent_id) for usage in billed]
        case "attachment" if record.attachment:
            return _from_attachment(record, record.attachment, offset)
        case kind:
            return _from_bookkeeping(record, kind, offset)


def _from_bookkeeping(record: Record, kind: str, offset: int) -> Sequence[Entry]:
    match kind:
        case "turn_duration":
            return (TurnEnd(as_time(record.timestamp), offset, "model"),)
        case "api-request":
            is_for_reply = record.query_source.startswith(_CONVERSING)
            return (Request(as_time(record.timestamp), offset, is_for_reply),)
        case "informational" if _WILL_GO_ON in bytes(record.content):
            return (Announcement(None, offset, "will_go_on"),)
        case "informational" if bytes(record.content).startswith(b'"Goal paused'):
            return (Announcement(None, offset, "goal_paused"),)
        case "informational" | "local_command" if _is_refusal(record):
            return (TurnEnd(as_time(record.timestamp), offset, "refusal"),)
        case "scheduled_task_fire":
            return (Tick(as_time(record.timestamp), offset, record.task_id, _period(record.cron)),)
        case "queue-operation" if record.operation == "enqueue":
            text = text_of(decoded(record.content))
            return (MessageQueued(as_time(record.timestamp), offset, text),)
        case "pr-link" if record.pr_url:
            return (Artifact(as_time(record.timestamp), offset, "pull_request", record.pr_url),)
        case "custom-title" | "ai-title" if title := record.custom_title or record.ai_title:
            return (Title(None, offset, title, is_chosen=bool(record.custom_title)),)
        case "cost-state" | "continued-in":
            return (Exit(None, offset, record.continued_in_session_id),)
        case _ if record.type not in _BOOKKEEPING:
            return (Unfamiliar(as_time(record.timestamp), offset, record.type),)
    return ()


def _is_refusal(record: Record) -> bool:
    """Whether a hook has refused a prompt, or the shell preamble of a skill has failed."""
    return record.prevent_continuation or record.command_outcome == Origin("failed")


def _period(cron: str) -> timedelta | None:
    """The longest gap of a schedule that is the same on every day, as those of /loop are."""
    found = re.fullmatch(r"(?:(\*)(?:/(\d\d?))?|\S+) (?:(\*)(?:/(\d\d?))?|\S+) \* \* \*", cron)
    if found is None:
        return None
    every_minute, minutes, every_hour, hours = found.groups()
    if hours or not every_hour:
        return timedelta(hours=int(hours or 24) + 1)  # DST may add one.
    return timedelta(minutes=int(minutes or 1) if every_minute else 60)


def _text(content: Content) -> str:
    if isinstance(content, list):
        return "\n".join([block.text for block in content if block.text])
    return content or ""


def _blocks(content: Content) -> Sequence[Block]:
    return content if isinstance(content, list) else ()


def _from_assistant(record: Record, at: datetime | None, offset: int) -> Sequence[Entry]:
    message = record.message
    if record.is_api_error_message:
        return (_api_error(record, at, offset),)
    if message.model == _SYNTHETIC:
        return (TurnEnd(at, offset, "program"),)
    texts = []  # In one pass, without `_text`: this runs for most lines that are read.
    steps: list[Entry] = []
    for block in _blocks(message.content):
        if block.text:
            texts.append(block.text)
        elif block.type == "tool_use":
            tool, kind = block.name or "a tool", TOOL_KINDS.get(block.name, ToolKind.OTHER)
            steps.append(
                Call(at, offset, block.id, tool, block.input, kind, TARGET_FINDERS.get(kind))
            )
            if tool in ("TodoWrite", "TaskUpdate"):
                steps += _todos(as_record(decoded(block.input)), at, offset)
        elif not _CLOSED_BLOCK.fullmatch(block.type):
            steps.append(Unfamiliar(at, offset, f"assistant/{block.type}"))
    text = message.content if isinstance(message.content, str) else "\n".join(texts)
    is_partial = not text or message.stop_reason in (None, "tool_use", "refusal")
    reply = Reply(
        at,
        offset,
        record.uuid,
        message.id,
        record.request_id,
        text,
        is_partial,
        record.is_sidechain,
    )
    return reply, *steps


def _todos(given: Mapping[str, object], at: datetime | None, offset: int) -> Iterator[Todos]:
    if isinstance(listed := given.get("todos"), list):
        are_open = (as_record(each).get("status") in OPEN_STATUSES for each in listed)
        yield Todos(at, offset, {str(n): each for n, each in enumerate(are_open)}, is_own_list=True)
    elif given.get("status") and (number := str(given.get("taskId"))).isdecimal():
        yield Todos(at, offset, {number: given["status"] in OPEN_STATUSES})


def _billed(record: Record, at: datetime | None, offset: int) -> Sequence[Usage]:
    message = record.message
    if message.usage is None or not (key := message.id or record.uuid):
        return ()
    model = message.model or UNKNOWN_MODEL
    if record.is_api_error_message:
        return (Usage(at, offset, key, model, Tokens(), step=Step.ERROR),)
    step = Step.NOTHING
    for block in _blocks(message.content):
        if block.type == "tool_use":
            asks = TOOL_KINDS.get(block.name, ToolKind.OTHER).is_for_person
            step = max(step, Step.QUESTION if asks else Step.CALL)
    return () if model == _SYNTHETIC else message.usage.usages(at, offset, key, model, step)


def _api_error(record: Record, at: datetime | None, offset: int) -> ApiError:
    kind = record.error if isinstance(record.error, str) else "unknown"
    kind = "refusal" if record.message.stop_reason == "refusal" else kind
    status, text = record.api_error_status, _text(record.message.content)
    resets_at = as_time(record.quota_limits.resets_at) if record.quota_limits else None
    return ApiError(
        at, offset, cause_of(kind, record.api_error, status, text), status, resets_at, text
    )


def _from_user(record: Record, at: datetime | None, offset: int) -> Sequence[Entry]:
    content = record.message.content
    entries: list[Entry] = []
    for position, block in enumerate(_blocks(content)):
        if block.type == "tool_result":
            entries.append(_result(record, block, position, at, offset))
            if created := _TASK_CREATED.match(block.content):
                entries.append(Todos(at, offset, {created[1].decode(): True}))
    if not entries:
        return _from_text(record, content, record.origin, at, offset)
    # Most results have none of the fields that omcd reads.
    if isinstance(outcome := record.tool_use_result, ToolResult) and outcome != _NO_OUTCOME:
        entries += _effects(outcome, at, offset)
    return entries


def _effects(outcome: ToolResult, at: datetime | None, offset: int) -> Iterator[Entry]:
    """What a call has set going, or has made."""
    if outcome.agent_id and outcome.status in ("completed", "async_launched"):
        yield TaskState(
            at, offset, outcome.agent_id, "completed" if outcome.status == "completed" else "agent"
        )
    if outcome.background_task_id:
        yield TaskState(at, offset, outcome.background_task_id, "command")
    if isinstance(outcome.task_id, str) and isinstance(outcome.timeout_ms, int | float):
        lifetime = None if outcome.persistent else _lifetime(outcome.timeout_ms)
        yield MonitorSet(at, offset, outcome.task_id, lifetime)
    if outcome.scheduled_for is not None:
        yield TimerSet(at, offset, WAKEUP, as_time(outcome.scheduled_for))
    if outcome.next_fire_at:
        lifetime = _lifetime(outcome.max_age_ms or _WEEK_MS)
        due = as_time(outcome.next_fire_at)
        yield TimerSet(at, offset, str(outcome.id), due, lifetime if outcome.recurring else None)
    if (git := outcome.git_operation) and git.commit and git.commit.sha:
        yield Artifact(
            at, offset, "amended" if git.commit.kind == "amended" else "commit", git.commit.sha
        )
    if git and git.pr and git.pr.url:
        yield Artifact(at, offset, "pull_request", git.pr.url)


def _lifetime(milliseconds: float) -> timedelta:
    return timedelta(milliseconds=min(max(milliseconds, 0), 100 * _WEEK_MS))


def _from_attachment(record: Record, attachment: Attachment, offset: int) -> Sequence[Entry]:
    match attachment.type:
        case "hook_stopped_continuation":
            is_ours = str(attachment.message).startswith("omcd ")
            return (TurnEnd(as_time(record.timestamp), offset, "brake" if is_ours else "hook"),)
        case "max_turns_reached":
            return (TurnEnd(as_time(record.timestamp), offset, "limit"),)
        case "goal_status":
            return (Announcement(None, offset, "goal_over" if attachment.met else "goal_set"),)
        case "queued_command":  # A prompt typed in the middle of a turn leaves no `user` record.
            at = as_time(record.timestamp)
            return _from_text(record, attachment.prompt, attachment.origin, at, offset)
    return ()


def _tagged(tag: str, text: str) -> str:
    found = re.search(f"<{tag}>(.*?)(?:</{tag}>|\\Z)", text, re.DOTALL)
    return found[1].strip() if found else ""


def _own_words(text: str) -> str:
    return _INJECTED.sub("", text).partition(_FEEDBACK_NOTE)[0].strip()


def _from_text(
    record: Record, content: Content, origin: Origin | None, at: datetime | None, offset: int
) -> Sequence[Entry]:
    said = _text(content).lstrip()
    if said.startswith(_STOP_FEEDBACK):
        return (BlockedStop(at, offset),)
    if said.startswith(_NOTICES):
        task = (re.search(f"<{tag}>([\\w@.-]+)<", said) for tag in ("task-id", "status"))
        named = [found[1] for found in task if found]
        notice = Notice(at, offset, said.partition("\n")[2].startswith(OMCD_LEAD))
        return notice, *([TaskState(at, offset, *named)] if len(named) == 2 else [])
    text = _own_words(said)
    if (
        text.startswith("<command-")
        and not record.is_meta
        and (name := _tagged("command-name", text))
    ):
        return (SlashCommand(at, offset, f"{name} {_tagged('command-args', text)}".strip()),)
    if text.startswith((_INTERRUPT, *_LOCAL)):
        return (TurnEnd(at, offset, "interrupt" if text.startswith(_INTERRUPT) else "local"),)
    if record.is_compact_summary or text.startswith(_SUMMARY):
        return (Compaction(at, offset),)
    if text.startswith(_PLAN):
        return (Injected(at, offset, _title_of(text.removeprefix(_PLAN)) or text),)
    if text and _is_typed(record, origin):
        return (Prompt(at, offset, record.uuid, text),)
    return (Injected(at, offset),) if content else ()


def _title_of(plan: str) -> str:
    """A plan's first heading, or else its first line."""
    heading = _HEADING.search(_CODE_BLOCK.sub("", plan))
    return heading[1] if heading else plan.strip().partition("\n")[0]


def _is_typed(record: Record, origin: Origin | None) -> bool:
    is_injected = record.is_meta or record.is_sidechain or record.prompt_source == "system"
    return not is_injected and (origin is None or origin.kind in (None, "human"))


def _result(
    record: Record, block: Block, position: int, at: datetime | None, offset: int
) -> Result:
    key = f"{record.uuid}/{position}" if record.uuid and position else record.uuid
    result = Result(at, offset, key, block.tool_use_id, block.content, folder=record.cwd)
    if not block.is_error:
        # An agent's transcript has only the text.
        moved = _IN_BACKGROUND.match(block.content)
        outcome = record.tool_use_result
        task_id = outcome.background_task_id if isinstance(outcome, ToolResult) else None
        task_id = task_id or (moved[1].decode() if moved else None)
        return replace(result, task_id=task_id) if task_id else result
    text = result.text.replace("<tool_use_error>", "").replace("</tool_use_error>", "").strip()
    if not (record.tool_denial_by_person or text.startswith(_DECLINED)):
        is_denied = record.permission_decision == Permission("reject")
        return replace(
            result,
            error=text or "Error",
            is_denied=is_denied,
            is_cancelled=text.startswith(_CANCELLED),
            has_exit_code=text.startswith("Exit code"),
        )
    feedback = _own_words(record.user_feedback or text.partition(_OLD_FEEDBACK_LEAD)[2])
    is_own = feedback and not feedback.startswith(_NOT_ANSWERED)
    return Result(
        at, offset, key, block.tool_use_id, declined=True, feedback=feedback if is_own else None
    )


def is_understood(path: str) -> bool:
    """Whether a transcript holds a conversation that omcd can read, or only what precedes one."""
    try:
        head = list(islice(read_head(path, RECORD), _RECORDS_TRIED))
    except (FileNotFoundError, Unreadable):
        return False
    is_unbegun = bool(head) and all(record.type in _BOOKKEEPING for record in head)
    entries = (entry for record in head for entry in entries_of(record, 0))
    return is_unbegun or any(
        isinstance(each, Prompt | Reply | Result | Injected | ApiError) for each in entries
    )
