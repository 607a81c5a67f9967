"""The ordinary situations that tests/record takes the real programs through.

Each function scripts the model, acts as a person would, and yields at the moment that is recorded.
"""

import json
import os
import re
import shlex
import signal
import time
from contextlib import contextmanager
from functools import partial

import psutil

from tests.e2e import codex
from tests.e2e.programs import bash, headless, tool
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.codex import codex_home
from tests.support.commands import eventually
from tests.support.world import claude_home, write

SITUATIONS = {}

FILES = {
    ".gitignore": "__pycache__\n.pytest_cache\n",
    "basket.py": "def total(prices):\n    return sum(prices)\n",
    "test_basket.py": (
        "from basket import total\n\n\ndef test_total():\n    assert total([2, 3]) == 5\n"
    ),
}
EXPORT = "def as_csv(rows):\n    return '\\n'.join(map(','.join, rows))\n"
BROKEN_TEST = "from basket import total\n\n\ndef test_discount():\n    assert total([10]) == 9\n"
TEST = "pytest -q --tb=line"
COMMIT = "git add -A && git commit -m 'Add the export'"
LONG_COMMAND = "touch began; sleep 600"

claude_api = partial(scripted_api, output_tokens=900, cache_read_input_tokens=60_000)
codex_api = partial(
    codex.scripted_codex,
    input_tokens=60_500,
    input_tokens_details={"cached_tokens": 60_000},
    output_tokens=900,
)


def situation(function):
    SITUATIONS[function.__name__] = contextmanager(function)
    return function


def says(text):
    return {"text": text}


def _written(folder):
    return "".join(path.read_text() for path in sorted(folder.glob("**/*.jsonl")))


def _wait_for(text, times, pane, folder):
    eventually(
        lambda: _written(folder).count(text) >= times,
        lambda: f"{text} to be written {times} times, with this screen:\n{pane.text}",
    )


# Claude Code


def claude_wrote(pane, text, times=1):
    _wait_for(text, times, pane, claude_home() / "projects")


def take_turn(pane, prompt):
    turns = _written(claude_home() / "projects").count('"turn_duration"')
    pane.type(prompt)
    claude_wrote(pane, '"turn_duration"', turns + 1)
    pane.wait_for_status("idle")


@contextmanager
def claude_on_terminal(project, script, *options, tools="Bash,Agent,Read,Write,Edit"):
    with claude_api(script) as api:
        yield Tmux(api, project).claude(project, *options, tools=tools)


def write_export(project):
    return tool("Write", file_path=str(project.path / "export.py"), content=EXPORT)


def break_basket(project):
    path = str(project.path / "basket.py")
    change = {"old_string": "sum(prices)", "new_string": "sum(prices) * 0.9"}
    return [tool("Read", file_path=path), tool("Edit", file_path=path, **change)]


@situation
def claude_prompt(project):
    script = {"What does": [says("It adds up the prices in the basket.")]}
    with claude_on_terminal(project, script) as pane:
        take_turn(pane, "What does total() do?")
        yield


@situation
def claude_go_ahead(project):
    script = {
        "Explain": [says("It adds up the prices.")],
        "Add a CSV": [says("I would put it in export.py. Shall I go ahead?")],
        "yes please": [write_export(project), says("Should it use commas or semicolons?")],
    }
    with claude_on_terminal(project, script) as pane:
        for prompt in ("Explain the basket", "Add a CSV export", "yes please"):
            take_turn(pane, prompt)
        yield


@situation
def claude_slash_command(project):
    write(project.path / ".claude/commands/fix.md", "Fix ticket $ARGUMENTS and run the tests.\n")
    script = {"Fix ticket": [bash(TEST), says("Ticket 412 was fixed already, and the tests pass.")]}
    with claude_on_terminal(project, script) as pane:
        take_turn(pane, "/fix 412")
        yield


@situation
def claude_plan(project):
    write(claude_home() / "settings.json", {"showClearContextOnPlanAccept": True})
    plan = "# Export orders as CSV\n\n1. Write export.py.\n2. Run the tests.\n"
    script = {"Implement the following": [write_export(project), says("The export is in place.")]}
    with claude_api(script) as api:
        pane = Tmux(api, project).claude(project, "--permission-mode", "plan", tools="Read")
        script["Plan the"] = [says("What should the export be like?")]
        take_turn(pane, "Plan the export")
        # Claude Code has told the model which file to write its plan to.
        [path] = set(re.findall(r"/[\w/.-]+/plans/[\w-]+\.md", "".join(api.requests)))
        script["As CSV"] = [tool("Write", file_path=path, content=plan), tool("ExitPlanMode")]
        pane.type("As CSV, one row an order")
        pane.wait_for("clear context")
        pane.approve()
        claude_wrote(pane, "The export is in place.")
        pane.wait_for_status("idle")
        yield


@situation
def claude_green_check_and_commit(project):
    steps = [write_export(project), bash(TEST), bash(COMMIT), says("The export is committed.")]
    with claude_api({"Add a CSV": steps}) as api:
        headless(project, api, "Add a CSV export", "Bash,Write")
    yield


@situation
def claude_red_check(project):
    steps = [*break_basket(project), bash(TEST), says("The discount is in, but a test fails.")]
    with claude_api({"discount": steps}) as api:
        headless(project, api, "Give a discount of 10%", "Bash,Read,Edit")
    yield


@situation
def claude_denied_call(project):
    steps = [bash("make deploy"), says("I was not allowed to run the deploy.")]
    with claude_api({"Deploy": steps}) as api:
        headless(project, api, "Deploy the shop", "Read")
    yield


@situation
def claude_agent(project):
    brief = {"description": "Run the tests", "prompt": "Subtask: run the tests"}
    hire = tool("Agent", **brief, subagent_type="general-purpose")
    script = {
        "<task-notification>": [says("The agent ran the tests, and they pass.")],
        "Subtask": [bash(f"sleep 1; {TEST}"), says("One test, and it passes.")],
        "Have an agent": [hire, says("An agent is on it.")],
    }
    with claude_on_terminal(project, script) as pane:
        take_turn(pane, "Have an agent run the tests")
        claude_wrote(pane, "The agent ran the tests")
        pane.wait_for_status("idle")
        yield


@situation
def claude_working(project):
    steps = [
        tool("TaskCreate", subject="Move the orders", description="To the new schema"),
        bash("sleep 600", description="Serve the shop", run_in_background=True),
        bash(LONG_COMMAND, timeout=600_000),
    ]
    with claude_on_terminal(project, {"Move the": steps}, tools="Bash,TaskCreate") as pane:
        pane.type("Move the orders to the new schema")
        eventually((project.path / "began").exists, lambda: pane.text)
        claude_wrote(pane, LONG_COMMAND)
        yield


@situation
def claude_permission_prompt(project):
    with claude_on_terminal(project, {"Deploy": [bash("make deploy")]}, tools="Read") as pane:
        pane.type("Deploy the new checkout")
        pane.wait_for_status("waiting")
        claude_wrote(pane, "make deploy")
        yield


@situation
def claude_declined_call(project):
    with claude_on_terminal(project, {"Deploy": [bash("make deploy")]}, tools="Read") as pane:
        pane.type("Deploy the new checkout")
        pane.wait_for_status("waiting")
        while pane.entry.get("status") == "waiting":  # A prompt takes no key at first.
            pane.press("Escape")
            time.sleep(1)
        claude_wrote(pane, "[Request interrupted by user")
        pane.wait_for_status("idle")
        yield


@situation
def claude_question(project):
    options = [{"label": name, "description": f"Pay with {name}"} for name in ("Stripe", "Adyen")]
    question = {"question": "Which provider should take the payments?", "header": "Provider"}
    asks = tool(
        "AskUserQuestion", questions=[question | {"options": options, "multiSelect": False}]
    )
    with claude_on_terminal(project, {"Add card": [asks]}) as pane:
        pane.type("Add card payments")
        pane.wait_for_status("waiting")
        claude_wrote(pane, "Which provider")
        yield


@situation
def claude_api_error(project):
    with claude_on_terminal(project, {"Port": [bash("git status"), {"status": 429}]}) as pane:
        pane.type("Port the search page")
        claude_wrote(pane, "isApiErrorMessage")
        pane.wait_for_status("idle")
        yield


@situation
def claude_stop_hook(project):
    once = "test -e pushed && exit 0; touch pushed; echo 'Run the tests first.' >&2; exit 2"
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": once}]}]}
    write(claude_home() / "settings.json", {"hooks": hooks})
    script = {
        "Stop hook feedback": [bash(TEST), says("The export is in, and the tests pass.")],
        "Add a CSV": [write_export(project), says("The export is in.")],
    }
    with claude_api(script) as api:
        headless(project, api, "Add a CSV export", "Bash,Write")
    yield


@situation
def claude_compaction(project):
    script = {
        "create a detailed summary": [says("<summary>The basket was explained.</summary>")],
        "Explain": [says("It adds up the prices.")],
    }
    with claude_on_terminal(project, script) as pane:
        take_turn(pane, "Explain the basket")
        pane.type("/compact")
        claude_wrote(pane, "Compacted")
        pane.wait_for_status("idle")
        yield


@situation
def claude_interrupt(project):
    with claude_on_terminal(project, {"Rebuild": [bash(LONG_COMMAND, timeout=600_000)]}) as pane:
        pane.type("Rebuild the search index")
        eventually((project.path / "began").exists, lambda: pane.text)
        pane.press("Escape")
        claude_wrote(pane, "[Request interrupted by user")
        pane.wait_for_status("idle")
        yield


@situation
def claude_crash(project):
    with claude_on_terminal(project, {"Rebuild": [bash(LONG_COMMAND, timeout=600_000)]}) as pane:
        pane.type("Rebuild the search index")
        eventually((project.path / "began").exists, lambda: pane.text)
        claude_wrote(pane, LONG_COMMAND)
        os.kill(pane.entry["pid"], signal.SIGKILL)
        eventually(lambda: not pane.entry)
        yield


@situation
def claude_resume(project):
    script = {
        "Add a CSV": [write_export(project), says("The export is in place.")],
        "Now test": [bash(TEST), says("The tests pass.")],
    }
    with claude_on_terminal(project, script) as pane:
        take_turn(pane, "Add a CSV export")
        process = psutil.Process(pane.entry["pid"])
        pane.type("/exit")
        eventually(lambda: not process.is_running(), lambda: pane.text)
        pane.type(f"clear; claude --resume {pane.session} --allowedTools Bash")
        pane.wait_until_ready()
        take_turn(pane, "Now test the export")
        yield


# Codex

UNSANDBOXED = "--no-daemon", "--dangerously-bypass-approvals-and-sandbox"


def codex_wrote(pane, kind, times=1):
    _wait_for(f'"type":{json.dumps(kind)}', times, pane, codex_home() / "sessions")


@contextmanager
def codex_on_terminal(project, prompt, script, options=("--no-daemon",)):
    with codex_api(project, script=script) as api:
        pane = Tmux(api, **codex.codex_variables()).window(project.path)
        pane.type(shlex.join([str(codex.codex_program()), *options, prompt]))
        yield pane


def codex_exec(project, prompt, *steps):
    with codex_api(project, *steps):
        codex.worker(project, prompt).wait()


@situation
def codex_prompt(project):
    """In the shared server, as Codex runs by default."""
    script = {"What does": [codex.answer("It adds up the prices in the basket.")]}
    with codex_on_terminal(project, "What does total() do?", script, options=()) as pane:
        codex_wrote(pane, "task_complete")
        yield


@situation
def codex_green_check_and_commit(project):
    steps = [codex.add_file("export.py", EXPORT), codex.shell(TEST), codex.shell(COMMIT)]
    codex_exec(project, "Add a CSV export", *steps, codex.answer("The export is committed."))
    yield


@situation
def codex_red_check(project):
    steps = [codex.add_file("test_discount.py", BROKEN_TEST), codex.shell(TEST)]
    codex_exec(project, "Give a discount of 10%", *steps, codex.answer("A test still fails."))
    yield


@situation
def codex_usage_limit(project):
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": int(time.time()) + 7200}
    headers = {f"x-codex-primary-{name}": str(value) for name, value in window.items()}
    limit = {"status": 429, "error": {"type": "usage_limit_reached"}, "headers": headers}
    codex_exec(project, "Port the search page", codex.shell("git status"), limit)
    yield


@situation
def codex_agent(project):
    hire = codex.function(
        "spawn_agent", "collaboration", task_name="tests", message="Subtask: run the tests"
    )
    waits = codex.function("wait_agent", "collaboration", timeout_ms=60_000)
    script = {
        "Subtask": [codex.shell(TEST), codex.answer("One test, and it passes.")],
        "Have an agent": [hire, waits, codex.answer("The agent ran the tests, and they pass.")],
    }
    with codex_api(project, script=script):
        codex.worker(project, "Have an agent run the tests").wait()
    yield


@situation
def codex_approval_prompt(project):
    asks = codex.shell("make deploy", sandbox_permissions="require_escalated", justification="Go?")
    with codex_on_terminal(project, "Deploy the new checkout", {"Deploy": [asks]}) as pane:
        pane.wait_for("Yes, proceed")
        codex_wrote(pane, "token_usage_record")
        yield


@situation
def codex_interrupt(project):
    script = {"Rebuild": [codex.shell(LONG_COMMAND)]}
    with codex_on_terminal(project, "Rebuild the search index", script, UNSANDBOXED) as pane:
        eventually((project.path / "began").exists, lambda: pane.text)
        pane.press("Escape")
        codex_wrote(pane, "turn_aborted")
        yield


@situation
def codex_compaction(project):
    script = {
        "CONTEXT CHECKPOINT": [codex.answer("The basket was explained.")],
        "Explain": [codex.answer("It adds up the prices.")],
    }
    with codex_on_terminal(project, "Explain the basket", script) as pane:
        codex_wrote(pane, "task_complete")
        pane.wait_for("It adds up the prices.")
        codex.type_prompt(pane, "/compact")
        codex_wrote(pane, "task_complete", 2)
        yield


@situation
def codex_resume(project):
    script = {
        "Add a CSV": [codex.add_file("export.py", EXPORT), codex.answer("The export is in place.")],
        "Now test": [codex.shell(TEST), codex.answer("The tests pass.")],
    }
    with codex_api(project, script=script):
        codex.worker(project, "Add a CSV export").wait()
        codex.worker(project, "resume", "--last", "Now test the export").wait()
    yield


@situation
def codex_blocked_goal(project):
    script = {
        "Continue working toward": [codex.block_goal(), codex.answer("Staging is down.")],
        "Explain": [codex.answer("It adds up the prices.")],
    }
    with codex_on_terminal(project, "Explain the basket", script) as pane:
        pane.wait_for("It adds up the prices.")
        codex_wrote(pane, "task_complete")
        codex.type_prompt(pane, "/goal Migrate the billing tables")
        codex_wrote(pane, "task_complete", 2)
        yield


@situation
def codex_question(project):
    question = {"title": "Which provider should take the payments?", "options": ["Stripe", "Adyen"]}
    asks = codex.function("request_user_input_async", questions=[question])
    sleeps = codex.function("sleep", "clock", duration_ms=3_600_000)
    with codex_on_terminal(project, "Add card payments", {"Add card": [asks, sleeps]}) as pane:
        codex_wrote(pane, "token_usage_record", 2)
        yield


@situation
def codex_review(project):
    script = {
        "Check the rounding": [codex.shell(LONG_COMMAND)],
        "Explain": [codex.answer("It adds up the prices.")],
    }
    with codex_on_terminal(project, "Explain the basket", script, UNSANDBOXED) as pane:
        pane.wait_for("It adds up the prices.")
        codex_wrote(pane, "task_complete")
        codex.type_prompt(pane, "/review Check the rounding")
        eventually((project.path / "began").exists, lambda: pane.text)
        yield


@situation
def codex_edited_prompt(project):
    script = {
        "Add a CSV": [codex.add_file("export.py", EXPORT), codex.answer("The export is in place.")],
        "Now test": [codex.shell(TEST), codex.answer("The tests pass.")],
    }
    with codex_on_terminal(project, "Add a CSV export", script, UNSANDBOXED) as pane:
        pane.wait_for("The export is in place.")
        codex_wrote(pane, "task_complete")
        codex.type_prompt(pane, "Now test")
        codex_wrote(pane, "task_complete", 2)
        for key in ("Escape", "Escape", "Enter"):
            time.sleep(1.2)  # Keys that come faster are taken for one.
            pane.press(key)
        _wait_for('"history_base"', 1, pane, codex_home() / "sessions")
        time.sleep(1.2)
        codex.type_prompt(pane, " the export")
        codex_wrote(pane, "task_complete", 3)
        yield


@situation
def codex_check_after_the_reply(project):
    slow = codex.shell(f"until test -e go; do sleep 0.1; done; {TEST}", yield_time_ms=300)
    steps = [codex.shell(TEST), codex.add_file("test_discount.py", BROKEN_TEST), slow]
    script = {"discount of": [*steps, codex.answer("The discount is in.")]}
    with codex_on_terminal(project, "Give a discount of 10%", script, UNSANDBOXED) as pane:
        codex_wrote(pane, "task_complete")
        write(project.path / "go", "")
        codex_wrote(pane, "CommandExecution", 2)
        yield


@situation
def codex_stop_hook(project):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": LONG_COMMAND}]}]}
    write(codex_home() / "hooks.json", {"hooks": hooks})
    with codex_api(project, codex.answer("It adds up the prices.")):
        codex.worker(project, "--dangerously-bypass-hook-trust", "Explain the basket")
        eventually((project.path / "began").exists)
        yield


@situation
def codex_no_credit(project):
    error = {"type": "insufficient_quota", "code": "insufficient_quota"}
    codex_exec(project, "Port the search page", {"status": 429, "error": error})
    yield


@situation
def codex_fast_tier(project):
    with codex_api(project, codex.answer("It adds up the prices.")):
        codex.worker(project, "-c", "service_tier=fast", "Explain the basket").wait()
    yield


@situation
def codex_limit_after_the_terminal_closed(project):
    """The shared server finishes the turn, and lets the thread go a minute later."""
    waits = codex.shell("touch began; until test -e go; do sleep 0.1; done")
    limit = {"status": 429, "error": {"type": "usage_limit_reached"}}
    script = {"Port": [waits, limit]}
    with codex_on_terminal(project, "Port the search page", script, UNSANDBOXED[1:]) as pane:
        eventually((project.path / "began").exists, lambda: pane.text)
        for process in psutil.process_iter(["name", "terminal"]):  # In this pid namespace alone.
            if process.info["name"] == "codex" and process.info["terminal"]:
                process.send_signal(signal.SIGHUP)
        write(project.path / "go", "")
        codex_wrote(pane, "task_complete")
        time.sleep(55)
        eventually(lambda: not list(codex_home().glob("thread-writer-locks/[!.]*.lock")))
        yield
