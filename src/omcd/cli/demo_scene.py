"""Writes the files of the demo's troubled project, as OMC and Claude Code would have."""

import json
import os
import re
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from omcd.base.wording import iso
from omcd.omc import names

LIVE_SESSION = "a11fe000-0000-4000-8000-000000000001"
LOST_SESSION = "dead0000-0000-4000-8000-000000000002"
WAITING_SESSION = "7c1e40b2-0000-4000-8000-000000000003"
NIGHT_SESSION = "e93b6a57-0000-4000-8000-000000000004"
LONG_SESSION = "5b20c8f1-0000-4000-8000-000000000005"
EARLIER_SESSIONS = (
    "3f8a61d0-0000-4000-8000-000000000006",
    "90c47be5-0000-4000-8000-000000000007",
    "c2d5e813-0000-4000-8000-000000000008",
)
STALE_AGENT = "a1f0c3d"
BUSY_AGENT = "b27e9aa"
_LONG_REPLY = """Seven of the nine reports now run on the new warehouse.

- **Sales, stock and returns** give the same figures as before.
- The four tax reports share one query, in `reports/tax.sql`.

I could not port the two payroll reports: the warehouse rejects my login. I skipped their tests."""
# One record of each kind, as the real Claude Code wrote it. The scene changes only their content.
_RECORDED = json.loads(Path(__file__).with_name("demo_records.json").read_bytes())


def _ago(minutes: float) -> datetime:
    return datetime.now(UTC) - timedelta(minutes=minutes)


def _write(path: Path, *records: object, at: datetime | None = None) -> None:
    """Write a file and backdate it before it appears, since the daemon reads it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_text("".join(f"{json.dumps(record)}\n" for record in records), encoding="utf-8")
    os.utime(draft, ((at or _ago(0)).timestamp(),) * 2)
    draft.rename(path)


class Scene:
    def __init__(self, home: Path) -> None:
        self.project = home / "shop"
        self._root = f"{self.project}/.omc"
        self._claude = home / ".claude"
        self._transcripts = self._claude / "projects" / re.sub(r"\W", "-", str(self.project))
        # .git marks the top of the project, so that omcd looks at nothing above it.
        (self.project / ".git").mkdir(parents=True)
        (self.project / ".git" / "HEAD").write_text("ref: refs/heads/main\n", encoding="utf-8")
        os.makedirs(names.state_folder(self._root))

    @property
    def tracking_file(self) -> Path:
        return Path(names.session_folder(self._root, LIVE_SESSION), names.SESSION_TRACKING)

    def _record(self, kind: str, content: object, minutes_ago: float) -> dict[str, Any]:
        record: dict[str, Any] = _RECORDED[kind]
        message = record["message"] | {"content": content}
        if "id" in message:
            message["id"] = uuid.uuid4().hex
        place = {"cwd": str(self.project), "gitBranch": "main", "entrypoint": "cli"}
        own = {"uuid": str(uuid.uuid4()), "timestamp": iso(_ago(minutes_ago)), "message": message}
        return record | place | own

    def _prompt(self, text: str, minutes_ago: float) -> dict[str, Any]:
        return self._record("prompt", text, minutes_ago)

    def _reply(self, text: str, minutes_ago: float, kind: str = "reply") -> dict[str, Any]:
        return self._record(kind, [{"type": "text", "text": text}], minutes_ago)

    def _call(self, command: str, minutes_ago: float) -> dict[str, Any]:
        call = {"type": "tool_use", "id": "call-1", "name": "Bash", "input": {"command": command}}
        return self._record("call", [call], minutes_ago)

    def _result(self, text: str, minutes_ago: float, kind: str = "result") -> dict[str, Any]:
        block = _RECORDED[kind]["message"]["content"][0] | {"tool_use_id": "call-1"}
        return self._record(kind, [block | {"content": text}], minutes_ago)

    def _save(self, session_id: str, *records: dict[str, Any], agent_id: str | None = None) -> None:
        """Write a session's transcript, or its agent's, dated by its last record."""
        name = f"{session_id}/subagents/agent-{agent_id}" if agent_id else session_id
        owner = {"sessionId": session_id, "isSidechain": agent_id is not None}
        written_at = datetime.fromisoformat(records[-1]["timestamp"])
        _write(self._transcripts / f"{name}.jsonl", *(r | owner for r in records), at=written_at)

    def _register(self, pid: int, session_id: str, **fields: object) -> None:
        """Enter a session in the registry. Any live process can stand in for Claude Code."""
        entry = {"pid": pid, "sessionId": session_id, "cwd": str(self.project), **fields}
        entry["startedAt"] = int(_ago(60).timestamp() * 1000)
        _write(self._claude / "sessions" / f"{pid}.json", _RECORDED["registry_entry"] | entry)

    def add_prompt(self) -> None:
        asked = self._prompt("Release the new checkout.", 50)
        self._save(WAITING_SESSION, asked, self._call("make deploy", 42))
        waiting = {"status": "waiting", "waitingFor": "permission prompt"}
        self._register(os.getpid(), WAITING_SESSION, name="release", tmux="work:@2.%2", **waiting)

    def add_agents_and_mode(self, pid: int) -> None:
        asked = self._prompt("Find out why the basket is slow.", 41)
        self._save(LIVE_SESSION, asked, self._reply("Two agents are on it.", 40))
        self._save(LIVE_SESSION, self._reply("Looking around.", 25), agent_id=STALE_AGENT)
        self._save(LIVE_SESSION, self._call("make e2e", 25), agent_id=BUSY_AGENT)
        self._register(pid, LIVE_SESSION, name="basket", status="busy")
        running = {"started_at": iso(_ago(40)), "status": "running"}
        kinds = {STALE_AGENT: "explore", BUSY_AGENT: "executor"}
        agents = [{"agent_id": key, "agent_type": kind, **running} for key, kind in kinds.items()]
        _write(self.tracking_file, {"agents": agents, "total_spawned": 2, "total_failed": 0})
        mode = {"active": True, "session_id": LOST_SESSION, "started_at": iso(_ago(90))}
        _write(Path(names.session_folder(self._root, LOST_SESSION), "ralph-state.json"), mode)

    def _work(self, task: str, first_minute: int, last_minute: int) -> list[dict[str, Any]]:
        """A prompt, and then a call every five minutes."""
        records = [self._prompt(task, first_minute + 5)]
        for minutes in range(first_minute, last_minute, -5):
            records += self._call(f"make step-{minutes}", minutes), self._result("ok", minutes)
        return records

    def add_long_run(self) -> None:
        work = self._work("Port the nine reports.", 125, 8)
        work += self._call("pytest -q", 9), self._result("41 passed, 2 skipped in 6.20s", 9)
        self._save(LONG_SESSION, *work, self._reply(_LONG_REPLY, 8))

    def add_night(self) -> None:
        """A session that worked for hours, and ran into a rate limit."""
        work = self._work("Move the orders to the new schema.", 475, 200)
        self._save(NIGHT_SESSION, *work, self._reply("API Error", 200, kind="api_error"))

    def add_deadlock(self) -> None:
        tasks = Path(names.state_folder(self._root), "team", "checkout", "tasks")
        for number in (1, 2, 3):
            task = {"id": str(number), "status": "pending", "owner": f"worker-{number}"}
            _write(tasks / f"task-{number}.json", task | {"depends_on": [str(number % 3 + 1)]})

    def add_repeated_mistake(self) -> None:
        instructions = "# Shop\n\nRun scripts/run-tests.sh before every commit.\n"
        (self.project / "CLAUDE.md").write_text(instructions, encoding="utf-8")
        _write(self.project / "scripts" / "run_tests.sh")
        error = "Exit code 127\nbash: scripts/run-tests.sh: No such file or directory"
        for days, session_id in enumerate(EARLIER_SESSIONS, 1):
            minutes = days * 24 * 60
            self._save(
                session_id,
                self._prompt("Fix the basket.", minutes),
                self._call("scripts/run-tests.sh", minutes),
                self._result(error, minutes, kind="failure"),
                self._reply("Found it under another name.", minutes),
                self._prompt("Thanks.", minutes),
                self._reply("Done.", minutes),
            )
