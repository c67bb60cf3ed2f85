"""A real HTTP server on loopback that keeps what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "s3cr3t-hook-path"


class Webhook:
    def __init__(self):
        self.posts = []
        self.refusals = 0  # so many posts are answered with an error
        self.answering = threading.Event()
        self.answering.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.answering.wait()
                refused = hook.refusals > 0
                hook.refusals -= refused
                hook.posts += [] if refused else [body]
                self.send_response(500 if refused else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}/{TOKEN}?rto=200"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def titles(self):
        return [post["title"].removeprefix("babysit: ") for post in self.posts]

    def close(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
