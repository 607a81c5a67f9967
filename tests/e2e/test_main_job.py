"""omcd's main job: the daemon, a phone, and both real programs with typed prompts."""

import re
import shlex

import pytest

from tests.e2e import codex
from tests.e2e.programs import bash, require_peers
from tests.e2e.scripted_api import scripted_api
from tests.e2e.tmux import Tmux
from tests.support.commands import eventually, omcd
from tests.support.world import write_settings

pytestmark = pytest.mark.isolated

DEPLOY, PORT = "Deploy the checkout", "Port the search page"


def test_each_screen_and_message_names_the_task_of_each_session(project, endpoint, start_daemon):
    require_peers()
    write_settings('waiting_threshold = "1s"\nended_threshold = "1s"\ngrace = "1s"\n')
    limit = {"status": 429, "error": {"type": "usage_limit_reached"}}
    with scripted_api({DEPLOY: [bash("make deploy")]}) as api, codex.scripted_codex(project, limit):
        start_daemon(notify_urls=endpoint.url, notify_details=True)
        tmux = Tmux(api, project, **codex.codex_variables())
        tmux.claude(project, tools="Read").type(DEPLOY)
        [waits] = eventually(lambda: endpoint.received, "the first message")
        pane = tmux.window(project.path)
        pane.type(shlex.join([str(codex.codex_program()), "--no-daemon"]))
        pane.wait_for("for shortcuts")
        codex.type_prompt(pane, PORT)
        [halted] = eventually(lambda: endpoint.received[1:], lambda: pane.text)
        screens = omcd("status").out, omcd("report").out
    print(*screens, waits, halted, sep="\n")
    assert re.search(rf"to use Bash; answer in tmux pane %\d+ .*\nTask: {DEPLOY}", waits["message"])
    assert ("usage limit" in halted["message"], f"Task: {PORT}" in halted["message"]) == (True,) * 2
    assert ("Idle" in screens[0], "2 in need of you" in screens[1]) == (False, True)
    assert all(task[:12] in screen for task in (DEPLOY, PORT) for screen in screens)
