"""The real daemon beside real Claude Code running the real OMC plugin."""

import os
import signal
import time
from unittest import mock

import psutil
import pytest

from tests.e2e.programs import (
    DELEGATE,
    LONG_CALL,
    MODULES,
    PROMPT,
    SUBTASK,
    ClaudeCode,
    Hooks,
    claude_environment,
    claude_program,
    ralph_script,
    require_peers,
    tool,
)
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.commands import audit_log, eventually, kinds, omcd, sweep
from tests.support.records import prompt
from tests.support.reflecting import findings, lesson, reflect, sessions_with
from tests.support.world import KEY, B, Project, claude_home, read, snapshot, write, write_settings

pytestmark = pytest.mark.isolated

SHORT = {
    "grace": "1s",
    "agent_stale_threshold": "2s",
    "agent_terminate_threshold": "4s",
    "stale_marker_threshold": "8s",
    "stuck_tool_threshold": "9s",
    "sweep_interval": "500ms",
}


@pytest.fixture(autouse=True)
def peers():
    require_peers()


def test_a_long_call_is_spared_and_a_crash_is_cleaned_up_beside_a_live_session(
    project, start_daemon
):
    with scripted_api(ralph_script([DELEGATE], [LONG_CALL])) as api:
        victim, bystander = ClaudeCode(project, api), ClaudeCode(project, api)
        for each in (victim, bystander):
            eventually(each.is_in_a_long_call, "the subagent's Bash call")
        daemon = start_daemon(project, **SHORT)
        for each in (victim, bystander):
            waiting = daemon.wait_for("agent.stale", session_id=each.session, reason="waiting")
            assert waiting["tool"] == "Bash"
        before = snapshot(project.state)
        for each in (victim, bystander):
            daemon.wait_for("session.stuck", session_id=each.session)
        assert snapshot(project.state) == before
        assert not [event for event in daemon.events() if "action_id" in event]

        before = snapshot(project.folder(bystander.session))
        victim.process.kill()
        assert daemon.wait_for("agent.closed", session_id=victim.session)["reason"] == "orphaned"
        assert daemon.wait_for("mode.expired", session_id=victim.session)["reason"] == "timeout"
        daemon.wait_for_sweeps()
        assert list(project.statuses(victim.session).values()) == ["failed"]
        assert read(project.folder(victim.session) / "ralph-state.json")["active"] is False
        assert snapshot(project.folder(bystander.session)) == before


def running_agents(project):
    files = project.state.glob("sessions/*/subagent-tracking-state.json")
    return [a["agent_id"] for f in files for a in read(f)["agents"] if a["status"] == "running"]


def is_in_a_long_call():
    return any(p.info["name"] == "tail" for p in psutil.process_iter(["name"]))


def assert_spared(daemon, project, agent_id):
    """Wait until it has been silent for longer than any threshold."""

    def silence():
        rows = omcd("sweep", "--json", project).records
        return max((r["silent_seconds"] for r in rows if r.get("agent_id") == agent_id), default=0)

    eventually(lambda: silence() > 9, "a long silence")
    daemon.wait_for_sweeps()
    assert agent_id in running_agents(project)
    assert not [event for event in audit_log() if "action_id" in event]


@pytest.fixture
def short_thresholds(monkeypatch):
    for name, value in SHORT.items():
        monkeypatch.setenv(f"OMCD_{name.upper()}", value)


@pytest.mark.usefixtures("short_thresholds")
def test_an_agent_that_keeps_no_transcript_is_spared_in_a_long_call(project, start_daemon):
    with scripted_api(ralph_script([DELEGATE], [LONG_CALL])) as api:
        ClaudeCode(project, api, "--no-session-persistence")
        eventually(is_in_a_long_call, "the subagent's Bash call")
        [agent_id] = running_agents(project)
        assert not list(claude_home().glob("projects/**/agent-*.jsonl"))
        assert_spared(start_daemon(project), project, agent_id)


@pytest.mark.usefixtures("short_thresholds")
def test_the_agent_of_a_teammate_in_a_pane_is_spared_in_a_long_call(project, start_daemon):
    hire = tool("Agent", description="Work", prompt="Your part", name="mate", team_name="crew")
    script = {SUBTASK: [LONG_CALL], "Your part": [DELEGATE], "Form a team": [hire]}
    write(claude_home() / "settings.json", {"permissions": {"allow": ["Bash", "Agent"]}})
    with scripted_api(script) as api:
        tmux = Tmux(api, project, CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS="1")
        leader = tmux.claude(project, "--teammate-mode", "tmux", omc=True)
        leader.type("Form a team")
        eventually(is_in_a_long_call, lambda: leader.text)
        [transcript] = claude_home().glob("projects/**/agent-*.jsonl")
        registered = [read(path)["sessionId"] for path in claude_home().glob("sessions/*.json")]
        assert transcript.parts[-3] not in registered
        assert_spared(start_daemon(project), project, transcript.stem.removeprefix("agent-"))


def test_a_stalled_session_that_is_killed_and_resumed_still_has_its_ralph(project, start_daemon):
    with scripted_api(ralph_script([{"status": 429}])) as api:
        pane = Tmux(api, project).claude(project, omc=True)
        pane.type(PROMPT)
        pane.wait_for("429")
        daemon = start_daemon(project, **SHORT | {"stale_marker_threshold": "20s"})
        transcript = project.transcripts / f"{pane.session}.jsonl"
        eventually(lambda: time.time() - transcript.stat().st_mtime > 21, "the stall to grow old")
        os.kill(pane.entry["pid"], signal.SIGKILL)
        daemon.wait_for_sweeps(3)
        pane.type(f"clear; claude --resume {pane.session} --plugin-dir {MODULES / 'omc5'}")
        pane.wait_until_ready()
        daemon.wait_for_sweeps()
        assert not daemon.events("mode.expired")
        assert Hooks("omc5", project, pane.session).stop_is_blocked()


def test_the_ghost_of_http_429_is_closed_as_finished_in_a_project_found_unaided(home, start_daemon):
    daemon = start_daemon(grace="1s")
    project = Project(home / "made later")
    with scripted_api(ralph_script([DELEGATE, LONG_CALL], [{"status": 429}])) as api:
        claude = ClaudeCode(project, api)
        closed = daemon.wait_for("agent.closed", session_id=claude.session)
        assert (closed["reason"], list(project.statuses(claude.session).values())) == (
            "finished",
            ["failed"],
        )
        [work] = [
            record for record in omcd("status", "--json").records if record["section"] == "working"
        ]
        assert (work["project"], work["liveness"], work["modes"]) == (
            str(project.path),
            "alive",
            ["ralph"],
        )


@pytest.mark.parametrize(("command", "is_looping"), [("cat missing.txt", True), ("true", False)])
def test_a_loop_that_does_no_work_is_reported_and_can_be_stopped(
    project, monkeypatch, command, is_looping
):
    monkeypatch.setenv("OMCD_LOOP_THRESHOLD", "4")
    script = ralph_script([], **{"Stop hook feedback": [tool("Bash", command=command)]})
    with scripted_api({"Go on": []} | script) as api:
        claude, events = ClaudeCode(project, api, interactive=True), []
        for text in (PROMPT, *["Go on"] * 5):
            claude.say(text)
            events += sweep(project)
        assert read(project.folder(claude.session) / "ralph-state.json")["iteration"] > 5
        assert set(kinds(events)) == ({"mode.looping no_progress"} if is_looping else set())
        assert all(event["error"] == "Bash fails" for event in events)

        other = Hooks("omc5", project, B)
        other.start_mode("ralph")
        assert omcd("stop", claude.session[:8]).code == 0
        requests = len(api.requests)
        claude.say("Go on")
        assert (len(api.requests) - requests, other.stop_is_blocked()) == (1, True)


def test_reflect_reads_what_claude_code_really_writes(project):
    project.commit({"CLAUDE.md": "Run scripts/run-tests.sh", "scripts/run_tests.sh": ""})
    steps = [tool("Bash", command="scripts/run-tests.sh"), tool("Bash", command="true")]
    with scripted_api({"Test it": steps}) as api:
        claude = ClaudeCode(project, api, interactive=True)
        for text in ("Test it", "Thanks"):
            claude.say(text)
        claude.process.stdin.close()
        claude.process.wait()
    report = reflect(project, "run").out
    [finding] = findings(project)
    assert (finding["sessions"], finding["patch"]["new_text"]) == (
        [claude.session],
        "scripts/run_tests.sh",
    )
    assert "50.0 (1 of 2)" in report


@pytest.mark.parametrize(
    ("reply", "problem"), [("findings", None), ("429", "429"), ("prose", "prose")]
)
def test_claude_code_as_the_analyser(project, home, reply, problem):
    private = write(home / "private.txt", "the private file's content")
    write(project.path / "CLAUDE.md", f"See @{private}")
    said = f"Why tabs again? Look at @{private} with {KEY}"
    sessions_with(project, 3, lambda: [prompt(said)])
    found = lesson("Why tabs again?")
    steps = {
        "findings": [tool("StructuredOutput", findings=[found])],
        "429": [{"status": 429}],
        "prose": [],
    }
    write_settings(f'[reflect]\nanalyser = "claude"\nclaude_path = "{claude_program()}"')
    with scripted_api({"omcd reflect": steps[reply]}) as api:
        own = {name: value for name, value in os.environ.items() if name.startswith("XDG_")}
        with mock.patch.dict(os.environ, own | claude_environment(api), clear=True):
            outcome = reflect(project, "run")
    sent = "".join(api.requests)
    assert ("Why tabs again?" in sent, "private file's" in sent, "Zx9Zx9" in sent) == (
        True,
        False,
        False,
    )
    assert len(list(claude_home().glob("projects/*/*.jsonl"))) == 3
    if problem:
        assert (outcome.code, problem in outcome.err, "3 sessions left" in outcome.out) == (
            1,
            True,
            True,
        )
    else:
        assert [(f["title"], f["status"]) for f in findings(project)] == [("Uses tabs", "open")]


@pytest.mark.usefixtures("short_thresholds")
def test_in_a_second_account_a_working_agent_is_spared_and_its_prompt_is_reported(
    home, project, start_daemon, monkeypatch
):
    project.transcript(session="earlier", minutes=9999)
    reads = [tool("Bash", command=f"sleep 2; echo {n}") for n in range(5)]
    script = ralph_script([DELEGATE], [*reads, tool("Bash", command="touch deployed")])
    with scripted_api(script) as api:
        # On a busy machine, OMC's hooks take seconds between a call and its prompt.
        daemon = start_daemon(agent_stale_threshold="8s", agent_terminate_threshold="9s")
        with monkeypatch.context() as patch:
            patch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude-work"))
            pane = Tmux(api, project).claude(project, omc=True, tools="Agent,Skill")
            pane.type(PROMPT)
        event = daemon.wait_for("agent.stale", waiting_for="permission prompt")
        assert (event["account"], running_agents(project)) == (
            str(home / ".claude-work"),
            [event["agent_id"]],
        )
        assert not daemon.events("agent.closed") + daemon.events("mode.expired")
