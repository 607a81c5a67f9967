"""Seven real Claude Code sessions in tmux, the real daemon, and a person who gets its messages."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.e2e.programs import LONG_CALL, require_peers, tool
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.commands import audit_log, eventually, kinds, omcd
from tests.support.endpoint import troubles_in
from tests.support.world import claude_home, read

pytestmark = pytest.mark.isolated

SHORT = {
    "grace": "1s",
    "waiting_threshold": "2s",
    "stuck_tool_threshold": "20s",
    "sweep_interval": "500ms",
}
PORT = 8123
SERVE = f"nohup {sys.executable} -m http.server {PORT} --bind 127.0.0.1 &"
OPTIONS = [{"label": name, "description": name} for name in ("Postgres", "SQLite")]
QUESTION = {
    "question": "Which walrus?",
    "header": "Store",
    "multiSelect": False,
    "options": OPTIONS,
}
TEAM = [
    *(tool("TaskCreate", subject=f"Part {n}", description="A walrus") for n in (1, 2, 3)),
    *(
        tool("TaskUpdate", taskId=str(n), owner=f"worker-{n}", addBlockedBy=[str(n % 3 + 1)])
        for n in (1, 2, 3)
    ),
]
# Each step of the build is long, and under the threshold.
BUILD = [tool("Bash", command=f"timeout 12 tail -f /dev/null; echo step {n}") for n in range(60)]
SCRIPT = {
    "Deploy the walrus": [tool("Bash", command="touch walrus-deployed")],
    "Pick for the walrus": [tool("AskUserQuestion", questions=[QUESTION])],
    "Hurry the walrus": [{"status": 429}],
    "Follow the walrus": [LONG_CALL],
    "Serve the walrus": [tool("Bash", command=SERVE), tool("Bash", command="tail -f /dev/null")],
    "Share out the walrus": TEAM,
    "Build the walrus": BUILD,
    "Delete task": [tool("TaskUpdate", taskId="3", status="deleted")],
    "continue": [],
}
# Its name, its prompt, and whether it has OMC.
SESSIONS = [
    ("deploy", "Deploy the walrus", True),
    ("pick", "Pick for the walrus", False),
    ("hurry", "Hurry the walrus", True),
    ("follow", "Follow the walrus", False),
    ("serve", "Serve the walrus", False),
    ("team", "Share out the walrus", True),
    ("build", "Build the walrus", False),
]
TROUBLES = {
    ("deploy", "session.waiting permission"),
    ("pick", "session.waiting question"),
    ("hurry", "session.halted rate_limit"),
    ("follow", "session.stuck tool"),
    ("serve", "session.crashed died"),
    ("serve", "session.leftovers processes"),
    ("team", "deadlock.detected cycle"),
}


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def troubles(panes):
    names = {pane.session: name for name, pane in panes.items()}
    rows = [row for row in omcd("status", "--json").records if row["section"] == "attention"]
    found = {(names[row["session_id"]], *kinds([row])): row for row in rows}
    assert len(found) == len(rows)
    return found


def go_to(tmux, row, pane):
    """Paste the command into a terminal outside tmux."""
    master, slave = pty.openpty()
    environment = {key: value for key, value in tmux.environment.items() if key != "TMUX_TMPDIR"}
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    with subprocess.Popen(["sh", "-c", row["command"]], env=environment, **ends):
        eventually(lambda: tmux("list-clients", "-F", "#{pane_id}") == pane.id, "the pane to show")
        tmux("detach-client", "-s", "night")
    os.close(master), os.close(slave)


def test_each_trouble_is_one_row_and_one_message_and_clears(
    project, endpoint, start_daemon, monkeypatch
):
    require_peers()
    for name, value in SHORT.items():
        monkeypatch.setenv(f"OMCD_{name.upper()}", value)
    daemon = start_daemon(notify_urls=endpoint.url)
    with scripted_api(SCRIPT) as api:
        teams = {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1", "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
        tmux, panes = Tmux(api, project, **teams), {}
        for name, text, omc in SESSIONS:
            tools = "Read" if name == "deploy" else "Bash"
            panes[name] = tmux.claude(project, "--name", name, omc=omc, tools=tools)
            panes[name].type(text)
        eventually(is_listening, "the server")
        os.kill(panes["serve"].entry["pid"], signal.SIGKILL)

        eventually(lambda: troubles(panes).keys() == TROUBLES, lambda: omcd("status").out)
        told = [*(name for name, _ in TROUBLES), "processes behind"]
        eventually(
            lambda: all(each in str(endpoint.received) for each in told), lambda: endpoint.received
        )
        rows, status = troubles(panes), omcd("status").out
        assert re.search(r"Working\n +build .* working ", status)
        assert rows["serve", "session.leftovers processes"]["ports"] == [PORT]

        for (name, _), row in rows.items():
            if name != "serve":
                go_to(tmux, row, panes[name])
        panes["deploy"].press("Enter")
        panes["pick"].press("Enter")
        panes["hurry"].type("continue")
        panes["follow"].press("Escape")
        panes["team"].type("Delete task 3, and create it again without its wait for 1")
        shell = tmux.window(project.path.parent)
        shell.type(rows["serve", "session.leftovers processes"]["command"])
        eventually(lambda: not is_listening(), "the server to end")
        shell.type(rows["serve", "session.crashed died"]["command"])
        shell.wait_for("Serve the walrus")

        eventually(
            lambda: len(daemon.events("incident.cleared")) == len(TROUBLES),
            lambda: omcd("status").out,
        )
        assert (troubles(panes), (project.path / "walrus-deployed").exists()) == ({}, True)
    assert troubles_in(endpoint.received) == len(TROUBLES)
    assert not daemon.events(session_id=panes["build"].session)
    assert not re.search("walrus|tail -f|http.server", json.dumps([audit_log(), endpoint.received]))


@pytest.mark.parametrize("way", ["/clear", "/exit"])
def test_work_that_lives_on_under_another_id_is_no_leftover(project, monkeypatch, way):
    require_peers()
    monkeypatch.setenv("OMCD_GRACE", "0s")
    serve = tool("Bash", command=SERVE.removesuffix(" &"), run_in_background=True)
    with scripted_api({"Serve": [serve]}) as api:
        pane = Tmux(api, project).claude(project)
        pane.type("Serve it")
        eventually(is_listening, "the server")
        pane.wait_for_status("shell")
        pane.type(way)
        if way == "/exit":
            pane.wait_for("Move to background")
            pane.press("Down", "Enter")

        def has_moved():
            ids = [read(path)["sessionId"] for path in claude_home().glob("sessions/*.json")]
            return ids and pane.session not in ids

        eventually(has_moved, lambda: pane.text)
        assert (is_listening(), troubles({})) == (True, {})
