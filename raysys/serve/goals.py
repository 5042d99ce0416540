"""The line of goals for a server's language model, which works on one at a time."""

import asyncio
from collections import Counter
from contextvars import Context

from raysys.errors import UserError
from raysys.llm.in_process import CANCELLED
from raysys.pipeline.served import IDEATE, IdeateRequest
from raysys.serve.reloader import Answer
from raysys.serve.router import ModelRouter


class GoalQueue:
    """Visitors who ask for the same goal and seed share its work, so it is paid for once.

    A goal whose visitors have left is not begun. One that is begun is finished, since its calls
    are paid for, and a reloaded page asks for it again.
    """

    def __init__(self, router: ModelRouter) -> None:
        self._router, self._turn = router, asyncio.Lock()
        self._tasks: dict[IdeateRequest, asyncio.Task[Answer]] = {}
        self._visitors = Counter[IdeateRequest]()

    async def answer(self, goal: IdeateRequest) -> Answer:
        if goal not in self._tasks:
            # Serve would cancel it with its request, if it had that request's context.
            self._tasks[goal] = asyncio.create_task(self._in_turn(goal), context=Context())
        self._visitors[goal] += 1
        try:
            return await asyncio.shield(self._tasks[goal])
        finally:
            self._visitors -= Counter([goal])

    async def progress(self, goal: IdeateRequest) -> str | None:
        if goal not in self._tasks:
            return None
        if ahead := list(self._tasks).index(goal):
            others = "another visitor's goal" if ahead == 1 else f"{ahead} other goals"
            return f"Waiting for {others} to be finished"
        step: str | None = await self._router.call(IDEATE, "progress", goal)
        return step

    async def cancel(self, goal: IdeateRequest) -> bool:
        """Returns whether the goal was in line. Its request then ends, with any ideas so far."""
        if goal not in self._tasks:
            return False
        if goal == next(iter(self._tasks)):
            await self._router.call(IDEATE, "cancel", goal)
        else:
            self._tasks[goal].cancel()
        return True

    async def _in_turn(self, goal: IdeateRequest) -> Answer:
        try:
            async with self._turn:
                if goal not in self._visitors:
                    raise UserError(CANCELLED)
                return await self._router.ask(IDEATE, goal)
        except asyncio.CancelledError:
            raise UserError(CANCELLED) from None
        finally:
            del self._tasks[goal]
