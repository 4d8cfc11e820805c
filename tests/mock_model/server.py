"""The HTTP side: routes, the key, the log and server-sent events."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import anthropic_wire
import gemini_wire
import openai_wire
from exchange import Refusal

WIRES = {"/v1/responses": openai_wire, "/v1/messages": anthropic_wire}


class Server(ThreadingHTTPServer):
    def __init__(self, port, key, script, log):
        super().__init__(("127.0.0.1", port), Handler)
        self.key = key
        self.renewals = 0
        self.script = script
        self.log = log
        self.log_lock = threading.Lock()

    def record(self, **entry):
        with self.log_lock:
            print(json.dumps(entry), file=self.log, flush=True)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        # Codex tries a WebSocket first, and only this status sends it to plain HTTP without retries.
        self.send(426 if "upgrade" in self.headers else 404, "text/plain", "")

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = urlsplit(self.path).path
        gemini = gemini_wire.PATH.fullmatch(path)
        wire, named = (gemini_wire, gemini.groupdict()) if gemini else (WIRES.get(path), {})
        if path == "/oauth/token":
            self.renew(json.loads(body)["refresh_token"])
            return
        if wire is None:
            self.send(404, "text/plain", "")
            return
        try:
            if wire.key(self.headers) != self.server.key:
                raise Refusal("auth")
            request = wire.read(json.loads(body) | named, self.headers)
            self.server.record(path=path, **asdict(request))
            reply = self.server.script.reply(request)
            events = wire.stream(request, reply)
            if reply.expires_key:
                self.server.key = "expired"
        except Refusal as refusal:
            status, error = wire.error(refusal)
            self.server.record(path=path, refused=refusal.kind, message=error["error"]["message"])
            self.send(status, "application/json", json.dumps(error), refusal.retry_after)
        else:
            if named.get("method") == "generateContent":
                self.send(200, "application/json", json.dumps(events[-1]))
            else:
                self.stream(events, reply.seconds)

    def renew(self, refresh_token):
        """A refresh token works once."""
        server = self.server
        if refresh_token != f"refresh-{server.renewals}":
            self.send(401, "application/json", json.dumps({"error": {"code": "refresh_token_reused"}}))
            return
        server.renewals += 1
        server.key = f"access-{server.renewals}"
        tokens = {"access_token": server.key, "refresh_token": f"refresh-{server.renewals}"}
        self.send(200, "application/json", json.dumps(tokens))

    def stream(self, events, seconds):
        """Gemini's events have no type, and each is a piece of the reply."""
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        frames = [f"{name}data: {json.dumps(event)}\n\n".encode() for name, event in zip(names, events, strict=True)]
        is_piece = [event.get("type", "delta").endswith("delta") and "usage" not in event for event in events]
        self.begin(200, "text/event-stream", sum(map(len, frames)))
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
