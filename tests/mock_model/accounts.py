"""What the vendors' services answer besides a model's replies: renewals of a sign-in, and facts about an account."""

import base64
import json
import threading
from urllib.parse import parse_qsl

GOOGLES = "/token"
TOKEN_PATHS = {"/oauth/token", "/v1/oauth/token", "/oauth2/token", GOOGLES}
WORKSPACE = {"id": "a", "workspace_backend_origin": "https://us.chatgpt.com", "account_routing_override": "us"}
FACTS = {
    "/backend-api/wham/accounts/check": {"accounts": [WORKSPACE]},
    "/backend-api/wham/config/bundle": {},
    "/v1internal:loadCodeAssist": {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "p"},
    "/tokeninfo": {"expires_in": 3600, "scope": "all"},
}


class Account:
    """One key works at a time, and a refresh token works once unless it is Google's."""

    def __init__(self, key):
        self.key = key
        self.renewals = 0
        self.lock = threading.Lock()

    def renew(self, path, body):
        """The status and the answer. A service account sends a signed assertion in place of a refresh token."""
        form = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
        with self.lock:
            valid = "refresh-0" if path == GOOGLES else f"refresh-{self.renewals}"
            if form.get("refresh_token") != valid and not is_assertion(form.get("assertion")):
                return 400, {"error": "invalid_grant"}
            self.renewals += 1
            self.key = f"renewed-access-{self.renewals}"
            tokens = {"access_token": self.key, "refresh_token": f"refresh-{self.renewals}"}
            return 200, tokens | {"expires_in": 3600, "scope": "user:inference user:profile"}


def is_assertion(token):
    """Only its claims are checked, and not its signature."""
    parts = (token or "").split(".")
    return (
        len(parts) == 3
        and {"iss", "scope", "aud", "exp"} <= json.loads(base64.urlsafe_b64decode(parts[1] + "==")).keys()
    )
