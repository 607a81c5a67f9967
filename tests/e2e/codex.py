"""The real Codex, against a scripted stand-in for the Responses API on loopback."""

import json
import os
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.e2e.programs import MODULES, peer_environment, require_peers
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


def shell(command, **more):
    arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000, **more})
    code = f"text(await tools.exec_command({arguments}))"
    return {"type": "custom_tool_call", "call_id": uuid.uuid4().hex, "name": "exec", "input": code}


def _message(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        made = sum(each.get("type") == "custom_tool_call" for each in request["input"])
        step = [*self.server.steps, _message("Done.")][min(made, len(self.server.steps))]
        usage = {"input_tokens": 500, "output_tokens": 20, "total_tokens": TOKENS_A_REPLY}
        events = (
            {"type": "response.output_item.done", "item": step},
            {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": usage}},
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
def scripted_codex(project, *steps):
    """Set Codex up for a model that takes these steps. One with a `status` is an HTTP error."""
    require_peers()
    # The shared server puts its socket here, whatever TMPDIR says.
    sockets = Path(f"/tmp/codex-daemon-{os.getuid()}")
    sockets.mkdir(0o700, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=700", "none", sockets], check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as api:
        api.steps, api.url = steps, f"http://127.0.0.1:{api.server_port}"
        write(codex_home() / "config.toml", _CONFIG.format(project=project.path, url=api.url))
        threading.Thread(target=api.serve_forever, daemon=True).start()
        yield api
        api.shutdown()


def worker(project, prompt):
    """Start `codex exec` with approvals off, as OMC's teams start their workers."""
    command = [codex_program(), "exec", "--dangerously-bypass-approvals-and-sandbox", prompt]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    variables = peer_environment(**codex_variables())
    return subprocess.Popen(command, cwd=project.path, env=variables, **quiet)
