"""Amazon Bedrock's way to Anthropic's models: how a request is signed, and how a reply is framed."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import quote, urlsplit

SIGNED = re.compile(
    r"AWS4-HMAC-SHA256 Credential=\w+/(?P<scope>\S+), SignedHeaders=(?P<names>\S+), Signature=(?P<mac>\w+)"
)


def is_signed(secret, target, headers, body):
    """Whether a POST bears the Signature Version 4 that `secret` gives."""
    claim = SIGNED.fullmatch(headers.get("authorization", ""))
    if not claim or not claim["scope"].endswith("/bedrock/aws4_request"):
        return False
    url = urlsplit(target)
    lines = "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in claim["names"].split(";"))
    request = "\n".join(["POST", quote(url.path), url.query, lines, claim["names"], hashlib.sha256(body).hexdigest()])
    text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], claim["scope"], hashlib.sha256(request.encode()).hexdigest()]
    mac = f"AWS4{secret}".encode()
    for part in [*claim["scope"].split("/"), "\n".join(text)]:
        mac = hmac.digest(mac, part.encode(), "sha256")
    return mac.hex() == claim["mac"]


def frame(event):
    fields = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    head = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(text)) + text for name, text in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    return checked(checked(struct.pack(">II", len(head) + len(payload) + 16, len(head))) + head + payload)


def checked(data):
    return data + struct.pack(">I", zlib.crc32(data))
