"""Who may call: anyone with the token; or, if there is none, only this machine."""

import hashlib
import hmac
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from raysys.errors import UserError
from raysys.llm.specs import is_loopback
from raysys.serve.schemas import MOST_BYTES, MOST_FILE_BYTES

TOKEN = "RAYSYS_TOKEN"
OPEN = ("/", "/healthz", "/docs", "/openapi.json", "/page.js", "/page.css")
"""The routes that need no token, since they say nothing about the workspace."""
NO_STORE = {"Cache-Control": "no-store"}
"""Replies hold unpublished drafts, so no browser or proxy may keep one."""
_PORT = re.compile(r":\d*$")


def token_digest() -> str | None:
    """The token's digest, which travels through Ray in place of the token."""
    token = os.environ.get(TOKEN, "").strip()
    if token and not (token.isascii() and token.isprintable()):
        raise UserError(f"{TOKEN} cannot be sent in a header: use ASCII letters and digits.")
    return _digest(token) if token else None


def most_bytes(path: str) -> int:
    return MOST_FILE_BYTES if path.endswith("/review/file") else MOST_BYTES


def too_large(path: str) -> str:
    return f"The body is over {most_bytes(path) // 2**20} MiB: send less at a time."


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """`content` is a JSON object, or has `to_json`."""
    body = json.dumps(content, allow_nan=False, default=lambda record: record.to_json())
    return Response(body, status, {**NO_STORE, **(headers or {})}, "application/json")


@dataclass
class Guard:
    """Refuses from the headers alone, before a body is read; and stops a body at its limit."""

    app: ASGIApp
    digest: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            app = self._refusal(scope) or RequestBodyLimitMiddleware(app, most_bytes(scope["path"]))
        await app(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self.digest is None:
            # The name matters too: a web page can point a name of its own at loopback.
            host = _PORT.sub("", headers.get("host", "localhost")).strip("[]")
            if not (is_loopback(scope["server"][0]) and is_loopback(host)):
                message = f"Without a token this server answers only at localhost: set {TOKEN}."
                return reply({"error": message}, 403)
            # A form needs no permission to be posted from another site, as JSON does.
            if scope["method"] == "POST" and headers.get("sec-fetch-site") == "cross-site":
                return reply({"error": "Another site's page may not post to this server."}, 403)
        elif scope["path"] not in OPEN:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(_digest(token.strip()), self.digest)
            if scheme.lower() != "bearer" or not is_right:
                message = "The token is missing or wrong: send `Authorization: Bearer TOKEN`."
                return reply({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > most_bytes(scope["path"]):
            return reply({"error": too_large(scope["path"])}, 413)
        return None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
