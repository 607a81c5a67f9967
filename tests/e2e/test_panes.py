"""Teammates in panes of their own, and panes that go with or without their server."""

import os
import signal

import pytest

from tests.e2e.programs import bash, require_peers, tool
from tests.e2e.scripted_api import scripted_api
from tests.e2e.test_day import PRINTS, in_its_call
from tests.e2e.tmux import Tmux
from tests.support.commands import eventually, kinds, omcd

pytestmark = pytest.mark.isolated


def troubles(daemon):
    return kinds(event for event in daemon.events() if event["level"] != "info")


def test_a_teammate_is_named_and_paused_and_its_death_is_told(project, start_daemon):
    def row():
        return next((r for r in omcd("status", "--json").records if r.get("name") == "mate"), {})

    require_peers()
    assert omcd("hook", "install").code == 0
    daemon = start_daemon(sweep_interval="1s", find_leftovers=False)
    spawn = tool("Agent", description="Work", prompt="Your part", name="mate", team_name="crew")
    step = bash("echo $PPID > mate.pid; date +%N; sleep 1") | {"forever": True}
    with scripted_api({"Your part": [step], "Lead it": [spawn]}) as api:
        tmux = Tmux(api, project, CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS="1")
        settings = '{"permissions": {"allow": ["Bash"]}}'
        tmux.claude(project, "--teammate-mode", "tmux", "--settings", settings).type("Lead it")
        eventually(lambda: (project.path / "mate.pid").exists() and row(), "the teammate")
        assert (row()["phase"], row()["liveness"]) == ("working", "alive")
        assert omcd("pause", "mate").code == 0
        eventually(lambda: row().get("held"), "the hook to hold it")
        pid = int((project.path / "mate.pid").read_text())
        assert omcd("unpause", "mate").code == 0
        daemon.wait_for_sweeps()
        os.kill(pid, signal.SIGKILL)
        crash = daemon.wait_for("session.crashed")
        assert (crash["name"], crash["pid"]) == ("mate", pid)


def test_panes_that_are_closed_are_no_trouble_but_two_that_go_with_their_server_are(
    project, start_daemon
):
    require_peers()
    daemon = start_daemon(sweep_interval="1s")
    with scripted_api({"Keep at it": [PRINTS]}) as api:
        tmux = Tmux(api, project)
        panes = [tmux.claude(project) for _ in range(5)]
        for pane in panes:
            pane.type("Keep at it")
            in_its_call(pane)
        daemon.wait_for_sweeps()
        for pane in panes[:3]:
            tmux("kill-pane", "-t", pane.id)
        eventually(lambda: "2 open sessions" in omcd("status").out, "three to exit")
        daemon.wait_for_sweeps(3)
        assert troubles(daemon) == []
        tmux("kill-server")
        for pane in panes[3:]:
            daemon.wait_for("session.crashed", session_id=pane.session)
        daemon.wait_for_sweeps()
        assert troubles(daemon) == ["session.crashed cut_off"] * 2
