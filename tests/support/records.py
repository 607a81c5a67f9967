"""Transcript records, in Claude Code's shapes."""

import uuid

DECLINED = "The user doesn't want to proceed with this tool use. The tool use was rejected."

REQUEST = {"type": "api-request", "querySource": "repl_main_thread"}
TURN_END = {"type": "system", "subtype": "turn_duration"}
EXIT = {"type": "cost-state"}


def note(text):
    return {"type": "system", "subtype": "informational", "content": text}


WILL_GO_ON = note("Usage limit reached · set to continue automatically at 3pm")


def _record(kind, message, fields):
    return {"type": kind, "uuid": str(uuid.uuid4()), "message": {"role": kind} | message} | fields


def prompt(text, **fields):
    return _record("user", {"content": text}, fields)


def reply(*blocks, message_id=None, **fields):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return _record("assistant", {"id": message_id or uuid.uuid4().hex, "content": content}, fields)


def call(call_id, tool="Bash", message_id=None, **arguments):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
    return reply(block, message_id=message_id)


def result(call_id, text="ok", is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
    return _record("user", {"content": [block | ({"is_error": True} if is_error else {})]}, fields)


def success(tool="Bash", **arguments):
    call_id = uuid.uuid4().hex
    return [call(call_id, tool, **arguments), result(call_id)]


def failure(error, tool="Bash", **arguments):
    call_id = uuid.uuid4().hex
    return [call(call_id, tool, **arguments), result(call_id, error, is_error=True)]


def api_error():
    return reply("API Error: Request rejected (429)", isApiErrorMessage=True, apiErrorStatus=429)


def overload():
    fields = {"isApiErrorMessage": True, "apiErrorStatus": 529, "error": "server_error"}
    return reply("API Error: 529 Overloaded", **fields)


def blocked_stop():
    return prompt("Stop hook feedback:\n[RALPH LOOP] Work is NOT done.", isMeta=True)


def conversation(*middle):
    """A session that is long enough for reflect, around these records."""
    opening = [prompt("Fix the basket"), reply("Looking.")]
    return [*opening, *middle, reply("Fixed."), prompt("Thanks"), reply("Done.")]


def billed(record=None, model="claude-opus-5", **usage):
    """A reply with its usage. With this model, a million output tokens cost $25."""
    record = record or reply("Done.")
    usage = {"input_tokens": 0, "output_tokens": 0} | usage
    return record | {"message": record["message"] | {"model": model, "usage": usage}}


def costing(usd):
    return billed(output_tokens=int(usd * 40_000))


def parsed(source, record):
    return source.parser("s")(source.shape.convert(record), 0)


def effect(tool, outcome, **arguments):
    """A successful call whose result says what it has set going or made."""
    made, answer = success(tool, **arguments)
    return [made, answer | {"toolUseResult": outcome}]


def tick(timer="c1", cron="*/5 * * * *"):
    fire = {"type": "system", "subtype": "scheduled_task_fire", "taskId": timer, "cron": cron}
    return [fire, prompt("Is it green?", isMeta=True, promptSource="system")]


def goal(met):
    return {"type": "attachment", "attachment": {"type": "goal_status", "met": met}}
