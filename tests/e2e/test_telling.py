"""Real Claude Code that has stalled, and the lines that put it back to work."""

from datetime import datetime
from itertools import pairwise

import pytest

from tests.e2e.programs import PROMPT, bash, ralph_script, require_peers
from tests.e2e.scripted_api import scripted_api
from tests.e2e.test_bad_night import TEAM
from tests.e2e.tmux import Tmux
from tests.support.commands import eventually, kinds, omcd
from tests.support.world import claude_home, write

pytestmark = pytest.mark.isolated

OVERLOAD = [{"status": 529}]
QUICK = {"sweep_interval": "1s", "grace": "2s", "tell_delay": "1s", "notify_gather_time": "1s"}


@pytest.fixture(autouse=True)
def peers():
    require_peers()


def test_a_ralph_lives_through_three_overloads_with_no_message(project, endpoint, start_daemon):
    daemon = start_daemon(tell_on="api_error", notify_urls=endpoint.url, **QUICK)
    finish = [bash("touch finished; rm .omc/state/sessions/*/ralph-state.json")]
    # The API recovers between the third error and the third line.
    script = {"(line 3)": finish, "omcd (line": OVERLOAD} | ralph_script(OVERLOAD)
    with scripted_api(script) as api:
        pane = Tmux(api, project).claude(project, omc=True)
        pane.type(PROMPT)
        eventually(
            (project.path / "finished").exists, lambda: f"{kinds(daemon.events())}{pane.text}"
        )
        daemon.wait_for("incident.cleared", incident="session.halted")
        daemon.wait_for_sweeps(5)
    assert [event["line"] for event in daemon.events() if "line" in event] == [1, 2, 3]
    assert (endpoint.received, omcd("status").code) == ([], 0)
    assert "put back" in omcd("report").out


def test_a_lasting_outage_gets_lines_ever_more_slowly_and_then_one_message(
    project, endpoint, start_daemon
):
    settings = QUICK | {"tell_delay": "2s", "tell_max_lines": 4}
    daemon = start_daemon(tell_on="api_error", notify_urls=endpoint.url, **settings)
    with scripted_api({"Port it": OVERLOAD, "omcd (line": OVERLOAD}) as api:
        Tmux(api, project).claude(project).type("Port it")
        daemon.wait_for("session.told", line=3)
        daemon.wait_for("session.told", line=4)
        daemon.wait_for_sweeps(5)
    times = [datetime.fromisoformat(e["timestamp"]) for e in daemon.events() if "line" in e]
    first, second, third = (later - earlier for earlier, later in pairwise(times))
    assert first < second < third
    [message] = endpoint.received
    assert "did not help" in str(message)


def test_a_leader_is_told_of_its_deadlock_by_numbers_alone(project, start_daemon):
    daemon = start_daemon(tell_on="deadlock", **QUICK)
    script = {"Share it out": TEAM, "wait on each other": [bash("touch heard")]}
    teams = {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1", "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    with scripted_api(script) as api:
        pane = Tmux(api, project, **teams).claude(project, omc=True)
        pane.type("Share it out")
        eventually((project.path / "heard").exists, lambda: str(kinds(daemon.events())))
    records = (project.transcripts / f"{pane.session}.jsonl").read_text().splitlines()
    line = next(record for record in records if "wait on each other" in record)
    assert ("tasks 1, 2, 3" in line, "Part" in line, "walrus" in line) == (True, False, False)
    assert not list(project.state.rglob("team-state.json"))


def test_a_session_that_bypasses_permissions_is_sent_nothing(project, start_daemon, monkeypatch):
    write(claude_home() / "settings.json", {"skipDangerousModePermissionPrompt": True})
    daemon = start_daemon(tell_on="api_error", **QUICK)
    with scripted_api({"Port it": OVERLOAD}) as api:
        bypass = ("--permission-mode", "bypassPermissions")
        pane = Tmux(api, project).claude(project, *bypass, variables=["IS_SANDBOX=1"])
        pane.type("Port it")
        daemon.wait_for("tell.failed")
        daemon.wait_for_sweeps(3)
        assert "crossSessionInbound" in omcd("tell", pane.session, "Go on").refusal
        monkeypatch.setenv("OMCD_TELL_ON", "api_error")
        assert "crossSessionInbound" in omcd("doctor").out
        assert (pane.entry["status"], len(api.requests)) == ("idle", 1)
    assert "session.told api_error" not in kinds(daemon.events())
