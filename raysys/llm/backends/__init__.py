"""The ways to reach a model, behind one interface."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, Protocol, cast

from raysys.llm.attempts import Asking, Call, Reply
from raysys.llm.prompts import Messages


class Backend(Protocol):
    context: int | None

    def count(self, messages: Messages) -> int: ...

    async def complete(self, call: Call) -> Reply:
        """Decodes under the question's schema. Raises `UserError` if no call can succeed."""
        ...


async def open_backend(asking: Asking, key: Any, device: str) -> Backend:
    module = import_module(f"{__name__}.{asking.llm.backend}")
    if asking.llm.is_served:
        return cast(Backend, module.ServedModel(asking, await key))
    thread = ThreadPoolExecutor(1)  # the model is loaded and run on this one
    opened = thread.submit(module.LoadedModel, asking, device, thread)
    return cast(Backend, await asyncio.wrap_future(opened))
