"""The real Codex, against a scripted stand-in for the Responses API on loopback.

A step is one item of the model's, or an HTTP error with a `status`. As in scripted_api.py, the
newest message that holds a trigger phrase selects a list of steps, and the number of the model's
items since then selects the step. Without a step the reply is "Done.".
"""

import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.e2e.programs import MODULES, peer_environment, require_peers
from tests.e2e.scripted_api import new_id
from tests.support.codex import codex_home
from tests.support.world import write

_CONFIG = """
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
projects."{project}".trust_level = "trusted"

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
experimental_bearer_token = "dummy"
request_max_retries = 0
stream_max_retries = 0
"""
TOKENS_A_REPLY = 520


def _script_call(code):
    return {"type": "custom_tool_call", "call_id": new_id("call"), "name": "exec", "input": code}


def shell(command, **more):
    arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000, **more})
    return _script_call(f"text(await tools.exec_command({arguments}))")


def add_file(name, text):
    added = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {name}\n{added}*** End Patch"
    return _script_call(f"text(await tools.apply_patch({json.dumps(patch)}))")


def block_goal():
    return _script_call('text(await tools.goals__update_goal({status: "blocked"}))')


def function(name, namespace=None, **arguments):
    call = {"type": "function_call", "call_id": new_id("call"), "name": name}
    return call | {"namespace": namespace, "arguments": json.dumps(arguments)}


def answer(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "phase": "final_answer", "content": content}


def _steps_left(server, items):
    taken = 0
    for item in reversed(items):
        if item.get("role") == "assistant" or item.get("type", "").endswith("_call"):
            taken += 1
        elif item.get("role") == "user" or item.get("type") == "agent_message":
            for trigger, steps in server.script.items():
                if trigger in json.dumps(item.get("content")):
                    return steps[taken:]
    return server.steps[taken:]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.is_answering.wait()
        step = next(iter(_steps_left(self.server, request["input"])), answer("Done."))
        usage = {"input_tokens": 500, "output_tokens": 20} | self.server.usage
        usage["total_tokens"] = usage["input_tokens"] + usage["output_tokens"]
        events = (
            {"type": "response.output_item.done", "item": step},
            {"type": "response.completed", "response": {"id": new_id("resp"), "usage": usage}},
        )
        stream = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
        with suppress(ConnectionError):
            self.send_response(step.get("status", 200))
            for name, value in step.get("headers", {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((json.dumps(step) if "status" in step else stream).encode())

    def log_message(self, *_):
        pass


def codex_program():
    return next(MODULES.glob("@openai/codex-*/vendor/*/bin/codex"))


def codex_variables():
    return {"CODEX_HOME": str(codex_home()), "SHELL": "/bin/bash"}


@contextmanager
def scripted_codex(project, *steps, script=(), **usage):
    """Set Codex up for a model that follows the script, or else takes these steps.

    Other keyword arguments are the token counts of every reply.
    """
    require_peers()
    # The shared server puts its socket here, whatever TMPDIR says.
    sockets = Path(f"/tmp/codex-daemon-{os.getuid()}")
    sockets.mkdir(0o700, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "none", sockets], check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as api:
        api.steps, api.script, api.usage = steps, dict(script), usage
        api.requests, api.is_answering = [], threading.Event()
        api.is_answering.set()
        api.url = f"http://127.0.0.1:{api.server_port}"
        write(codex_home() / "config.toml", _CONFIG.format(project=project.path, url=api.url))
        threading.Thread(target=api.serve_forever, daemon=True).start()
        yield api
        api.shutdown()


def type_prompt(pane, text):
    """Codex takes an Enter that follows the text at once for part of a paste."""
    pane.press("-l", text)
    pane.wait_for(text)
    time.sleep(0.5)
    pane.press("Enter")


def worker(project, *words, approvals="--dangerously-bypass-approvals-and-sandbox"):
    """Start `codex exec` by default with approvals off, as OMC's teams start their workers."""
    command = [codex_program(), "exec", approvals, *words]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    variables = peer_environment(**codex_variables())
    return subprocess.Popen(command, cwd=project.path, env=variables, **quiet)
