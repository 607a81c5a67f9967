"""Builds Codex's rollouts and locks on disk, from recorded records with the test's values."""

import fcntl
import json
import os
import uuid
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from tests.support.recordings import GOALS, RECORDINGS, files_of, recorded, write_goals
from tests.support.world import ago, jsonl, stamp, write

ROOT, KID = "01a2c2e6-7b56-7241-8302-ab4640277533", "01a2c2e6-822a-75e1-b780-0a29e8aa25d7"
# Between them, these have a record of each kind that the tests build.
_RECORDINGS = (
    "codex_prompt",
    "codex_green_check_and_commit",
    "codex_agent",
    "codex_interrupt",
    "codex_blocked_goal",
    "codex_question",
    "codex_review",
)


def codex_home():
    return Path(os.environ["CODEX_HOME"])


@cache
def _recorded(kind, payload_type, item_type):
    """A recorded record of this kind. A kind that no recording has gets only the test's keys."""
    payload = {"type": payload_type} | ({"item": {"type": item_type}} if item_type else {})
    for name in _RECORDINGS:
        with suppress(StopIteration):
            found = recorded(name, type=kind, payload=payload)
            return {key: found[key] for key in found.keys() - {"timestamp", "ordinal"}}
    return {"type": kind, "payload": {}}


def record(kind, **payload):
    like = _recorded(kind, payload.get("type"), payload.get("item", {}).get("type"))
    if "item" in payload:
        payload["item"] = like["payload"].get("item", {}) | payload["item"]
    return like | {"payload": like["payload"] | payload}


def event(kind, **payload):
    return record("event_msg", type=kind, **payload)


def item(kind, /, **fields):
    return event("item_completed", item={"type": kind, "id": f"exec-{uuid.uuid4()}", **fields})


def turn(text="Go", approvals="on-request"):
    context = record("turn_context", model="gpt-x", approval_policy=approvals, cwd=None)
    prompt = item("UserMessage", content=[{"type": "text", "text": text}])
    return [event("task_started"), context, prompt]


def says(text, **more):
    content = [{"type": "output_text", "text": text}]
    return record("response_item", type="message", role="assistant", content=content, **more)


def done(text="Done."):
    return [says(text), event("task_complete")]


def fails(info):
    return event("task_complete", error={"message": "No", "codex_error_info": info})


def calls(name, key="1", **arguments):
    given = json.dumps(arguments)
    return record("response_item", type="function_call", name=name, call_id=key, arguments=given)


def script(command, key="1", then=()):
    given = (json.dumps({"cmd": each}) for each in (command, *then))
    code = "\n".join(f"text(await tools.exec_command({each}))" for each in given)
    return record("response_item", type="custom_tool_call", name="exec", call_id=key, input=code)


def output(text, key="1"):
    return record("response_item", type="function_call_output", call_id=key, output=text)


def runs(command, code=0, text=""):
    ran = item(
        "CommandExecution", command=["sh", "-lc", command], exit_code=code, aggregated_output=text
    )
    return [script(command), ran, output(f"Script completed\nWall time 1\nOutput:\n{text}")]


def bill(tokens):
    usage = {"input_tokens": tokens, "cached_input_tokens": tokens // 2}
    return record("token_usage_record", response_id=str(uuid.uuid4()), model="gpt-x", usage=usage)


def counts(last, total, **more):
    info = {
        "last_token_usage": {"input_tokens": last},
        "total_token_usage": {"input_tokens": total},
    }
    return event("token_count", info=info, **more)


def rollout(project, records, minutes=0, thread=ROOT, is_old=False, suffix="", **meta):
    """Any thread but ROOT is its agent, unless it has a `source`. Old ones take no locks."""
    source = "cli" if thread == ROOT else {"subagent": {"thread_spawn": {"parent_thread_id": ROOT}}}
    head = {"id": thread, "cwd": str(project.path), "source": source} | meta
    head = {"session_id": None, "history_mode": None if is_old else "paginated"} | head
    lines = [
        {"timestamp": stamp(minutes), **({} if is_old else {"ordinal": number}), **each}
        for number, each in enumerate([record("session_meta", **head), *records])
    ]
    name = f"sessions/2026/03/01/rollout-2026-03-01T10-00-00-{thread}{suffix}.jsonl"
    return write(codex_home() / name, jsonl(lines), minutes)


def goals(status, minutes=0):
    """Write Codex's database of goals, in which ROOT's goal took this status some minutes ago."""
    table, row = files_of(RECORDINGS / "codex_blocked_goal")[f"codex/{GOALS}"]
    changed = {
        "thread_id": ROOT,
        "status": status,
        "updated_at_ms": ago(minutes).timestamp() * 1000 // 1,
    }
    return write_goals(codex_home() / GOALS, [table, row | changed])


def left_lock(thread=ROOT):
    return write(codex_home() / "thread-writer-locks" / f"{thread}.lock", "", 60 * 24)


@contextmanager
def held(thread=ROOT):
    """This process runs the thread."""
    with left_lock(thread).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
