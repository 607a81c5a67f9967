"""The real Claude Code with the real ultrapower, from checkouts that CONTRIBUTING.md describes."""

import os
import signal
from pathlib import Path

import pytest

from tests.e2e.programs import require_peers, tool
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.commands import eventually
from tests.support.world import KEY, claude_home, read, write

pytestmark = pytest.mark.isolated

CHECKOUTS = os.environ.get("ULTRAPOWER_CHECKOUTS")
CYCLE = [
    *(tool("TaskCreate", subject=f"Part {n}", description="A part") for n in "12"),
    tool("TaskUpdate", taskId="1", addBlockedBy=["2"]),
    tool("TaskUpdate", taskId="2", addBlockedBy=["1"]),
]


@pytest.mark.skipif(not CHECKOUTS, reason="needs ULTRAPOWER_CHECKOUTS")
@pytest.mark.parametrize("version", ["5.0.23", "7.8.0"])
def test_a_cycle_is_told_and_a_mode_and_its_copy_last_as_long_as_their_session(
    home, project, start_daemon, version
):
    require_peers()
    plugin = Path(CHECKOUTS, version)
    assert read(plugin / "package.json")["version"] == version
    # Its installer wires this hook, and the plugin by itself does not.
    hook = {"type": "command", "command": f"node {plugin}/templates/hooks/keyword-detector.mjs"}
    write(claude_home() / "settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    modes = [top / ".omc" / "state" / "ralph-state.json" for top in (project.path, home)]
    with scripted_api({"port the cart": CYCLE}) as api:
        tmux = Tmux(api, project, CLAUDE_CODE_ENABLE_TODO_TOOLS="1")
        pane = tmux.claude(project, "--plugin-dir", str(plugin))
        pane.type(f"ralph: with the key {KEY} port the cart")
        pane.wait_for("Done.")
        daemon = start_daemon(grace="1s", stale_marker_threshold="4s", sweep_interval="500ms")
        assert daemon.wait_for("task.stalled", reason="cycle")["session_id"] == pane.session
        for path in modes:
            daemon.wait_for("state.secret", path=str(path))
        daemon.wait_for_sweeps(12)
        assert [read(path)["active"] for path in modes] == [True, True]
        assert {each["event"] for each in daemon.events(project=str(home))} == {"state.secret"}
        os.kill(pane.entry["pid"], signal.SIGKILL)
        eventually(lambda: not any(read(path)["active"] for path in modes), daemon.events)
