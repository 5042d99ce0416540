"""The gateway's Prometheus metrics."""

import time
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raysys.serve.router import ModelRouter

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_CLIENT_LEFT = 499


class Meters:
    def __init__(self, router: ModelRouter) -> None:
        self._router, self._registry = router, CollectorRegistry()
        own: dict[str, Any] = {"namespace": "raysys", "registry": self._registry}
        self.requests = Counter("requests", "HTTP requests.", ["route", "status"], **own)
        self.seconds = Histogram("request_seconds", "Latency.", ["route"], buckets=_SECONDS, **own)
        self._waiting = Gauge("waiting", "Texts or samples in hand.", ["model"], **own)
        self._model = Gauge("model", "1 for each model.", ["model", "state", "version"], **own)

    def text(self) -> bytes:
        self._model.clear()
        for model in self._router.listing():
            self._model.labels(model["name"], model["state"], model["version"] or "").set(1)
            self._waiting.labels(model["name"]).set(self._router.waiting[model["name"]])
        return generate_latest(self._registry)


@dataclass
class Metering:
    app: ASGIApp
    meters: Meters
    routes: set[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.monotonic(), _CLIENT_LEFT

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, noting)
        except Exception:
            status = 500
            raise
        finally:
            route = scope["path"] if scope["path"] in self.routes else "other"
            self.meters.requests.labels(route, status).inc()
            self.meters.seconds.labels(route).observe(time.monotonic() - started)
