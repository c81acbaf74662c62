"""A loopback proxy in front of the S3 server, which counts, delays and spoils requests."""

import random
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("error", "throttle", "reset", "lost reply", "cut reply", "stall")
STALL_S = 1.5


def flaky(share, seed):
    rng = random.Random(seed)
    return lambda method, path: rng.choice(FAULTS) if rng.random() < share else None


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port = upstream_port
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.delay_s = 0
        self.fault_for = lambda method, path: None
        self.requests = []
        self.replied = []  # the size of each body
        self.faults = []

    def handle_error(self, request, client_address):
        """Clients are killed on purpose, in the middle of requests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def relay(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return self.reset()
        self.server.requests.append((self.command, self.path))
        if fault := self.server.fault_for(self.command, self.path):
            self.server.faults.append(fault)
        time.sleep(STALL_S if fault == "stall" else self.server.delay_s)
        if fault in ("error", "throttle"):
            status, code = (500, "InternalError") if fault == "error" else (503, "SlowDown")
            text = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            return self.reply(status, [("Content-Length", str(len(text)))], text)
        if fault in ("reset", "stall"):
            return self.reset()

        upstream = HTTPConnection("127.0.0.1", self.server.upstream_port)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, body, headers)
        answer = upstream.getresponse()
        data = answer.read()
        upstream.close()
        self.server.replied.append(len(data))
        own = ("transfer-encoding", "connection", "content-length")
        headers = [pair for pair in answer.getheaders() if pair[0].lower() not in own]
        headers.append(("Content-Length", answer.getheader("Content-Length", str(len(data)))))
        if fault != "lost reply":
            self.reply(answer.status, headers, data[: len(data) // 2] if fault else data)
        return self.reset() if fault else None

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    def reply(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def reset(self):
        self.close_connection = True
        with suppress(OSError):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@contextmanager
def proxy_for(server):
    with Proxy(server.port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
