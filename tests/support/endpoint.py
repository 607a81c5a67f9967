"""A notification service on loopback."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_up = self.server.is_up
        (self.server.received if is_up else self.server.refused).append(message)
        self.server.priorities.append(self.headers["x-priority"])  # As ntfy takes it.
        self.server.may_answer.wait()
        self.send_response(200 if is_up else 503)
        self.end_headers()

    def do_GET(self):
        self.server.beats += 1
        self.server.login = self.headers["authorization"]
        self.send_response(200 if self.server.is_up else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def notification_service(certificate=None, key=None):
    """Yield a server with a `url`, what it `received` and `refused`, and an `is_up` to switch.

    While `may_answer` is clear, it takes a message but holds its answer back.
    """
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.may_answer = threading.Event()
        server.may_answer.set()
        server.received, server.refused, server.is_up, server.beats = [], [], True, 0
        server.priorities = []
        server.url = f"json://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def troubles_in(messages):
    """How many they tell of.

    The title of a message about several sessions begins with their number. A session is one line,
    so a crash shares its line with what it left behind.
    """
    firsts = (message["title"].partition(" things ")[0].replace(",", "") for message in messages)
    lines = (line.lower() for message in messages for line in message["message"].splitlines())
    shared = sum("crashed " in line and " behind, with " in line for line in lines)
    return sum(int(first) if first.isdecimal() else 1 for first in firsts) + shared
