"""The gateway's Prometheus metrics."""

import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raysys.serve.router import ModelRouter

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_CLIENT_LEFT = 499


class Meters:
    def __init__(self, router: ModelRouter) -> None:
        self._router, self._registry = router, CollectorRegistry()
        common: dict[str, Any] = {"namespace": "raysys", "registry": self._registry}
        self._requests = Counter("requests", "HTTP requests.", ["route", "status"], **common)
        self._time = Histogram("request_seconds", "Latency.", ["route"], buckets=_SECONDS, **common)
        self._waiting = Gauge("waiting", "Texts or samples in hand.", ["model"], **common)
        self._model = Gauge("model", "1 for each model.", ["model", "state", "version"], **common)

    def text(self) -> bytes:
        self._model.clear()
        for name, model in self._router.models.items():
            self._model.labels(name, model.state, model.version or "").set(1)
            self._waiting.labels(name).set(self._router.waiting[name])
        return generate_latest(self._registry)

    def middleware(self, app: ASGIApp, routes: set[str]) -> ASGIApp:
        async def metered(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                return await app(scope, receive, send)
            started, status = time.monotonic(), _CLIENT_LEFT

            async def send_noting_status(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                return await app(scope, receive, send_noting_status)
            except Exception:
                status = 500
                raise
            finally:
                route = scope["path"] if scope["path"] in routes else "other"
                self._requests.labels(route, status).inc()
                self._time.labels(route).observe(time.monotonic() - started)

        return metered
