"""A day of real Claude Code sessions, healthy and in trouble, with the daemon and an endpoint."""

import os
import signal
import sys
import time

import pytest

from tests.e2e.programs import LONG_CALL, PROMPT, bash, headless, ralph_script, require_peers, tool
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.commands import eventually, kinds, omcd
from tests.support.endpoint import troubles_in
from tests.support.world import Project, claude_home, data_folder, read, write

pytestmark = pytest.mark.isolated

# Minutes become seconds, more or less. A timer still takes its real minute.
SCALED = {
    "sweep_interval": "1s",
    "grace": "3s",
    "waiting_threshold": "5s",
    "ended_threshold": "15s",
    "long_turn_threshold": "30s",
    "stuck_reply_threshold": "30s",
    "stuck_tool_threshold": "30s",
    "stuck_retry_threshold": "45s",
    "cut_off_window": "10s",
    "spawning_threshold": "4",
}
SUBSCRIBER = ("ANTHROPIC_API_KEY=", "CLAUDE_CODE_OAUTH_TOKEN=dummy")
TOOLS = "Bash,Agent,Skill,Write,CronCreate,ScheduleWakeup"
PRINTS = bash("while sleep 1; do echo built; done", timeout=600_000)
SLOWLY = "timeout 1 tail -f /dev/null"
LONG_WORK = [bash("sleep 16; echo one"), bash("sleep 16; echo two")]


def limit(window, hours):
    said = {"status": "rejected", "overage-status": "rejected", "representative-claim": window}
    said["reset"] = str(int(time.time() + hours * 3600))
    return {
        "status": 429,
        "headers": {f"anthropic-ratelimit-unified-{k}": v for k, v in said.items()},
    }


def for_ever(step):
    return [step | {"forever": True}]


def script(shared_file, own_file):
    helper = {"description": "Work", "prompt": "Build behind", "subagent_type": "general-purpose"}
    return ralph_script([{"text": "Two of nine are done."}]) | {
        "Watch the deploy": [
            tool("CronCreate", cron="* * * * *", prompt="Is it green", recurring=True)
        ],
        "Is it green": [bash("echo rolling out"), {"text": "Not yet."}],
        "Poll it": for_ever(bash("sleep 2; test -e ready")),
        "Build it": [PRINTS],
        "Build behind": [PRINTS],
        "Serve it": [
            bash(f"{sys.executable} -m http.server 8123 -b 127.0.0.1", run_in_background=True)
        ],
        "Share it out": [tool("Agent", **helper, run_in_background=True)],
        "Use five hours": [limit("five_hour", 3)],
        "Use the week": [limit("seven_day", 96)],
        "Follow it": [LONG_CALL],
        "Keep at it": [PRINTS],
        "Overload it": [{"status": 529}],
        "Stall it": [{"text": "Now the second half.", "stalls": True}],
        "Flag it": [
            {
                "text": "",
                "stop_reason": "refusal",
                "stop_details": {"type": "refusal", "category": "cyber"},
            }
        ],
        "Deploy it": [bash("make deploy"), {"text": "That was not allowed."}],
        "every sample imports": for_ever({"text": '{"ok": false, "reason": "not yet"}'}),
        "Come back": [
            tool("ScheduleWakeup", delaySeconds=60, reason="later", prompt="Next", noop=False)
        ],
        "Port it": LONG_WORK,
        "Port or ask": [*LONG_WORK, {"text": "One is ported.\n\nShall I drop the old rows?"}],
        "Test it": for_ever(bash(f"{SLOWLY}; echo 1 failed in 0.$RANDOM''s; exit 1")),
        "Fix it": [*LONG_WORK, bash(f"{sys.executable} -m unittest cart_test 2>&1 | tail -3")],
        "Write first": [tool("Write", file_path=shared_file, content="a"), PRINTS],
        "Write second": [
            tool("Read", file_path=shared_file),
            tool("Write", file_path=shared_file, content="b"),
        ],
        "Write and wait": [
            tool("Write", file_path=own_file, content="a"),
            bash("until [ -e moved ]; do sleep 1; echo; done"),
            bash("sleep 2"),
            PRINTS,
        ],
        "Switch it": [bash("git switch -qc other; touch moved")],
    }


WATCHDOG = ("CLAUDE_CODE_RETRY_WATCHDOG=1", "CLAUDE_CODE_MAX_RETRIES=300")
# Its name, its prompt, its variables, and the one thing that is said of it.
SESSIONS = [
    ("loop", "Watch the deploy", (), None),
    ("timer", "Come back", (), "session.unfinished wakeup"),
    ("poll", "Poll it", (), None),
    ("build", "Build it", (), None),
    ("server", "Serve it", (), None),
    ("agents", "Share it out", (), None),
    ("five-hours", "Use five hours", SUBSCRIBER, None),
    ("week", "Use the week", SUBSCRIBER, "session.halted usage_limit"),
    ("retries", "Overload it", WATCHDOG, "session.stuck retrying"),
    ("stall", "Stall it", ("CLAUDE_STREAM_IDLE_TIMEOUT_MS=1800000",), "session.stuck no_reply"),
    ("flag", "Flag it", (), "session.waiting dialog"),
    ("hang", "Follow it", (), "session.stuck tool"),
    ("long", "Port it", (), "session.finished reply"),
    ("question", "Port or ask", (), "session.finished question"),
    ("red", "Fix it", (), "session.unfinished check"),
    ("failing", "Test it", (), "session.runaway repeating"),
]


class Day:
    def __init__(self, tmux):
        self.tmux, self.names, self.expected = tmux, {}, []

    def note(self, name, session, trouble):
        self.names[session] = name
        self.expected += [(name, trouble)] if trouble else []

    def begin(self, project, name, text, trouble=None, tmux=None, **options):
        pane = (tmux or self.tmux).claude(project, "--name", name, tools=TOOLS, **options)
        self.note(name, pane.session, trouble)
        pane.type(text)
        return pane

    def said(self, events):
        """A collision is said of either session of its pair, which share their name."""
        told = (e for e in events if e["level"] != "info" or e["event"] == "session.finished")
        return sorted((self.names.get(e.get("session_id"), "?"), *kinds([e])) for e in told)


def once_written(pane, text):
    pattern = f"projects/*/{pane.session}.jsonl"
    eventually(
        lambda: any(text in path.read_text() for path in claude_home().glob(pattern)),
        lambda: pane.text,
    )
    return pane


def in_its_call(pane):
    return once_written(pane, '"stop_reason":"tool_use"')


def ordinary_comings_and_goings(day, project):
    pane = day.begin(project, "person", "Say hello")
    for text, shown in (("Say more", "Done."), ("/compact", "Done."), ("/clear", "Compacted")):
        pane.wait_for(shown)
        pane.wait_until_ready()
        pane.type(text)
    eventually(lambda: pane.entry.get("sessionId", pane.session) != pane.session, lambda: pane.text)
    eventually(lambda: pane.press("C-d") or not pane.entry, lambda: pane.text)
    again = day.tmux.window(project.path)
    again.type(f"claude --resume {pane.session}")
    again.wait_until_ready()
    closed = in_its_call(day.begin(project, "closed", "Keep at it"))
    day.tmux("kill-pane", "-t", closed.id)


def test_each_trouble_is_told_once_and_no_healthy_session_is(
    home, project, endpoint, start_daemon, monkeypatch
):
    require_peers()
    for name, value in SCALED.items():
        monkeypatch.setenv(f"OMCD_{name.upper()}", value)
    write(claude_home() / "settings.json", {"switchModelsOnFlag": False})
    web, shop, jobs, hooked = (Project(home / name) for name in ("web", "shop", "jobs", "hooked"))
    hook = {"type": "command", "command": "sleep 900", "timeout": 900}
    write(hooked.path / ".claude" / "settings.json", {"hooks": {"Stop": [{"hooks": [hook]}]}})
    write(project.path / "cart_test.py", "import cart")
    shop.commit({"README": ""})
    daemon = start_daemon(notify_urls=endpoint.url)
    with scripted_api(script(str(web.path / "cart.py"), str(shop.path / "own.py"))) as api:
        day = Day(Tmux(api, project, web, shop, hooked))
        ordinary_comings_and_goings(day, project)
        panes = {
            name: day.begin(project, name, text, trouble, variables=given)
            for name, text, given, trouble in SESSIONS[:2]
        }
        once_written(panes["timer"], '"turn_duration"')
        os.kill(panes["timer"].entry["pid"], signal.SIGSTOP)

        crashing = in_its_call(day.begin(project, "crash", "Keep at it", "session.crashed died"))
        daemon.wait_for_sweeps()
        os.kill(pid := crashing.entry["pid"], signal.SIGKILL)
        day.expected.append(("crash", "session.leftovers processes"))
        day.begin(hooked, "hook", "Say hello", "session.stuck silent")
        for name, text, given, trouble in SESSIONS[2:]:
            day.begin(project, name, text, trouble, variables=given)
        assert not (claude_home() / "sessions" / f"{pid}.json").exists()

        day.begin(project, "goal", "/goal every sample imports", "session.unfinished goal")
        day.begin(project, "ralph", PROMPT, "session.unfinished mode", omc=True)
        day.begin(web, "editors", "Write first", "session.collision file")
        eventually((web.path / "cart.py").exists, "the first edit")
        day.begin(web, "editors", "Write second")
        in_its_call(day.begin(shop, "branches", "Write and wait", "session.collision branch"))
        eventually((shop.path / "own.py").exists, "the edit")
        day.begin(shop, "branches", "Switch it")
        day.note("error", headless(project, api, "Overload it"), "session.halted api_error")
        day.note("denied", headless(project, api, "Deploy it", "Read"), "session.unfinished denial")
        for _ in range(3):
            headless(jobs, api, "Title this")
        day.expected.append(("?", "session.runaway spawning"))
        other = Tmux(api, project)
        for _ in range(2):
            in_its_call(day.begin(project, "cut", "Keep at it", "session.crashed cut_off", other))
        other("kill-server")

        def ticks():
            return sum(
                path.read_text().count('"scheduled_task_fire"')
                for path in project.transcripts.glob("*.jsonl")
            )

        for number in (1, 2):
            eventually(lambda n=number: ticks() >= n, "the loop's tick", patience=2)
        for trouble in day.expected:
            eventually(
                lambda t=trouble: t in day.said(daemon.events()),
                lambda t=trouble: f"{t}:\n{omcd('status').out}",
            )
        daemon.wait_for_sweeps()
        assert day.said(daemon.events()) == sorted(day.expected), str(day.said(daemon.events()))
        daemon.wait_for_children()
        assert troubles_in(endpoint.received) == len(day.expected)
        rows = [row for row in omcd("status", "--json").records if row["section"] == "working"]
        phases = {row["name"]: row["phase"] for row in rows}
        assert [
            phases[name] for name in ("build", "agents", "server", "five-hours", "retries")
        ] == ["working", "working", "ended", "scheduled", "retrying"]


def test_a_background_session_that_claude_code_restarts_has_not_crashed(project, start_daemon):
    def entries():
        found = (read(path) for path in claude_home().glob("sessions/*.json"))
        return [
            entry
            for entry in found
            if entry["kind"] == "bg" and entry.get("status") and not entry.get("spare")
        ]

    require_peers()
    daemon = start_daemon(sweep_interval="1s", find_leftovers=False)
    with scripted_api({"Build the walrus": [PRINTS]}) as api:
        pane = Tmux(api, project).window(project.path)
        pane.type("claude --bg 'Build the walrus' --allowedTools Bash")
        [first] = eventually(
            lambda: [e for e in entries() if e["status"] == "busy"], lambda: pane.text
        )
        pane.session = first["sessionId"]
        in_its_call(pane)
        daemon.wait_for_sweeps()
        os.kill(first["pid"], signal.SIGKILL)
        eventually(
            lambda: [
                e for e in entries() if e["pid"] != first["pid"] and e["sessionId"] == pane.session
            ],
            "the restart",
        )
        daemon.wait_for_sweeps(5)
        assert kinds(daemon.events(session_id=pane.session)) == []
        [row] = [row for row in omcd("status", "--json").records if row["section"] == "working"]
        assert (row["name"], row["title"], row["phase"]) == (None, "Build the walrus", "ended")
        assert not any(b"walrus" in path.read_bytes() for path in data_folder().iterdir())
