"""The real routes and models on a loopback port of this process, without Ray Serve's replicas."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import uvicorn

from raysys.config.settings import Settings
from raysys.pipeline.served import TRAINED_BY
from raysys.serve.access import token_digest
from raysys.serve.api import create_api
from raysys.serve.reloader import ModelReloader
from raysys.serve.router import ModelRouter
from raysys.workspace.store import Workspace
from tests.support import wait_for


def _handle(workspace, name, settings):
    """Stands in for the handle of a deployment."""
    model = ModelReloader(workspace, name, settings)
    model.refresh()

    async def answer(request):
        return (await asyncio.to_thread(model.answer_all, [request]))[0]

    async def status():
        await asyncio.to_thread(model.refresh)
        return await model.status()

    methods = answer, status, model.progress, model.cancel
    return SimpleNamespace(**{call.__name__: SimpleNamespace(remote=call) for call in methods})


@contextmanager
def serving(root, port=0, settings=None):
    """Yields a client. The server wants the token that the environment has, if any."""
    workspace, settings = Workspace(root), settings or Settings()
    handles = {name: _handle(workspace, name, settings) for name in TRAINED_BY}
    router = ModelRouter(workspace, settings, handles)
    server = uvicorn.Server(uvicorn.Config(create_api(router, token_digest()), log_config=None))

    async def serve():
        await router.open()
        await server.serve([listening])

    with socket.create_server(("127.0.0.1", port)) as listening:
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        thread.start()
        try:
            wait_for(lambda: server.started)
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
