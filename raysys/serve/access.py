"""Who may call: anyone with the token; or, if there is none, only this machine."""

import hashlib
import hmac
import ipaddress
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from raysys.errors import UserError
from raysys.serve.schemas import MOST_BYTES

TOKEN = "RAYSYS_TOKEN"
OPEN = ("/", "/healthz", "/docs", "/openapi.json", "/page.js", "/page.css")
"""The routes that need no token, since they say nothing about the workspace."""
TOO_LARGE = f"The body is over {MOST_BYTES // 2**20} MiB: send less at a time."


def token_digest() -> str | None:
    """The token's digest, which travels through Ray in place of the token."""
    token = os.environ.get(TOKEN, "").strip()
    if token and not (token.isascii() and token.isprintable()):
        raise UserError(f"{TOKEN} cannot be sent in a header: use ASCII letters and digits.")
    return _digest(token) if token else None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content, allow_nan=False), status, headers, "application/json")


@dataclass
class Guard:
    """Refuses from the headers alone, before a body is read."""

    app: ASGIApp
    digest: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self.digest is None:
            # The name matters too: a web page can point a name of its own at loopback.
            named = headers.get("host", "localhost")
            named = named[1:].partition("]")[0] if named[:1] == "[" else named.partition(":")[0]
            if not (is_loopback(scope["server"][0]) and is_loopback(named)):
                said = f"Without a token this server answers only at localhost: set {TOKEN}."
                return reply({"error": said}, 403)
        elif scope["path"] not in OPEN:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            known = hmac.compare_digest(_digest(token.strip()), self.digest)
            if scheme.lower() != "bearer" or not known:
                said = "The token is missing or wrong: send `Authorization: Bearer TOKEN`."
                return reply({"error": said}, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return reply({"error": TOO_LARGE}, 413)
        return None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
