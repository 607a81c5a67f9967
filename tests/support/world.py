"""Builds projects and Claude Code folders on disk, in the shapes that the real programs write."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from omcd.programs import source_of
from omcd.transcripts.catch_up import Unread, read_new
from tests.support import isolation
from tests.support.recordings import proc_start, recorded, slug
from tests.support.records import LAST_PROMPT, REGISTRY_ENTRY

REPOSITORY = Path(__file__).parents[2]
A = "aaaaaaaa-1111-4111-8111-111111111111"
B = "bbbbbbbb-2222-4222-8222-222222222222"
# Assembled here, so that no scanner takes this file for a leak.
KEY = "sk-ant-" + "api03-" + "Zx9" * 12
# Above Linux's highest possible pid.
GONE_PID = 4_194_305
HOUR, DAY = 60, 24 * 60


def scratch_environment(home):
    (home / "run").mkdir(mode=0o700, parents=True, exist_ok=True)
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    return {
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": f"{home}/.claude",
        "CODEX_HOME": f"{home}/.codex",
        "XDG_CONFIG_HOME": f"{home}/.config",
        "XDG_STATE_HOME": f"{home}/.state",
        "XDG_CACHE_HOME": f"{home}/.cache",
        "XDG_DATA_HOME": f"{home}/.data",
        "XDG_RUNTIME_DIR": f"{home}/run",
        "GIT_CONFIG_NOSYSTEM": "1",
        # Other processes are looked at only inside a pid namespace of the test's own.
        "OMCD_INSPECT_PROCESSES": str(isolation.is_inside()),
    }


def claude_home():
    return Path(os.environ["CLAUDE_CONFIG_DIR"])


def data_folder():
    return Path(os.environ["XDG_STATE_HOME"], "omcd")


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


def stamp(minutes):
    return ago(minutes).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def age(path, minutes):
    os.utime(path, (ago(minutes).timestamp(),) * 2)
    return path


def write(path, content, minutes=0):
    """Write bytes, text or JSON, last modified `minutes` ago."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes | str):
        content = json.dumps(content, indent=2, ensure_ascii=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return age(path, minutes)


def read(path):
    return json.loads(path.read_bytes())


def jsonl(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def snapshot(folder):
    """Every file's bytes and mode, to show that nothing changed."""
    return {
        str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def write_settings(text):
    return write(Path(os.environ["XDG_CONFIG_HOME"], "omcd", "omcd.toml"), text)


class Project:
    def __init__(self, path, git=True):
        self.path = path
        self.state = path / ".omc" / "state"
        path.mkdir(parents=True, exist_ok=True)
        if git:
            self.git("init", "--quiet", "--initial-branch=main")

    def __fspath__(self):
        return str(self.path)

    def git(self, *arguments):
        command = ["git", "-C", self.path, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files):
        for name, content in files.items():
            write(self.path / name, content)
        self.git("add", "--", *files)
        self.git("commit", "--quiet", "--message", "Add files")

    def folder(self, session):
        return self.state / "sessions" / session if session else self.state

    def tracking(self, session=A):
        name = "subagent-tracking-state.json" if session else "subagent-tracking.json"
        return self.folder(session) / name

    def agent(self, agent_id, minutes, session=A, **fields):
        """Add a running agent that started `minutes` ago. With no session, to the flat file."""
        path = self.tracking(session)
        empty = {"agents": [], "total_spawned": 0, "total_completed": 0, "total_failed": 0}
        tracking = read(path) if path.exists() else empty
        record = {
            "agent_id": agent_id,
            "agent_type": "oh-my-claudecode:executor",
            "started_at": stamp(minutes),
            "parent_mode": "none",
            "status": "running",
        }
        tracking["agents"].append(record | fields)
        tracking["total_spawned"] += 1
        return write(path, tracking | {"last_updated": stamp(minutes)}, minutes)

    def statuses(self, session=A):
        return {a["agent_id"]: a["status"] for a in read(self.tracking(session))["agents"]}

    def mode(self, name, minutes, session=A, **fields):
        record = {"active": True, "started_at": stamp(minutes), "prompt": "fix the tests"}
        record |= {"session_id": session} if session else {}
        return write(self.folder(session) / f"{name}-state.json", record | fields, minutes)

    def swarm(self, minutes):
        summary = {"session_id": "its-own-id", "active": True, "updated_at": stamp(minutes)}
        return [
            write(self.state / "swarm-active.marker", {"startedAt": stamp(minutes)}, minutes),
            write(self.state / "swarm-summary.json", summary, minutes),
            write(self.state / "swarm.db", b"SQLite format 3\0\xff", minutes),
        ]

    def task(self, task_id, *depends_on, team="demo", minutes=0, **fields):
        record = {"id": str(task_id), "status": "pending", "owner": f"worker-{task_id}"}
        record |= {"depends_on": [str(other) for other in depends_on]} | fields
        return write(self.state / "team" / team / "tasks" / f"task-{task_id}.json", record, minutes)

    def deadlock(self, **options):
        return [self.task(number, number % 3 + 1, **options) for number in (1, 2, 3)]

    def end(self, minutes, session=A, reason="prompt_input_exit"):
        summary = {"session_id": session, "ended_at": stamp(minutes), "reason": reason}
        return write(self.path / ".omc" / "sessions" / f"{session}.json", summary, minutes)

    def register(self, session=A, pid=None, minutes=30 * DAY, **fields):
        """Enter a process in Claude Code's registry: by default this one, which is alive."""
        pid = pid or os.getpid()
        record = REGISTRY_ENTRY | {
            "pid": pid,
            "sessionId": session,
            "cwd": str(self.path),
            "startedAt": int(ago(minutes).timestamp() * 1000),
            "procStart": "1" if pid >= GONE_PID else proc_start(pid),
            "status": "busy",
        }
        record = {key: value for key, value in (record | fields).items() if value is not None}
        return write(claude_home() / "sessions" / f"{pid}.json", record)

    @property
    def transcripts(self):
        return claude_home() / "projects" / slug(self.path)

    def transcript(self, records=(), minutes=0, session=A, agent=None, append=False):
        name = f"{session}/subagents/agent-{agent}.jsonl" if agent else f"{session}.jsonl"
        common = {"cwd": str(self.path), "sessionId": session, "timestamp": stamp(minutes)}
        common |= {"isSidechain": bool(agent), "gitBranch": "main", "entrypoint": "cli"}
        before = (self.transcripts / name).read_text() if append else ""
        lines = jsonl(common | record for record in records or [LAST_PROMPT])
        return write(self.transcripts / name, before + lines, minutes)

    def meta(self, agent, minutes=0, session=A, **fields):
        path = self.transcripts / session / "subagents" / f"agent-{agent}.meta.json"
        running = recorded("claude_agent", agentType="general-purpose") | {"finished": False}
        return write(path, running | fields, minutes)


def thread_in(path):
    """What one read of the whole file gives."""
    return read_new(source_of(str(path)), Unread(str(path), path.stat(), None)).position.thread


def waiting(minutes, what="permission prompt"):
    since = int(ago(minutes).timestamp() * 1000)
    return {"status": "waiting", "waitingFor": what, "statusUpdatedAt": since}
