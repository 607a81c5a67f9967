"""A troubled project, as OMC and Claude Code would have left it."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from omcd.base.wording import iso
from omcd.claude import slug
from omcd.host.values import as_record
from omcd.omc import names

LIVE_SESSION = "a11fe000-0000-4000-8000-000000000001"
LOST_SESSION = "dead0000-0000-4000-8000-000000000002"
WAITING_SESSION = "7c1e40b2-0000-4000-8000-000000000003"
NIGHT_SESSION = "e93b6a57-0000-4000-8000-000000000004"
LONG_SESSION = "5b20c8f1-0000-4000-8000-000000000005"
STALE_AGENT = "a1f0c3d"
BUSY_AGENT = "b27e9aa"


def _ago(minutes: float) -> datetime:
    return datetime.now(UTC) - timedelta(minutes=minutes)


def _write(path: Path, *records: object, minutes_old: float = 0) -> None:
    """Write a file that is old from the start, since the daemon is watching."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_text("".join(f"{json.dumps(record)}\n" for record in records), encoding="utf-8")
    os.utime(draft, (_ago(minutes_old).timestamp(),) * 2)
    draft.rename(path)


class Scene:
    def __init__(self, home: Path) -> None:
        self.project = home / "shop"
        self._root = f"{self.project}/.omc"
        self._claude = home / ".claude"
        self._transcripts = self._claude / "projects" / slug(str(self.project))
        # It marks the top of the project, so that nothing above the folder is ever looked at.
        (self.project / ".git").mkdir(parents=True)
        os.makedirs(names.state_folder(self._root))

    @property
    def tracking_file(self) -> Path:
        return Path(names.session_folder(self._root, LIVE_SESSION), names.SESSION_TRACKING)

    def _said(self, kind: str, content: object, minutes_ago: float = 90) -> dict[str, object]:
        message = {"role": kind, "content": content}
        return {
            "type": kind,
            "cwd": str(self.project),
            "timestamp": iso(_ago(minutes_ago)),
            "message": message,
        }

    def _call(self, command: str, minutes_ago: float = 90) -> dict[str, object]:
        call = {"type": "tool_use", "id": "call-1", "name": "Bash", "input": {"command": command}}
        return self._said("assistant", [call], minutes_ago)

    def _register(self, pid: int, session_id: str, **fields: object) -> None:
        """Enter a session in the registry. Any live process can stand in for Claude Code."""
        entry = {"pid": pid, "sessionId": session_id, "cwd": str(self.project), **fields}
        entry["startedAt"] = int(_ago(60).timestamp() * 1000)
        _write(self._claude / "sessions" / f"{pid}.json", entry)

    def add_prompt(self) -> None:
        said = self._said("user", "Release the new checkout.", 50), self._call("make deploy", 42)
        _write(self._transcripts / f"{WAITING_SESSION}.jsonl", *said, minutes_old=42)
        waiting = {"status": "waiting", "waitingFor": "permission prompt"}
        self._register(os.getpid(), WAITING_SESSION, name="release", **waiting)

    def add_agents_and_mode(self, pid: int) -> None:
        subagents = self._transcripts / LIVE_SESSION / "subagents"
        looking = self._said("assistant", "Looking around.", 25)
        _write(subagents / f"agent-{STALE_AGENT}.jsonl", looking, minutes_old=25)
        _write(subagents / f"agent-{BUSY_AGENT}.jsonl", self._call("make e2e", 25), minutes_old=25)
        self._register(pid, LIVE_SESSION, name="basket", status="busy")
        running = {"started_at": iso(_ago(40)), "status": "running"}
        kinds = {STALE_AGENT: "explore", BUSY_AGENT: "executor"}
        agents = [{"agent_id": key, "agent_type": kind, **running} for key, kind in kinds.items()]
        _write(self.tracking_file, {"agents": agents, "total_spawned": 2, "total_failed": 0})
        mode = {"active": True, "session_id": LOST_SESSION, "started_at": iso(_ago(90))}
        _write(Path(names.session_folder(self._root, LOST_SESSION), "ralph-state.json"), mode)

    def add_long_run(self) -> None:
        reply = self._said("assistant", "All nine reports are ported.", 8)
        billed = {"id": "m", "model": "claude-opus-5", "usage": {"output_tokens": 90_000}}
        reply["message"] = {**as_record(reply["message"]), **billed, "stop_reason": "end_turn"}
        asked = self._said("user", "Port the nine reports.", 130)
        _write(self._transcripts / f"{LONG_SESSION}.jsonl", asked, reply, minutes_old=8)

    def add_night(self) -> None:
        """A session that worked for hours, and ran into a rate limit."""
        records = [self._said("user", "Move the orders to the new schema.", 480)]
        usage = {"output_tokens": 900, "cache_read_input_tokens": 120_000}
        for minutes in range(475, 200, -5):
            record = self._call(f"make step-{minutes}", minutes)
            billed = {"id": f"m{minutes}", "model": "claude-opus-5", "usage": usage}
            records.append(record | {"message": {**as_record(record["message"]), **billed}})
        failed = self._said("assistant", "API Error", 200) | {"isApiErrorMessage": True}
        records.append(failed | {"error": "rate_limit"})
        _write(self._transcripts / f"{NIGHT_SESSION}.jsonl", *records, minutes_old=200)

    def add_deadlock(self) -> None:
        for number in (1, 2, 3):
            task = {"id": str(number), "status": "pending", "owner": f"worker-{number}"}
            path = Path(
                names.state_folder(self._root), "team", "checkout", "tasks", f"task-{number}.json"
            )
            _write(path, task | {"depends_on": [str(number % 3 + 1)]})

    def add_repeated_mistake(self) -> None:
        instructions = "# Shop\n\nRun scripts/run-tests.sh before every commit.\n"
        (self.project / "CLAUDE.md").write_text(instructions, encoding="utf-8")
        _write(self.project / "scripts" / "run_tests.sh")
        error = "Exit code 127\nbash: scripts/run-tests.sh: No such file or directory"
        result = {
            "type": "tool_result",
            "tool_use_id": "call-1",
            "is_error": True,
            "content": error,
        }
        for day in ("monday", "tuesday", "wednesday"):
            _write(
                self._transcripts / f"{day}.jsonl",
                self._said("user", "Fix the basket."),
                self._call("scripts/run-tests.sh"),
                self._said("user", [result]),
                self._said("assistant", "Found it under another name."),
                self._said("user", "Thanks."),
                self._said("assistant", "Done."),
            )
