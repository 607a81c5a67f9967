"""Turns what a program wrote into a recording: no long texts, and stable paths, ids and times.

Every record and every key is kept. Only values change.
"""

import json
import random
import re
import uuid
from bisect import bisect_right
from datetime import UTC, datetime, timedelta

from omcd.base.wording import iso
from tests.support.recordings import HOME, PID, START, slug

_STEP = timedelta(seconds=10)  # Between one record and the next.
_CUT = "[cut]"
_LONGEST_CONTEXT = 80  # Of a text that the program puts before the model.
_LONGEST_TEXT, _TEXT_KEPT = 700, 400  # Of any other, such as a tool's result.

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ID = re.compile(
    rf"{_UUID}|(?<![0-9a-f])[0-9a-f]{{16,}}"
    r'|(?<=\[main )[0-9a-f]{7}|(?<=chunk_id\\":\\")\w+|(?<=ID: )\w{9}'
    r'|(?<="runId": ")[\w-]+|(?<="slug": ")[\w-]+'
)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z")
_DURATION_KEY = re.compile(r"duration|StreamMs|time_to_first|^nanos$|^secs$", re.IGNORECASE)
_FIXED_VALUES = {
    "pid": PID,
    "procStart": "1",
    "pidDomain": "linux::",
    "process_id": "1000",
    "osVersion": "Linux",
    "hookTextLead": _CUT,
    "messagingSocketPath": f"{HOME}/run/cc-socks/{PID}.sock",
    "resets_at": int((START + timedelta(hours=2)).timestamp()),
}
_FIXED_TEXTS = {
    r"(?<=ed in )\d\.\d\ds": "0.01s",
    r"(?<=Wall time )[\d.]+|(?<=wall_time_seconds\\\":)[\d.e-]+|(?<=user after )[\d.]+": "1.0",
    r'(?<=session_id\\":)\d+': "1000",
    r'(?<="sessions": \{")\d+': "1000",
    r"(?<=<duration_ms>)\d+": "1",
    r"(?<=ry again at )[^.]+": "3:00 AM",
    r'(?<="name": "shop-)\w+': "64",
    r"(?<![a-z]-)\d{4}-\d\d-\d\d(?!T\d\d:)|(?<=rollout-)[\d-]{10}": f"{START:%Y-%m-%d}",
    r"(?<=/)\d{4}/\d\d/\d\d(?=/rollout)": f"{START:%Y/%m/%d}",
    r"(?<=T)\d\d-\d\d-\d\d(?=-)": f"{START:%H-%M-%S}",
}


def made_stable(files, home, seed):
    """From each file's name and records, the same with stable names and values."""
    files = _with_stable_times(files)
    text = json.dumps(files).replace(home, HOME).replace(slug(home), slug(HOME))
    # The programs order their bookkeeping differently each run. Ids in file names come first, so
    # that sessions and agents keep theirs whatever that order.
    found = dict.fromkeys(_ID.findall(" ".join([*files, text])))
    for number, old in enumerate(found):
        text = text.replace(old, _new_id(old, number, random.Random(f"{seed} {number}")))
    for pattern, fixed in _FIXED_TEXTS.items():
        text = re.sub(pattern, fixed, text)
    return json.loads(text)


def _new_id(old, number, ids):
    if not re.fullmatch(_UUID, old):
        return "a" + "".join(ids.choices("0123456789abcdef", k=len(old) - 1))
    new = str(uuid.UUID(int=ids.getrandbits(128), version=4))
    if uuid.UUID(old).version != 7:
        return new
    time = f"{int(START.timestamp() * 1000) + number:012x}"  # Codex's ids begin with the time.
    return f"{time[:8]}-{time[8:]}-7{new[15:]}"


def _with_stable_times(files):
    """Space the dated records evenly, in the order in which they were written."""
    written = []
    for name, records in files.items():
        latest = 0
        for number, record in enumerate(records):
            if "timestamp" in record:
                latest = max(latest, datetime.fromisoformat(record["timestamp"]).timestamp())
                written.append((latest, name, number))
    written.sort()
    times = {place[1:]: START + rank * _STEP for rank, place in enumerate(written)}

    def last_record_before(moment):
        return START + (bisect_right([at for at, *_ in written], moment) - 1) * _STEP

    stable = {}
    for name in dict.fromkeys([*(name for _, name, _ in written), *files]):
        at, stable[name] = START, []
        for number, record in enumerate(files[name]):
            at = times.get((name, number), at)
            # A registry entry or a goal has times from all over the session. A record has its own.
            spans_session = "pid" in record or "goal_id" in record
            time_of = last_record_before if spans_session else lambda _, at=at: at
            stable[name].append(_value(record, "", time_of, _is_context(record)))
    return stable


def _is_context(record):
    payload = record.get("payload", {})
    is_injected = record.get("type") == "attachment" or payload.get("role") in ("developer", "user")
    kinds = ("api-request", "session_meta", "world_state", "compacted")
    return is_injected or record.get("type", "").startswith(kinds)


def _value(value, key, time_of, is_context):
    if value is not None and key in _FIXED_VALUES:
        return _FIXED_VALUES[key]
    match value:
        case [dict(), *_] if key == "tools":
            return _CUT
        case list():
            return [_value(each, key, time_of, is_context) for each in value]
        case dict():
            return {k: _value(each, k, time_of, is_context) for k, each in value.items()}
        case str():
            return _text(value, time_of, is_context)
        case int() | float() if 1.7e9 < value < 1e10:
            return type(value)(time_of(value).timestamp())
        case int() | float() if 1.7e12 < value < 1e13:
            return int(time_of(value / 1000).timestamp() * 1000)
        case int() | float() if _DURATION_KEY.search(key):
            return 1
    return value


def _text(text, time_of, is_context):
    if is_context and len(text) > _LONGEST_CONTEXT:
        return _CUT
    if _ISO_TIME.fullmatch(text):
        return iso(time_of(datetime.fromisoformat(text).astimezone(UTC).timestamp()))
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_TEXT_KEPT]} {_CUT}"
