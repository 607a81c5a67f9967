"""Parses each kind of OMC state file. Nothing here depends on the time, so results are cached."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from omcd.base.redact import find_secrets, may_hold_secret
from omcd.host.reading import Unreadable, decode, parse_json, read_bytes
from omcd.host.values import as_id, as_int, as_list, as_record, as_text, as_time, is_safe_name
from omcd.model.events import Reason, StateUnreadable
from omcd.model.facts import LastActive, Record, Task
from omcd.omc.names import MODES

_ENCRYPTED = re.compile(r"[0-9a-f]+:[0-9a-f]+:[0-9a-f]+\s*", re.IGNORECASE)
_MODE_TIMES = (
    "started_at",
    "startedAt",
    "last_checked_at",
    "updated_at",
    "updatedAt",
    "last_updated",
)
_META_TIMES = (*_MODE_TIMES, "written_at", "heartbeatAt")
_WORKFLOW_KEYS = ("workflow", "workflowRunId", "pipelineTracking")
_DEPENDENCY_KEYS = ("depends_on", "blocked_by", "blockedBy")


class WrongShape(Exception):
    """The JSON is sound, but is not what belongs in this file."""


class ReadFile(NamedTuple):
    """A file's parsed value or why it has none, and the key and kind of each credential in it."""

    value: Any = None
    problem: tuple[Reason, str] | None = None
    secrets: tuple[tuple[str, str], ...] = ()


class RunningAgent(NamedTuple):
    id: str
    type: str
    signs: tuple[LastActive, ...]
    record: Record


class Tracking(NamedTuple):
    running: tuple[RunningAgent, ...]
    starts: tuple[datetime, ...]
    misshapen: int


class ModeState(NamedTuple):
    active: bool
    owner: str | None
    signs: tuple[LastActive, ...]
    counter: int | None
    linked: frozenset[str]
    team_name: str | None
    is_workflow: bool
    record: Record


class EndSummary(NamedTuple):
    at: datetime | None
    cleared: bool


def read_state_file(path: str, size_limit: int, interpret: Callable[[Any], object]) -> ReadFile:
    secrets: tuple[tuple[str, str], ...] = ()
    try:
        text = decode(path, read_bytes(path, size_limit))
        if _ENCRYPTED.fullmatch(text):
            raise Unreadable(path, StateUnreadable.ENCRYPTED, "is encrypted (OMC_ENCRYPTION_KEY)")
        value = parse_json(path, text)
        if may_hold_secret(text):
            secrets = tuple(find_secrets(value))
        return ReadFile(interpret(value), None, secrets)
    except WrongShape as problem:
        return ReadFile(None, (StateUnreadable.WRONG_SHAPE, str(problem)), secrets)
    except Unreadable as problem:
        if problem.reason in (StateUnreadable.DENIED, StateUnreadable.IO_ERROR):
            # These errors can end while the file stays the same, so keep them out of the cache.
            raise
        return ReadFile(None, (problem.reason, problem.detail))


def as_object(value: object) -> Record:
    if not isinstance(value, dict):
        raise WrongShape("does not hold a JSON object")
    return value


def as_nothing(_value: object) -> None:
    """Interpret nothing, for a file that is read only to find credentials."""


def says_active(value: object) -> bool:
    return as_record(value).get("active") is True


def _signs(record: Record, keys: tuple[str, ...], prefix: str = "") -> list[LastActive]:
    times = [(as_time(record[key]), key) for key in keys if key in record]
    return [LastActive(at, prefix + key) for at, key in times if at]


def as_tracking(value: object) -> Tracking:
    records = as_object(value).get("agents")
    if not isinstance(records, list):
        raise WrongShape("has no list of agents")
    running, starts, misshapen = [], [], 0
    for record in records:
        agent_id = as_id(as_record(record).get("agent_id"))
        if agent_id is None or not isinstance(record.get("status"), str):
            misshapen += 1
            continue
        started = as_time(record.get("started_at"))
        if started:
            starts.append(started)
        if record["status"] == "running":
            signs = [LastActive(started, "started_at")] if started else []
            for usage in as_list(record.get("tool_usage")):
                signs += _signs(as_record(usage), ("timestamp",), "tool_usage.")
            agent_type = (as_text(record.get("agent_type")) or "agent").rpartition(":")[2]
            running.append(RunningAgent(agent_id, agent_type, tuple(signs), record))
    return Tracking(tuple(running), tuple(starts), misshapen)


def as_mode(value: object) -> ModeState:
    record = as_object(value)
    active, meta = record.get("active"), as_record(record.get("_meta"))
    if not isinstance(active, bool | None):
        raise WrongShape("has an `active` that is neither true nor false")
    owner = as_id(meta.get("sessionId")) or meta.get("sessionId") or record.get("session_id")
    if owner and not is_safe_name(owner := as_id(owner)):
        raise WrongShape("names an owner that is not a session id")
    counters = [as_int(record.get(key)) for key in ("iteration", "reinforcement_count")]
    known_counters = [counter for counter in counters if counter is not None]
    links = [key for key in record if key.startswith("linked_") and record[key] in (True, "true")]
    team_name = record.get("team_name") or record.get("teamName")
    return ModeState(
        active=bool(active),
        owner=owner or None,
        signs=(*_signs(record, _MODE_TIMES), *_signs(meta, _META_TIMES, "_meta.")),
        counter=sum(known_counters) if known_counters else None,
        linked=MODES.intersection(key.rpartition("_")[2] for key in links),
        team_name=team_name if is_safe_name(team_name) else None,
        is_workflow=any(key in record for key in _WORKFLOW_KEYS),
        record=record if active else {},
    )


def as_swarm_file(value: object) -> tuple[bool, tuple[LastActive, ...]]:
    """Whether a swarm's file says `active`, and its times. Its `session_id` names no session."""
    return says_active(value), tuple(_signs(as_object(value), _MODE_TIMES))


def as_end_summary(value: object) -> EndSummary:
    record = as_object(value)
    return EndSummary(as_time(record.get("ended_at")), record.get("reason") == "clear")


def as_finished_job(value: object) -> str | None:
    """The id of OMC's session-end job: None until it is complete, and "" if the id is unusable."""
    record = as_object(value)
    if record.get("phase") != "complete":
        return None
    return job_id if is_safe_name(job_id := record.get("jobId")) else ""


class TeamConfig(NamedTuple):
    leader: str | None = None
    created_at: datetime | None = None
    next_task_id: int | None = None
    worker_pids: tuple[tuple[str, int], ...] = ()


def as_team_config(value: object) -> TeamConfig:
    record = as_object(value)
    leader = record.get("leader_session_id")
    workers = map(as_record, as_list(record.get("workers")))
    named = ((as_text(worker.get("name")), as_int(worker.get("pid"))) for worker in workers)
    return TeamConfig(
        leader if is_safe_name(leader) else None,
        as_time(record.get("created_at")),
        as_int(record.get("next_task_id")),
        tuple((name, pid) for name, pid in named if name and pid),
    )


def as_heartbeat(value: object) -> datetime | None:
    return as_time(as_object(value).get("last_turn_at"))


def as_start_error(value: object) -> str | None:
    record = as_object(value)
    return as_text(record.get("error")) or as_text(record.get("reason"))


def as_task(value: object) -> Task:
    record = as_object(value)
    status = as_text(record.get("status"))
    listed: object = next(
        (record[key] for key in _DEPENDENCY_KEYS if record.get(key) is not None), []
    )
    dependencies = [as_id(item) for item in as_list(listed)]
    if status is None or not isinstance(listed, list) or None in dependencies:
        raise WrongShape("is not a task with a status and a list of dependencies")
    claim = as_record(record.get("claim"))
    return Task(
        id=as_id(record.get("id")) or "",
        status=status,
        owner=as_id(record.get("owner")),
        depends_on=tuple(dict.fromkeys(filter(None, dependencies))),
        leased_until=as_time(claim.get("leased_until")),
        subject=as_text(record.get("subject")),
        description=as_text(record.get("description")),
        error=as_text(record.get("error")),
    )
