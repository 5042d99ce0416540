"""The thin Ray Serve shells: one for a model, and one for the HTTP routes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve

from raysys.config.settings import Settings
from raysys.pipeline.served import IDEATE
from raysys.runtime.private_apis import bind_replica_to
from raysys.serve.api import create_api
from raysys.serve.reloader import ModelReloader
from raysys.serve.router import ModelRouter
from raysys.workspace.store import Workspace

BATCH = 16
LANES = 2
"""Batches at once, each on one thread, which gets more from a CPU than threads in one batch."""
_GATHER_SECONDS = 0.002


class ModelReplica(ModelReloader):
    async def __init__(self, location: str, name: str, settings: Settings) -> None:  # type: ignore[misc]
        bind_replica_to(ray.util.get_node_ip_address())
        super().__init__(Workspace(location), name, settings)
        self._lanes = ThreadPoolExecutor(1 if name == IDEATE else LANES)
        await asyncio.to_thread(self.refresh)
        self._watching = asyncio.create_task(self._watch(settings.serve.poll_seconds))

    @serve.batch(
        max_batch_size=BATCH, batch_wait_timeout_s=_GATHER_SECONDS, max_concurrent_batches=LANES
    )
    async def answer(self, requests: list[Any]) -> list[Any]:
        return await asyncio.wrap_future(self._lanes.submit(self.answer_all, requests))

    async def _watch(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await asyncio.to_thread(self.refresh)


@serve.ingress()
class Gateway:
    async def __init__(  # type: ignore[misc]
        self, location: str, settings: Settings, token_digest: str | None, **models: Any
    ) -> None:
        bind_replica_to(ray.util.get_node_ip_address())
        self._token_digest = token_digest
        self._router = ModelRouter(Workspace(location), settings, models)
        await self._router.open()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_api(self._router, self._token_digest)
