"""Real Claude Code that would never stop, from one prompt, and the brake."""

import json
import subprocess

import pytest

from tests.e2e.programs import (
    DELEGATE,
    PROMPT,
    SUBTASK,
    claude_environment,
    claude_program,
    ralph_script,
    require_peers,
    tool,
)
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.commands import audit_log, eventually, omcd
from tests.support.world import claude_home, read, write

pytestmark = pytest.mark.isolated


def for_ever(step):
    return [step | {"forever": True}]


def agent(text, background):
    given = {"description": "Work", "prompt": text, "subagent_type": "general-purpose"}
    return tool("Agent", **given, run_in_background=background)


def until_done(name):
    return for_ever(tool("Bash", command=f"sleep 0.1; echo {name}"))


@pytest.fixture(autouse=True)
def peers(monkeypatch):
    require_peers()
    monkeypatch.setenv("OMCD_SWEEP_INTERVAL", "1s")
    monkeypatch.setenv("OMCD_STOP_CONFIRM_DELAY", "2s")


def turns(api, text):
    """The requests of the thread that began with this text. Progress notes are no turns."""
    requests = (json.loads(body)["messages"] for body in list(api.requests) if text in body)
    return sum(
        text in str(said[0])
        and "tool_result" in str(said[-2:])
        and "Describe your" not in str(said[-1])
        for said in requests
    )


def lets_time_pass(api):
    """The neighbour's turns are the clock, and show that it notices nothing."""
    before = turns(api, "Next door")
    eventually(lambda: turns(api, "Next door") > before + 15, "the neighbour to go on")


def assert_still(api, *threads):
    lets_time_pass(api)
    before = [turns(api, text) for text in threads]
    lets_time_pass(api)
    assert [turns(api, text) for text in threads] == before
    return before


NEIGHBOUR = {"Next door": for_ever(tool("Bash", command="sleep 0.2; date +%N"))}


def begin(project, api):
    tmux = Tmux(api, project)
    tmux.claude(project).type("Next door")
    pane = tmux.claude(project, "--name", "loop", omc=True)
    pane.type(PROMPT)
    return pane


def test_a_loop_is_reported_held_with_its_agents_and_then_finishes(project, start_daemon):
    daemon = start_daemon()
    steps = [agent("In the back", True), agent("In the front", False), *until_done("main")]
    agents = {text: until_done(text) for text in ("In the back", "In the front")}
    with scripted_api(ralph_script(steps, **agents | NEIGHBOUR)) as api:
        pane = begin(project, api)
        runaway = daemon.wait_for("session.runaway", session_id=pane.session, reason="repeating")
        assert omcd("hook", "install").code == 0
        assert omcd(*runaway["command"].split()[1:]).code == 0
        held = assert_still(api, PROMPT, *agents)

        api.script["In the front"] = []
        assert omcd("unpause", "loop").code == 0
        eventually(lambda: turns(api, PROMPT) > held[0] + 2, "the main thread to go on")
        assert omcd("pause", "loop").code == 0
        assert assert_still(api, PROMPT, "In the back")[1] > held[1]

        api.script |= {"In the back": [], "Base directory for this skill": [], "<task-notif": []}
        assert omcd("unpause", "loop").code == 0
        pane.wait_for_status("idle")
        assert [
            read(path).get("finished") for path in project.transcripts.rglob("*.meta.json")
        ] == [True] * 2
        daemon.wait_for("incident.cleared", incident="session.runaway")
    assert {event.get("session_id") for event in audit_log()} == {None, pane.session}


@pytest.mark.parametrize("calls", ["valid", "invalid"])
def test_stop_ends_the_turn_and_the_next_prompt_works(project, start_daemon, calls):
    daemon, write_much = (
        start_daemon(),
        tool("Write", file_path=str(project.path / "big"), content="x" * 400_000),
    )
    omcd("hook", "install")
    loop = until_done("main") if calls == "valid" else for_ever(tool("NoSuchTool"))
    steps = [agent("In the back", True), *loop] if calls == "valid" else loop
    script = {"In the back": until_done("back"), "Do one thing": [write_much], "Carry on": loop}
    with scripted_api(ralph_script(steps, **script | NEIGHBOUR)) as api:
        write(
            project.path / ".claude" / "settings.json",
            {"permissions": {"allow": ["Write", "Edit"]}},
        )
        write(project.path / ".claude" / "commands" / "one.md", "Do one thing")
        pane = begin(project, api)
        daemon.wait_for("session.runaway", session_id=pane.session)
        if calls == "invalid":
            omcd("pause", "loop")
            assert_still(api, PROMPT)
            assert 'type "continue"' in omcd("unpause", "loop").out
            pane.type("Carry on")
            pane.wait_for_status("busy")
        assert omcd("stop", "loop").out.startswith("stopped ralph")
        pane.wait_for_status("idle")
        assert_still(api, PROMPT, "In the back")
        pane.type("/one" if calls == "valid" else "Do one thing")
        eventually((project.path / "big").exists, lambda: pane.text)
        pane.wait_for_status("idle")
        assert (
            "hook error"
            not in pane.text.rpartition("\u276f /one" if calls == "valid" else "Do one thing")[2]
        )


def test_a_budget_stops_the_spending_with_nobody_there(project, start_daemon):
    omcd("hook", "install")
    daemon = start_daemon(pause_on="session", session_budget=5)
    dear = tool("Bash", command="sleep 0.2; date +%N") | {"usage": {"output_tokens": 50_000}}
    with scripted_api(ralph_script(for_ever(dear), **NEIGHBOUR)) as api:
        pane = begin(project, api)
        assert daemon.wait_for("session.paused", session_id=pane.session)["reason"] == "session"
        assert assert_still(api, PROMPT)[0] < 25


def test_the_cost_is_claude_codes_own_across_an_agent_a_resume_and_a_compaction(project):
    cached = {"cache_read_input_tokens": 4000, "cache_creation_input_tokens": 300}
    script = {"Build": [DELEGATE | {"usage": cached}], SUBTASK: [tool("Bash", command="true")]}
    with scripted_api(script) as api:

        def run(*arguments):
            command = [
                claude_program(),
                "-p",
                *arguments,
                "--output-format=json",
                "--allowedTools=Bash",
            ]
            options = {
                "cwd": project.path,
                "env": claude_environment(api),
                "stdin": subprocess.DEVNULL,
            }
            return json.loads(subprocess.check_output(command, **options))

        session = run("Build it")["session_id"]
        for text in ("And again", "/compact", "Once more"):
            theirs = run(text, "--resume", session)["total_cost_usd"]
    assert list(claude_home().rglob("calls.jsonl.record"))
    row, summary = omcd("report", "--json").records
    assert (len(row["agents"]), summary["cost_usd"]) == (1, pytest.approx(theirs, abs=1e-9))
