"""An HTTP server on loopback that serves ranges of a folder's files, and fails as it is told to."""

import http.server
import json
import threading
import time
import urllib.parse

import pytest


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.asked.append(f"{self.command} {self.path}")
        if (name := server.route(self)) is None:
            return
        path = server.folder / name
        time.sleep(server.delay)
        fault = next(server.faults, None) if self.command in server.methods else 403
        if fault == "stall":
            server.closing.wait()
            return
        if fault == "hang up":
            self.close_connection = True
            return
        if isinstance(fault, int) or not path.is_file():
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        status = path.stat()
        start, last = 0, status.st_size - 1
        if ranged := server.ranges and self.headers["Range"]:
            start, last = map(int, ranged.removeprefix("bytes=").split("-"))
        with open(path, "rb") as file:
            file.seek(start)
            body = file.read(last + 1 - start if self.command == "GET" else 0)
        self.send_response(206 if ranged else 200)
        self.send_header("Content-Length", str(len(body) if self.command == "GET" else status.st_size))
        if ranged:
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{status.st_size}")
        if server.etags:
            self.send_header("ETag", f'"{status.st_mtime_ns}"')
        self.end_headers()
        if body:
            server.sent.append(len(body))
        self.close_connection = fault == "break off"
        self.wfile.write(body[: len(body) // 2] if self.close_connection else body)

    do_HEAD = do_GET

    def send_json(self, value, status=200, **headers):
        self.send_response(status)
        for name, text in {"Content-Length": len(body := json.dumps(value).encode()), **headers}.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(http.server.ThreadingHTTPServer):
    """`sent` lists each body's length. `faults` gives each request a status, a way to drop it, or None."""

    request_queue_size = 128
    block_on_close = False

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}/"
        self.delay, self.faults, self.sent = 0, iter(()), []
        self.ranges = self.etags = True
        self.methods, self.asked, self.closing = ("GET", "HEAD"), [], threading.Event()

    def route(self, request):
        """The name of the file to serve, or None once the request has been answered in another way."""
        return urllib.parse.unquote(request.path[1:].partition("?")[0])

    def handle_error(self, request, client_address):
        """A client may leave before it has its answer."""


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(tmp_path) as running:
        thread = threading.Thread(target=running.serve_forever, args=(0.01,))
        thread.start()
        yield running
        running.closing.set()
        running.shutdown()
        thread.join()
