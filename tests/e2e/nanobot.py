"""The real nanobot, as installed under peers/, against a scripted chat API on loopback."""

import json
import subprocess
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.e2e.programs import MODULES, peer_environment
from tests.support import isolation
from tests.support.world import write

PROGRAM = MODULES.with_name("nanobot") / "bin" / "nanobot"
# The real one would download its vocabulary.
TOKENISER = """
class Encoding:
    def __init__(self, *_, **__): pass
    def encode(self, text, **_): return range(len(text) // 4)
    encode_ordinary = encode
def get_encoding(_): return Encoding()
"""


class _Handler(BaseHTTPRequestHandler):
    """Makes the server's calls, one in each reply of a turn, and then ends the turn."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        roles = [message["role"] for message in reversed(request["messages"])]
        left = self.server.calls[roles[: roles.index("user")].count("assistant") :]
        message = {"role": "assistant", "content": None if left else "Done."}
        for name, arguments in left[:1]:
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
            message["tool_calls"] = [call]
        choice = {"index": 0, "finish_reason": "tool_calls" if left else "stop"}
        choice["delta" if request.get("stream") else "message"] = message
        body = json.dumps({"id": uuid.uuid4().hex, "model": "scripted", "choices": [choice]})
        self.send_response(200)
        kind = "text/event-stream" if request.get("stream") else "application/json"
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(
            (f"data: {body}\n\ndata: [DONE]\n\n" if request.get("stream") else body).encode()
        )

    def log_message(self, *_):
        pass


@contextmanager
def nanobot(home, calls):
    """Yield a function that takes one turn of a chat in the default workspace."""
    isolation.require(PROGRAM.exists(), "needs the nanobot that tests/run installs")
    write(home / "offline" / "tiktoken.py", TOKENISER)
    write(home / "offline" / "tiktoken_ext" / "openai_public.py", "def cl100k_base(): return {}")
    environment = peer_environment(PYTHONPATH=str(home / "offline"))

    def chat(key, text):
        command = [PROGRAM, "agent", "--no-markdown", "--session", key, "--message", text]
        assert "Done." in subprocess.check_output(command, env=environment, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.calls = calls
        provider = {"apiKey": "dummy", "apiBase": f"http://127.0.0.1:{server.server_port}/v1"}
        defaults = {"model": "scripted", "provider": "custom"}
        config = {"providers": {"custom": provider}, "agents": {"defaults": defaults}}
        write(home / ".nanobot" / "config.json", config)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield chat
        finally:
            server.shutdown()
