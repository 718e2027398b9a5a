"""An endpoint between a process and the local server, at which a test can meddle with calls."""

import json
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refuse(Exception):
    """Raise it with an error code and a message."""


class Drop(Exception):
    """Raise it to close the connection without a reply."""


class Proxy(ThreadingHTTPServer):
    """`before(operation, request)` and `after(operation, request, reply)` may wait or raise."""

    def __init__(self, project, before=None, after=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = project.port
        self.before, self.after = before or (lambda *_: None), after or (lambda *_: None)
        self.env = {"AWS_ENDPOINT_URL_SWF": f"http://127.0.0.1:{self.server_port}"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        project.closers += [self.shutdown, self.server_close]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(Drop, OSError, HTTPException):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        call = self.headers["X-Amz-Target"].rpartition(".")[2], json.loads(body)
        try:
            self.server.before(*call)
            with closing(HTTPConnection("127.0.0.1", self.server.port)) as onward:
                onward.request("POST", "/", body, dict(self.headers))
                reply = onward.getresponse()
                status, content = reply.status, reply.read()
            self.server.after(*call, json.loads(content))
        except Refuse as refusal:
            fault = dict(zip(("__type", "message"), refusal.args, strict=True))
            status, content = 400, json.dumps(fault).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
