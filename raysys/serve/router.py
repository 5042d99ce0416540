"""The gateway's side of the models: the state of each, and the work that waits for it."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException
from starlette.exceptions import HTTPException

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.scoring.results import ranked
from raysys.llm.specs import named_llm
from raysys.pipeline.served import FORECAST, IDEATE, REVIEW, TRAINED_BY, stored
from raysys.review.results import Review
from raysys.serve.reloader import Answer
from raysys.serve.schemas import Model
from raysys.workspace.store import Workspace

SLICE = 8
"""Texts to score. A review takes as long as all of them, so its slice is one draft."""


class ModelRouter:
    def __init__(
        self, workspace: Workspace, settings: Settings, handles: Mapping[str, Any]
    ) -> None:
        self.workspace, self.settings, self._handles = workspace, settings, handles
        self.ideates_by_llm = bool(named_llm(settings))
        self.waiting = Counter[str]()
        self.progress: dict[str, tuple[int, int]] = {}
        commands = TRAINED_BY | ({IDEATE: TRAINED_BY[REVIEW]} if self.ideates_by_llm else {})
        self.models = {
            name: Model(name=name, command=f"raysys {command}")
            for name, command in commands.items()
        }

    async def open(self) -> None:
        self._first_models = [self.models[n] for n in self._handles if await self._is_trained(n)]
        self._watching = [asyncio.create_task(self._watch(name)) for name in self._handles]

    @property
    def is_ready(self) -> bool:
        """Whether each model that there was at the start has loaded or failed, not all failed."""
        states = {model.state for model in self._first_models}
        return "loading" not in states and states != {"failed"}

    def require(self, name: str) -> None:
        if self.models[name].state == "untrained":
            remedy = f"run `{self.models[name].command}` on this workspace"
            if name == IDEATE and not self.ideates_by_llm:
                remedy += ", or serve it with --llm"
            raise HTTPException(404, f"The {name} model is not trained yet: {remedy}.")

    @contextmanager
    def admitting(self, name: str, size: int, most: int | None = None) -> Iterator[None]:
        if self.waiting[name] + size > (most or self.settings.serve.max_waiting):
            raise _overloaded(name)
        self.waiting[name] += size
        try:
            yield
        finally:
            self.waiting[name] -= size

    async def call(self, name: str, method: str, request: Any) -> Any:
        """A request whose replica dies is sent once more, since none changes anything."""
        handle = getattr(self._handles[name], method)
        try:
            try:
                return await handle.remote(request)
            except RayActorError:
                return await handle.remote(request)
        except (RayActorError, RayServeException):
            raise _overloaded(name) from None

    async def ask(self, name: str, request: Any) -> Answer:
        answer: Answer | HTTPException = await self.call(name, "answer", request)
        if isinstance(answer, HTTPException):
            raise answer
        return answer

    async def ask_in_slices(self, name: str, items: Sequence[Any], ticket: str = "") -> Answer:
        """Gives the answer that one version of the model gives to all of `items` at once.

        A small request so waits for one slice of a large one, and work stops if its client leaves.
        A client that gives a `ticket` can follow its `progress`.
        """
        size = 1 if name == REVIEW else SLICE
        whole = await self.ask(name, items[:size])
        for start in range(size, len(items), size):
            self.progress[ticket] = start, len(items)
            try:
                part = await self.ask(name, items[start : start + size])
            finally:
                self.progress.pop(ticket, None)
            if part.version != whole.version:  # replicas may differ while a model is replaced
                return await self.ask(name, items)
            if name == REVIEW:
                whole.result.reviews += part.result.reviews
            else:
                whole.result.scores += part.result.scores
        if name == REVIEW:
            _rank_together(whole.result.reviews)
        elif name == FORECAST:
            whole.result.scores = ranked(whole.result.scores)
        return whole

    async def _is_trained(self, name: str) -> bool:
        model = self.models[name]
        if model.state == "untrained":
            parts = await asyncio.to_thread(stored, self.workspace, name, self.settings)
            model.state = "loading" if parts else "untrained"
        return model.state != "untrained"

    async def _watch(self, name: str) -> None:
        """Asking also starts the first replica of a model that has just been trained."""
        model = self.models[name]
        while True:
            with suppress(OSError, UserError, RayError, RayServeException):
                if await self._is_trained(name):
                    model.version, model.error = await self._handles[name].status.remote()
                    if model.version:
                        model.state = "ready"
                    else:
                        model.state = "failed" if model.error else "loading"
            await asyncio.sleep(self.settings.serve.poll_seconds)


def _rank_together(reviews: list[Review]) -> None:
    """With no forecaster, they keep the order that they came in."""
    scores = iter(ranked([review.score for review in reviews if review.score]))
    for place, review in enumerate(reviews, 1):
        review.score = next(scores) if review.score else None
        review.rank = review.score.rank if review.score else place


def _overloaded(name: str) -> HTTPException:
    message = f"Too much work is waiting for {name}: try again shortly."
    return HTTPException(503, message, {"Retry-After": "1"})
