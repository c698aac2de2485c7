import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else self.server.usual
        self.server.requests.append((self.path, self.headers))
        if status == 200:
            self.server.records += map(json.loads, body.splitlines())
        self.send_response(status)
        self.end_headers()
        if status != 200:
            self.wfile.write(body)  # as a framework's validation error does

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.statuses, server.usual, server.requests, server.records = [], 200, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
