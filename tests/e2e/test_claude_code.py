"""The real daemon beside real Claude Code running the real OMC plugin."""

import os
from unittest import mock

import pytest

from tests.e2e.programs import (
    DELEGATE,
    LONG_CALL,
    PROMPT,
    ClaudeCode,
    Hooks,
    claude_environment,
    claude_program,
    ralph_script,
    require_peers,
    tool,
)
from tests.e2e.scripted_api import scripted_api
from tests.support.commands import eventually, kinds, omcd, sweep
from tests.support.records import prompt
from tests.support.reflecting import findings, reflect, sessions_with
from tests.support.world import KEY, B, Project, claude_home, read, snapshot, write, write_settings

pytestmark = pytest.mark.isolated

SHORT = {
    "grace": "1s",
    "agent_stale_threshold": "2s",
    "agent_terminate_threshold": "4s",
    "stale_marker_threshold": "8s",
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
            daemon.wait_for("mode.stale", session_id=each.session)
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
def test_a_loop_that_does_no_work_is_reported_and_can_be_stopped(project, command, is_looping):
    script = ralph_script([], **{"Stop hook feedback": [tool("Bash", command=command)]})
    with scripted_api({"Go on": []} | script) as api:
        claude, events = ClaudeCode(project, api, interactive=True), []
        for text in (PROMPT, *["Go on"] * 11):
            claude.say(text)
            events += sweep(project)
        assert read(project.folder(claude.session) / "ralph-state.json")["iteration"] > 11
        assert set(kinds(events)) == ({"mode.looping no_progress"} if is_looping else set())
        assert all("missing.txt: No such file" in event["error"] for event in events)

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
    sessions = sessions_with(project, 3, lambda: [prompt(said)])
    evidence = [{"session": session, "quote": "Why tabs again?"} for session in sessions]
    found = {"pattern": "tabs", "title": "Uses tabs", "evidence": evidence}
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
        assert [(f["pattern"], f["status"]) for f in findings(project)] == [("tabs", "open")]
