"""The HTTP side: routes, the key, the log and server-sent events."""

import gzip
import json
import re
import ssl
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import accounts
import anthropic_wire
import bedrock_wire
import gemini_wire
import openai_wire
from exchange import Refusal

VERTEX = r"/v1(beta1)?/projects/[^/]+/locations/[^/]+/publishers"
# The named groups are for what a service takes in the path and not in the body.
WIRES = [
    (r"(/v1|/backend-api/codex)?/responses", openai_wire),
    (r"/v1/messages", anthropic_wire),
    (r"/model/(?P<model>[^/]+)/invoke-with-response-(?P<stream>stream)", anthropic_wire),
    (rf"{VERTEX}/anthropic/models/(?P<model>[^/:]+):streamRawPredict", anthropic_wire),
    (rf"(/v1beta|{VERTEX}/google)/models/(?P<model>[^/:]+):(?P<method>(streamG|g)enerateContent)", gemini_wire),
    (r"/v1internal:(?P<method>(streamG|g)enerateContent)", gemini_wire),
]


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port, key, script, log, visits, certificates):
        super().__init__(("127.0.0.1", port), Handler)
        self.account = accounts.Account(key)
        self.script = script
        self.log = log
        self.visits = visits
        self.certificates = certificates
        self.log_lock = threading.Lock()

    def record(self, log, **entry):
        with self.log_lock:
            print(json.dumps(entry), file=log, flush=True)

    def handle_error(self, request, client_address):
        """A client may hang up, or refuse the certificate."""
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    has_certificate = False

    def do_CONNECT(self):
        """As a proxy it leads nowhere, and plays the host that was asked for."""
        folder = self.server.certificates
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.pem")
        tls.load_cert_chain(folder / "server.pem", folder / "server.key")
        tls.verify_mode = ssl.CERT_OPTIONAL
        self.send_response(200)
        self.end_headers()
        self.request = tls.wrap_socket(self.request, server_side=True)
        self.has_certificate = bool(self.request.getpeercert())
        self.close_connection = False
        self.setup()

    def do_GET(self):
        self.answer(b"")

    def do_POST(self):
        self.answer(self.rfile.read(int(self.headers.get("content-length", 0))))

    def answer(self, body):
        server, path = self.server, urlsplit(self.path).path
        headers = {name.lower(): value for name, value in self.headers.items()}
        server.record(server.visits, target=self.path, headers=headers, has_certificate=self.has_certificate)
        routes = ((match, wire) for pattern, wire in WIRES if (match := re.fullmatch(pattern, path)))
        if "upgrade" in headers:
            # Codex tries a WebSocket first, and only this status sends it to plain HTTP without retries.
            self.send(426, "text/plain", "")
        elif path in accounts.TOKEN_PATHS:
            status, tokens = server.account.renew(path, body)
            self.send(status, "application/json", json.dumps(tokens))
        elif headers.get("authorization") == "Bearer revoked-access":
            error = {"type": "permission_error", "message": "OAuth token has been revoked."}
            self.send(403, "application/json", json.dumps({"type": "error", "error": error}))
        elif path in accounts.FACTS:
            self.send(200 if self.is_signed_in(body) else 401, "application/json", json.dumps(accounts.FACTS[path]))
        elif body and (route := next(routes, None)):
            self.converse(path, body, route[0].groupdict(), route[1])
        else:
            self.send(404, "text/plain", "")

    def is_signed_in(self, body):
        key = self.server.account.key
        forms = [("authorization", f"Bearer {key}"), ("x-api-key", key), ("x-goog-api-key", key)]
        is_shown = any(self.headers.get(name) == value for name, value in forms)
        return is_shown or bedrock_wire.is_signed(key, self.path, self.headers, body)

    def converse(self, path, body, named, wire):
        server, is_code_assist = self.server, path.startswith("/v1internal")
        try:
            if not self.is_signed_in(body):
                raise Refusal("auth")
            asked = json.loads(gzip.decompress(body) if self.headers.get("content-encoding") == "gzip" else body)
            request = wire.read(asked | asked.get("request", {}) | named, self.headers)
            server.record(server.log, path=path, **asdict(request))
            reply = server.script.reply(request)
            events = [{"response": event} if is_code_assist else event for event in wire.stream(request, reply)]
            if reply.expires_key:
                server.account.key = "expired"
        except Refusal as refusal:
            status, error = wire.error(refusal)
            server.record(server.log, path=path, refused=refusal.kind, message=error["error"]["message"])
            # Google answers a bad key with 400, and a bad token with 401.
            status = 401 if refusal.kind == "auth" and "x-goog-api-key" not in self.headers else status
            self.send(status, "application/json", json.dumps(error), refusal.retry_after)
        else:
            if named.get("method") == "generateContent":
                self.send(200, "application/json", json.dumps(events[-1]))
            elif path.startswith("/model/"):
                self.stream("application/vnd.amazon.eventstream", events, bedrock_wire.frame, reply.seconds)
            else:
                self.stream("text/event-stream", events, server_sent, reply.seconds)

    def stream(self, content_type, events, framing, seconds):
        """Gemini's events have no type, and each is a piece of the reply."""
        frames = [framing(event) for event in events]
        is_piece = [event.get("type", "delta").endswith("delta") and "usage" not in event for event in events]
        self.begin(200, content_type, sum(map(len, frames)))
        # The runner may stop a program in the middle of a reply.
        with suppress(ConnectionError):
            for frame, waits in zip(frames, is_piece, strict=True):
                if waits:
                    time.sleep(seconds / sum(is_piece))
                self.wfile.write(frame)

    def send(self, status, content_type, text, retry_after=None):
        body = text.encode()
        self.begin(status, content_type, len(body), retry_after)
        self.wfile.write(body)

    def begin(self, status, content_type, length, retry_after=None):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(length))
        if retry_after is not None:
            self.send_header("retry-after", str(retry_after))
        self.end_headers()

    def log_message(self, *_):
        """Stderr belongs to the command under test."""


def server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
