"""Turns a rollout's records into the entries from which `transcripts/fold.py` builds a thread.

A *script* is a call of Codex's `exec` tool: JavaScript that runs commands and applies patches.
An *item* is the record that Codex writes when one of those has ended. A *bill* is the record of
one reply's tokens. A long call *yields*: it returns its output so far, and its command runs on.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from omcd.codex import calls
from omcd.codex.causes import cause_of
from omcd.codex.records import CompletedItem, GoalUpdate, Payload, RateLimits, RolloutRecord
from omcd.host.values import as_folder, as_record, as_text, as_time
from omcd.model.facts import Quota, window_name
from omcd.model.spend import UNKNOWN_MODEL, Tier
from omcd.model.stored import as_builtin
from omcd.transcripts.checks import purpose_of
from omcd.transcripts.entries import (
    Announcement,
    ApiError,
    Call,
    Compaction,
    Entry,
    Injected,
    Memo,
    Permissions,
    Place,
    Prompt,
    Question,
    QuotaFigures,
    Reply,
    Result,
    Step,
    TaskState,
    ToolKind,
    TurnEnd,
    Unfamiliar,
    Usage,
    WillYield,
    text_of,
)
from omcd.transcripts.parts import with_newest

# The editor's extension and the desktop app put the open or attached files before this heading.
_REQUEST_HEADING = re.compile(r"## My request for Codex:|^## My request:", re.MULTILINE)
_TIERS: dict[str | None, Tier] = {
    **dict.fromkeys((None, "default", "auto"), Tier.STANDARD),
    **dict.fromkeys(("priority", "fast"), Tier.FAST),
    "flex": Tier.FLEX,
}
_RUNNING_KEPT = 16
_REVIEW = "review"  # The tool, and the id, of the call that stands for a review.
_AGENT_STATES = {"started": "agent", "completed": "completed", "interrupted": "killed"}
# Codex's records do not say which reply they belong to, so all get this id. The fold then begins a
# new reply at the first record after a call's result or a prompt.
_ANY_REPLY = "reply"
_FROM_THE_MODEL = ("reasoning", "web_search_call", "image_generation_call", "tool_search_call")
# Records that neither open a turn nor end one. Most repeat what a call or its result says, and
# many are never written to a rollout. A test compares this list with Codex's own schema.
_BOOKKEEPING = frozenset(
    """additional_tools agent_message agent_message_content_delta agent_reasoning
    agent_reasoning_raw_content agent_reasoning_section_break apply_patch_approval_request
    auth_recovery_completed auth_recovery_started collab_agent_interaction_begin
    collab_agent_interaction_end collab_agent_spawn_begin collab_agent_spawn_end
    collab_close_begin collab_close_end collab_resume_begin collab_resume_end
    collab_waiting_begin collab_waiting_end compaction compaction_trigger configuration_update
    context_compacted context_compaction deprecation_notice dynamic_tool_call_request
    dynamic_tool_call_response dynamic_tools_updated elicitation_abandoned elicitation_request
    entered_review_mode environment_connected environment_disconnected error
    exec_approval_request exec_command_begin exec_command_end exec_command_output_delta
    exited_review_mode ghost_snapshot guardian_assessment guardian_warning hook_completed
    hook_started image_generation_begin image_generation_end inter_agent_communication
    inter_agent_communication_metadata item_started mcp_startup_complete mcp_startup_update
    mcp_tool_call_begin mcp_tool_call_end message model_reroute model_verification other
    patch_apply_begin patch_apply_end patch_apply_updated plan_delta plan_update
    raw_response_completed raw_response_item realtime_conversation_closed
    realtime_conversation_list_voices_response realtime_conversation_realtime
    realtime_conversation_sdp realtime_conversation_started realtime_item
    reasoning_content_delta reasoning_raw_content_delta request_permissions request_user_input
    retained_context safety_buffering security_risk_score session_configured shutdown_complete
    stream_error sub_agent_activity terminal_interaction thread_name_updated
    thread_queue_changed thread_rolled_back tool_search_output turn_diff
    turn_moderation_metadata user_message view_image_tool_call warning web_search_begin
    web_search_end world_state""".split()  # noqa: SIM905
)


class _State(msgspec.Struct, omit_defaults=True):
    """What earlier records have said. It is stored, so it holds nothing that was typed or run."""

    origin: str = ""  # The id in the last `session_meta`: the parent's, if its history is copied.
    first_ordinal: int = 0  # An agent's records with a lower number are copies of its parent's.
    folder: str = ""
    model: str = UNKNOWN_MODEL
    tier: Tier = Tier.STANDARD
    is_in_turn: bool | None = None  # None until a record has started or ended a turn.
    has_answered: bool = False  # The model has given its final answer, or has ended its turn.
    is_review_next: bool = False  # A review has been entered, and its turn has not started yet.
    runs_hooks: bool = True
    goal: str = ""  # A digest of the active goal's objective.
    asked_at: datetime | None = None  # When a prompt or a result was last put before the model.
    has_bills: bool = False  # If so, `token_count` is ignored, since it repeats the bills.
    # The rollout continues another and has no reply yet, so `token_count` repeats the other's.
    repeats_totals: bool = False
    step: Step = Step.NOTHING  # What the reply that is not billed yet has led to.
    resets_at: datetime | None = None  # When the quota resets, if it is used up.
    has_items: bool = False  # A script's command has ended since the last call began.
    # For each open script, a digest of each command that has not ended. A command that is not the
    # script's last maps to "", and the last to the script's id.
    scripts: dict[str, dict[str, str]] = {}
    # The commands that have outlasted their calls, by digest or process id. Each maps to the
    # background task that its exit code decides, if there is one.
    running: dict[str, str] = {}
    makers: set[str] = set()  # Open calls that may commit, or open a pull request.
    polls: dict[str, str] = {}  # For each open `write_stdin`, the process id that it polls.
    script_yield_ms: int = calls.SCRIPT_YIELD_MS
    yields_ms: dict[str, int] = {}  # The time to yield of each call whose reply is not billed yet.


def _key(time: object, text: str) -> str:
    return hashlib.sha256(json.dumps([time, text]).encode()).hexdigest()


def _digest(text: str) -> str:
    return _key(None, text)


def conversation(record: RolloutRecord, offset: int) -> Sequence[Entry]:
    """A record's prompt, reply, call or result, if it has one. This needs no earlier record."""
    payload, at = record.payload, as_time(record.timestamp)
    match record.type, payload.type:
        case "event_msg", "user_message":
            return _prompt(record, offset, text_of(payload.message))
        case "event_msg", "item_completed" if payload.item.type.lower() == "usermessage":
            return _prompt(record, offset, text_of(payload.item.content))
        case "response_item", "message" if payload.role == "assistant":
            text = text_of(payload.content)
            return (Reply(at, offset, _key(record.timestamp, text), text=text),)
        case "response_item", "function_call" | "custom_tool_call" | "local_shell_call":
            call = calls.call_of(payload, at, offset)
            return Reply(at, offset, f"call {call.id}"), call
        case "response_item", "function_call_output" if payload.name == "goal_objective":
            return ()  # Codex hands the model its goal as a result, though no call was made.
        case "response_item", "function_call_output" | "custom_tool_call_output":
            return (calls.result_of(payload, at, offset),)
    return ()


class RolloutParser:
    def __init__(self, memo: str = "") -> None:
        self._memo = memo
        self._state = msgspec.json.decode(memo or "{}", type=_State)

    def parse(self, record: RolloutRecord, offset: int) -> Sequence[Entry]:
        if record.payload.tools and (stated := calls.stated_script_yield_ms(record.payload.tools)):
            # An agent inherits its parent's tools, so read this from the copied history too.
            self._state.script_yield_ms = stated
            return self._with_memo([], offset)
        if record.ordinal is not None and record.ordinal < self._state.first_ordinal:
            return ()
        entries: list[Entry] = []
        for entry in conversation(record, offset) or self._around(record, offset):
            if record.type == "response_item" and isinstance(entry, Call):
                entries += self._called(entry)
            elif record.type == "response_item" and isinstance(entry, Result):
                entries += self._answered(entry)
            elif record.type == "response_item" and isinstance(entry, Reply):
                entries.append(self._replied(entry, record))
            else:
                entries.append(entry)
            if isinstance(entry, Prompt):  # A prompt clears the results, background tasks and all.
                self._state.running = {}
        return self._with_memo(entries, offset) if entries else entries

    def _replied(self, reply: Reply, record: RolloutRecord) -> Reply:
        state = self._state
        state.has_answered = record.payload.phase == "final_answer"
        state.repeats_totals = False
        # `task_complete` follows the Stop hooks. An older Codex, with no ordinals, may write none.
        is_last_record = state.has_answered and record.ordinal is None
        keeps_turn = bool(state.is_in_turn) and not is_last_record
        return replace(
            reply, message_id=_ANY_REPLY, keeps_turn=keeps_turn, is_final=state.has_answered
        )

    def _with_memo(self, entries: list[Entry], offset: int) -> list[Entry]:
        if (memo := msgspec.json.encode(self._state, enc_hook=as_builtin).decode()) != self._memo:
            self._memo = memo
            entries.append(Memo(None, offset, memo))
        return entries

    def _called(self, call: Call) -> Iterator[Entry]:
        state = self._state
        state.step = Step.QUESTION if call.kind.is_for_person else Step.CALL
        state.has_items = state.has_answered = False
        yield call
        if call.tool == calls.SCRIPT and call.target:
            *others, last = map(_digest, calls.commands_in(text_of(call.input.get("input"))))
            state.scripts[call.id] = dict.fromkeys(others, "") | {last: call.id}
        if calls.makes_something(call.target):
            state.makers.add(call.id)
        if call.tool == "write_stdin":
            state.polls[call.id] = str(call.input.get("session_id"))
        elif call.tool == "update_plan":
            yield calls.todos_of(call)

        # Codex writes no result while the reply goes on, so the call's time starts at the bill.
        if (milliseconds := calls.yield_ms_of(call, state.script_yield_ms)) is not None:
            state.yields_ms[call.id] = milliseconds
        if not state.has_bills:  # With an older Codex, or some providers, no bill may ever come.
            yield from self._yields(call.at, call.offset)

    def _yields(self, at: datetime | None, offset: int) -> Iterator[Entry]:
        pending, self._state.yields_ms = self._state.yields_ms, {}
        for call_id, milliseconds in pending.items():
            yield WillYield(at, offset, call_id, timedelta(milliseconds=milliseconds))

    def _answered(self, result: Result) -> Iterator[Entry]:
        state, at, offset, call_id = self._state, result.at, result.offset, result.call_id
        yield from calls.steps_of_edits(calls.files_patched(result, state.folder), at, offset)
        state.asked_at = at
        unended = state.scripts.pop(call_id, None)
        # An exit code that the script prints may be that of a command that has ended.
        may_run_on = state.has_items if result.has_exit_code else not result.error
        if unended and may_run_on and not result.declined:
            # The script counts as a background task, so its checks are unclear until they end.
            result = replace(result, task_id=call_id)
            self._runs_on(unended)
        elif unended is not None and state.has_items:
            # Withdraw the script's commands, or they would count twice.
            yield Call(at, offset, call_id, calls.SCRIPT, b'{"command": ""}', ToolKind.SHELL)
        elif result.task_id:
            self._runs_on({result.task_id: result.task_id})
        # A script's output holds its commands' durations, which would make a repetition seem new.
        yield replace(result, output=b"") if state.has_items else result
        if call_id in state.makers:
            yield from calls.made_in(result.text, at, offset)
        if (task_id := state.polls.pop(call_id, None)) and result.has_exit_code:
            yield TaskState(at, offset, task_id, "failed" if result.error else "completed")
        state.makers.discard(call_id)

    def _runs_on(self, commands: dict[str, str]) -> None:
        for key, task_id in commands.items():
            self._state.running = with_newest(self._state.running, key, task_id, _RUNNING_KEPT)

    def _around(self, record: RolloutRecord, offset: int) -> Iterator[Entry]:
        """The entries of a record that is no part of the conversation, such as a turn's start."""
        payload, at, state = record.payload, as_time(record.timestamp), self._state
        match payload.type if record.type in ("event_msg", "response_item") else record.type:
            case "session_meta":
                yield self._begun(payload, at, offset)
            case "turn_context":
                state.model = payload.model or state.model
                state.folder = payload.cwd or state.folder
                yield Place(at, offset, folder=as_folder(payload.cwd))
                yield Permissions(at, offset, not payload.asks_a_person)
            case "task_started" | "turn_started":
                yield from self._turn_started(payload, at, offset)
            case "thread_settings_applied":
                tier = payload.thread_settings.service_tier if payload.thread_settings else None
                state.tier = _TIERS.get(tier, Tier.UNKNOWN)
                yield from self._with_memo([], offset)
            case "thread_goal_updated":
                yield from self._goal_updated(payload.goal or GoalUpdate(), at, offset)
            case "task_complete" | "turn_complete" | "turn_aborted":
                yield from self._turn_ended(payload, at, offset)
            case "token_usage_record" | "token_count":
                yield from self._billed(payload, at, offset)
            case "item_completed":
                yield from self._completed(payload.item, at, offset)
            case "compacted":
                yield Compaction(at, offset)
            case kind if kind in _FROM_THE_MODEL:
                yield from [Reply(at, offset, f"at {offset}")] if state.is_in_turn else ()
            case kind if kind not in _BOOKKEEPING:
                yield Unfamiliar(at, offset, kind)

    def _begun(self, meta: Payload, at: datetime | None, offset: int) -> Place:
        state, is_own = self._state, not self._state.origin
        state.origin = meta.id or "?"
        if not is_own:
            return Place(at, offset)
        state.first_ordinal, state.folder = meta.subagent_history_start_ordinal or 0, meta.cwd or ""
        state.runs_hooks = meta.runs_hooks
        state.repeats_totals = meta.history_base is not None
        return Place(
            at,
            offset,
            session=meta.root,
            folder=as_folder(meta.cwd),
            branch=as_text(as_record(meta.git).get("branch")),
            is_headless=meta.source == "exec" or meta.is_agent,
            has_visible_process=meta.history_mode == "paginated",
        )

    def _goal_updated(self, goal: GoalUpdate, at: datetime | None, offset: int) -> Iterator[Entry]:
        """Take a new goal's objective as a prompt, which makes it the session's task."""
        state, known = self._state, self._state.goal
        is_active = goal.status == "active" and goal.objective
        state.goal = _digest(goal.objective) if is_active else ""
        if state.goal and state.goal != known:
            yield Prompt(at, offset, None, goal.objective)
            # A prompt opens a turn, but in plan mode a goal gets none. So wait for `task_started`.
            yield from () if state.is_in_turn else [TurnEnd(at, offset, "model")]
        yield Announcement(at, offset, "goal_over" if goal.status == "complete" else "goal_set")

    def _turn_started(self, payload: Payload, at: datetime | None, offset: int) -> Iterator[Entry]:
        state = self._state
        state.is_in_turn, state.has_answered, state.asked_at = True, False, at
        yield TurnEnd(at, offset, "program")  # After a crash, the turn before is still open.
        yield Injected(at, offset)
        if state.is_review_next:
            state.is_review_next = False
            yield _review_call(at, offset)
        # This rollout may have no other record of the goal, as after a prompt was edited.
        if as_record(payload.turn_attribution).get("turn_trigger") == "goal":
            yield Announcement(at, offset, "goal_set")

    def _turn_ended(self, payload: Payload, at: datetime | None, offset: int) -> Iterator[Entry]:
        state = self._state
        state.is_in_turn, state.scripts, state.makers, state.polls = False, {}, set(), {}
        state.yields_ms, state.is_review_next, state.has_answered = {}, False, False
        if payload.error:
            cause, status = cause_of(payload.error)
            yield ApiError(at, offset, cause, status, state.resets_at, payload.error.message)
        elif payload.type == "turn_aborted":
            yield TurnEnd(at, offset, "interrupt" if payload.reason == "interrupted" else "program")
        else:
            state.has_answered = True
            # Emit an empty `Reply`, so that the fold forgets earlier damaged or unknown records.
            yield Reply(at, offset, None, f"end {offset}")
            yield TurnEnd(at, offset, "model")

    def _completed(self, item: CompletedItem, at: datetime | None, offset: int) -> Iterator[Entry]:
        state = self._state
        # Only a script's items become calls. A direct call is in the rollout already.
        is_from_script = item.id.startswith("exec-")
        match item.type:
            case "SubAgentActivity" if item.agent_thread_id and item.kind in _AGENT_STATES:
                yield TaskState(at, offset, item.agent_thread_id, _AGENT_STATES[item.kind])
            case "AgentMessage" if item.questions:
                yield Question(at, offset, text_of(item.content))
            case "EnteredReviewMode":
                state.is_review_next = True
                yield _review_call(at, offset)
            case "ExitedReviewMode":
                yield Result(at, offset, _REVIEW, _REVIEW)
            case "CommandExecution" if item.exit_code is not None:
                if is_from_script:
                    yield from self._command_ended(item, at, offset)
                elif task_id := state.running.pop(item.process_id or "", None):
                    yield TaskState(at, offset, task_id, _status_of(item))
            case "FileChange" if is_from_script and item.status == "completed":
                is_late = state.is_in_turn is False
                yield from () if is_late else calls.steps_of_edits(item.changes or (), at, offset)

    def _command_ended(
        self, item: CompletedItem, at: datetime | None, offset: int
    ) -> Iterator[Entry]:
        """Record the end of a script's command, which may come long after the script's own."""
        state, command = self._state, calls.command_text(item.command)
        task_id = state.running.pop(key := _digest(command), None)
        if task_id is None:
            for unended in state.scripts.values():
                unended.pop(key, None)
        # A check that ran in the background says nothing of the edits that were made meanwhile.
        began = at if task_id is None else at and at - timedelta(seconds=item.duration.secs)
        if state.is_in_turn is not False and not state.has_answered:
            state.has_items = True
            yield from calls.steps_of_command(item, began, at, offset)
        elif task_id:  # The turn is over, and a call would open it again.
            yield TaskState(at, offset, task_id, _status_of(item))
        elif state.has_answered and item.exit_code and purpose_of(command):
            # No task stands for this failed check, so it takes a call, and a reply to close that.
            yield from calls.steps_of_command(item, began, at, offset)
            yield Reply(at, offset, None, keeps_turn=bool(state.is_in_turn), is_final=True)

    def _billed(self, payload: Payload, at: datetime | None, offset: int) -> Iterator[Entry]:
        state, key, billing = self._state, payload.response_id, payload.usage
        if billing:
            state.has_bills = True
            yield from self._yields(at, offset)
        elif payload.info and not (state.has_bills or state.repeats_totals):
            # Codex repeats a `token_count`, also in forks. Keyed by its total, each counts once.
            key = f"{state.origin} {tuple(payload.info.total_token_usage.tokens)}"
            billing = payload.info.last_token_usage
        if billing and any(billing.tokens):
            key, model = key or f"{state.origin} {offset}", payload.model or state.model
            yield Usage(
                at,
                offset,
                key,
                model,
                billing.tokens,
                tier=state.tier,
                step=state.step,
                requested_at=state.asked_at if state.runs_hooks else None,
            )
            state.step = Step.NOTHING
        if at and payload.rate_limits and (quotas := tuple(_quotas(payload.rate_limits, at))):
            used_up = (each.resets_at for each in quotas if each.used_percent >= 100)
            state.resets_at = max(used_up, default=None)
            yield QuotaFigures(at, offset, quotas)


def _status_of(command: CompletedItem) -> str:
    return "failed" if command.exit_code else "completed"


def _review_call(at: datetime | None, offset: int) -> Call:
    """In a review a thread waits, with no call of its own, for the agent that does the work."""
    return Call(at, offset, _REVIEW, _REVIEW, b"{}", ToolKind.DELEGATE)


def _prompt(record: RolloutRecord, offset: int, said: str) -> Sequence[Entry]:
    typed = _REQUEST_HEADING.split(said)[-1].strip()
    key = _key(record.timestamp, said)
    return (Prompt(as_time(record.timestamp), offset, key, typed),) if typed else ()


def _quotas(limits: RateLimits, at: datetime) -> Iterator[Quota]:
    if limits.limit_id not in (None, "codex"):  # Any other limit is one model's, not the plan's.
        return
    for window in filter(None, (limits.primary, limits.secondary)):
        if window.window_minutes and (resets_at := as_time(window.resets_at)):
            yield Quota("", window_name(window.window_minutes), window.used_percent, resets_at, at)
