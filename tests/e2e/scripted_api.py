"""A scripted stand-in for the Anthropic Messages API, on loopback.

A script maps a trigger phrase to the replies that follow it. The newest user text that holds a
trigger selects the list, and the number of replies since that text selects the step. So the server
keeps no state, and subagents, retries and resumed sessions all work.

A step may have `text`, `tools`, `usage`, `stop_reason` and `stop_details`, or an HTTP `status` with
`headers`. With `stalls`, the stream stops after its first block. A last step with `forever`
repeats. Without a step the reply is "Done.".
"""

import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _texts(message):
    content = message["content"]
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content if block["type"] == "text"]


def _pick_step(script, messages):
    replies = 0
    for message in reversed(messages):
        replies += message["role"] == "assistant"
        for text in reversed(_texts(message)) if message["role"] == "user" else ():
            for trigger, steps in script.items():
                if trigger in text:
                    beyond = steps[-1] if steps and steps[-1].get("forever") else {}
                    return steps[replies] if replies < len(steps) else beyond
    return {}


def _message(step, model, usage):
    calls = [{"type": "tool_use", "id": new_id("toolu"), **tool} for tool in step.get("tools", [])]
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": calls or [{"type": "text", "text": step.get("text", "Done.")}],
        "stop_reason": step.get("stop_reason", "tool_use" if calls else "end_turn"),
        "stop_details": step.get("stop_details"),
        "stop_sequence": None,
        "usage": {"input_tokens": 100, "output_tokens": 20} | usage | step.get("usage", {}),
    }


def _stream(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {key: message[key] for key in ("stop_reason", "stop_details", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(body.decode())
        with suppress(ConnectionError):  # The client may have been killed.
            self._answer(self.path.partition("?")[0], json.loads(body))

    def _answer(self, path, request):
        if path.endswith("/count_tokens"):
            return self._send(200, {"input_tokens": 100})
        is_known = path == "/v1/messages"
        step = _pick_step(self.server.script, request["messages"]) if is_known else {"status": 404}
        if "status" in step:
            kind = "rate_limit_error" if step["status"] == 429 else "api_error"
            error = {"type": "error", "error": {"type": kind, "message": "scripted error"}}
            return self._send(step["status"], error, headers=step.get("headers", {}))
        message = _message(step, request["model"], self.server.usage)
        if not request.get("stream"):
            return self._send(200, message)
        events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _stream(message))
        self._send(
            200, "".join(islice(events, 4 if step.get("stalls") else None)), "text/event-stream"
        )
        return self.rfile.read(1) if step.get("stalls") else None

    def _send(self, status, payload, content_type="application/json", headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.send_header("content-type", content_type)
        self.send_header("request-id", new_id("req"))
        self.end_headers()
        self.wfile.write((payload if isinstance(payload, str) else json.dumps(payload)).encode())

    def log_message(self, *_):
        pass


@contextmanager
def scripted_api(script, **usage):
    """Yield a server with `url`, `requests`, and a `script` that may be changed.

    Keyword arguments are the token counts of every reply.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.usage = script, [], usage
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.shutdown()
