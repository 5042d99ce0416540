"""The ways to reach a model, behind one interface."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, Protocol, cast

from raysys.llm.attempts import Call, Reply, RequestSpec
from raysys.llm.prompts import Messages


class Backend(Protocol):
    context: int | None

    def count(self, messages: Messages) -> int: ...

    async def complete(self, call: Call) -> Reply:
        """Decodes under the question's schema. Raises `UserError` if no call can succeed."""
        ...


async def open_backend(spec: RequestSpec, key: Any, device: str) -> Backend:
    module = import_module(f"{__name__}.{spec.llm.backend}")
    if spec.llm.is_served:
        return cast(Backend, module.ServedModel(spec, await key))
    thread = ThreadPoolExecutor(1)  # the model is loaded and run on this one
    opened = thread.submit(module.LoadedModel, spec, device, thread)
    return cast(Backend, await asyncio.wrap_future(opened))
