"""Many waiting callers served by one operation."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class MicroBatcher(Generic[Item, Result]):
    """What is submitted while one group is being handled forms the next, in the same order."""

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        gap_seconds: float = 0,
        enough: int | None = None,
    ) -> None:
        """A group waits `gap_seconds` for more items, or until it has `enough`."""
        self._handle, self._gap_seconds, self._enough = handle, gap_seconds, enough
        self._full = asyncio.Event()
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._running: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> "asyncio.Future[Result]":
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if len(self._waiting) == self._enough:
            self._full.set()
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        return future

    async def drain(self) -> None:
        """Waits until all that was submitted is handled, even if its callers have left."""
        if self._running:
            await self._running

    async def _run(self) -> None:
        while self._waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._gap_seconds):
                    await self._full.wait()
            self._full.clear()
            group, self._waiting = self._waiting, []
            try:
                results = await self._handle([item for item, _ in group])
            except Exception as error:
                for _, future in group:
                    if not future.cancelled():
                        future.set_exception(error)
            else:
                for (_, future), result in zip(group, results, strict=True):
                    if not future.cancelled():
                        future.set_result(result)
