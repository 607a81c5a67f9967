"""Claude Code's records: recorded ones, with only what a test is about changed.

So each test meets the keys that real records have. `Project.transcript` says where and when a
record was written.
"""

import json
import uuid

from tests.support.recordings import recorded

_PLACE = ("cwd", "entrypoint", "gitBranch", "isSidechain", "sessionId", "session_id", "timestamp")


def _like(recording, **fields):
    return {k: value for k, value in recorded(recording, **fields).items() if k not in _PLACE}


def _with_block(**block):
    return {"message": {"content": [block]}}


_PROMPT = _like("claude_prompt", type="user")
_NOTICE = _like("claude_agent", type="user", promptSource="system")
_FOR_THE_MODEL = _like("claude_slash_command", type="user", isMeta=True)
_REPLY = _like("claude_prompt", type="assistant")
_CALL = _like("claude_slash_command", **_with_block(type="tool_use"))
_RESULT = _like("claude_slash_command", **_with_block(type="tool_result"))
_FAILURE = _like("claude_red_check", **_with_block(is_error=True))
_API_ERROR = _like("claude_api_error", isApiErrorMessage=True)
_STOP_FEEDBACK = _like("claude_stop_hook", type="user", isMeta=True)
_ATTACHMENT = _like("claude_prompt", attachment={"type": "prompt_snapshot"})
_NO_TOKENS = {"input_tokens": 0, "output_tokens": 0, "cache_read_input_tokens": 0}

DECLINED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
REQUEST = _like("claude_prompt", type="api-request")
TURN_END = _like("claude_prompt", subtype="turn_duration")
LAST_PROMPT = _like("claude_prompt", type="last-prompt")
EXIT = _like("claude_red_check", type="cost-state")
# What belongs to the recorded process alone is left for a test to give.
REGISTRY_ENTRY = {
    key: value
    for key, value in _like("claude_prompt", kind="interactive").items()
    if not key.startswith(("pid", "proc", "name", "tmux", "messaging", "statusUp", "prompted"))
} | {"entrypoint": "cli"}

# `omcd demo` starts from these too. tests/record copies them into the package.
FOR_THE_DEMO = {
    "prompt": _PROMPT,
    "reply": _REPLY,
    "call": _CALL,
    "result": _RESULT,
    "failure": _FAILURE,
    "api_error": _API_ERROR,
    "registry_entry": REGISTRY_ENTRY,
}


def _changed(record, fields, **message):
    return record | {"uuid": str(uuid.uuid4()), "message": record["message"] | message} | fields


def system(subtype, **fields):
    envelope = {k: v for k, v in TURN_END.items() if k not in ("durationMs", "messageCount")}
    return envelope | {"subtype": subtype} | fields


def note(text):
    return system("informational", content=text)


WILL_GO_ON = note("Usage limit reached · set to continue automatically at 3pm")


def attachment(kind, **fields):
    return _ATTACHMENT | {"attachment": {"type": kind, **fields}}


def prompt(text, **fields):
    """A typed prompt, unless the fields say that the program wrote it."""
    if fields.get("promptSource") == "system":
        return _changed(_NOTICE, fields, content=text)
    return _changed(_FOR_THE_MODEL if fields.get("isMeta") else _PROMPT, fields, content=text)


def reply(*blocks, message_id=None, **fields):
    """A reply that cost nothing. `billed` gives it tokens."""
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    record = _CALL if any(block["type"] == "tool_use" for block in content) else _REPLY
    usage = record["message"]["usage"] | _NO_TOKENS
    fields = {"requestId": f"req_{uuid.uuid4().hex}"} | fields
    return _changed(record, fields, id=message_id or uuid.uuid4().hex, content=content, usage=usage)


def call(call_id, tool="Bash", message_id=None, **arguments):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
    return reply(block, message_id=message_id)


def result(call_id, text="ok", is_error=False, **fields):
    record = _FAILURE if is_error else _RESULT
    block = record["message"]["content"][0] | {"tool_use_id": call_id, "content": text}
    outcome = f"Error: {text}" if is_error else _RESULT["toolUseResult"] | {"stdout": text}
    return _changed(record, {"toolUseResult": outcome} | fields, content=[block])


def success(tool="Bash", **arguments):
    call_id = uuid.uuid4().hex
    return [call(call_id, tool, **arguments), result(call_id)]


def failure(error, tool="Bash", **arguments):
    call_id = uuid.uuid4().hex
    return [call(call_id, tool, **arguments), result(call_id, error, is_error=True)]


def api_error(text="API Error: Request rejected (429)", **fields):
    content = [{"type": "text", "text": text}]
    return _changed(_API_ERROR, fields, id=str(uuid.uuid4()), content=content)


def overload():
    return api_error("API Error: 529 Overloaded", apiErrorStatus=529, error="server_error")


def blocked_stop():
    text = "Stop hook feedback:\n[RALPH LOOP] Work is NOT done."
    return _changed(_STOP_FEEDBACK, {}, content=text)


def conversation(*middle):
    """A session that is long enough for reflect, around these records."""
    opening = [prompt("Fix the basket"), reply("Looking.")]
    return [*opening, *middle, reply("Fixed."), prompt("Thanks"), reply("Done.")]


def billed(record=None, model="claude-opus-5", **usage):
    """A reply with its usage. With this model, a million output tokens cost $25."""
    record = record or reply("Done.")
    message = record["message"] | {"model": model, "usage": record["message"]["usage"] | usage}
    return record | {"message": message}


def costing(usd):
    return billed(output_tokens=int(usd * 40_000))


def parsed(source, record):
    return source.parser("s")(source.shape.convert(record), 0)


def effect(tool, outcome, **arguments):
    """A successful call whose result says what it has set going or made."""
    made, answer = success(tool, **arguments)
    return [made, answer | {"toolUseResult": outcome}]


def tick(timer="c1", cron="*/5 * * * *"):
    fire = system("scheduled_task_fire", taskId=timer, cron=cron)
    return [fire, prompt("Is it green?", isMeta=True, promptSource="system")]


def goal(met):
    return attachment("goal_status", met=met)


if __name__ == "__main__":
    print(json.dumps(FOR_THE_DEMO, ensure_ascii=False, separators=(",", ":")))
