"""The gateway's side of the models: which are trained, and how much work waits for each."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException
from starlette.exceptions import HTTPException

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.llm.specs import named_llm
from raysys.pipeline.served import IDEATE, REVIEW, TRAINED_BY, stored
from raysys.records import Json
from raysys.serve.reloader import Refusal
from raysys.workspace.store import Workspace

_RETRY = {"Retry-After": "1"}


class ModelRouter:
    def __init__(self, workspace: Workspace, settings: Settings, models: Mapping[str, Any]) -> None:
        self.workspace, self.settings, self._models = workspace, settings, models
        self.ideates_by_llm = bool(named_llm(settings))
        self.waiting = Counter[str]()
        self._trained: set[str] = set()
        self._status: dict[str, tuple[str | None, str | None]] = {}

    async def open(self) -> None:
        for name in self._models:
            await self._look(name)
        self._awaited = set(self._trained)
        self._watching = [asyncio.create_task(self._watch(name)) for name in self._models]

    @property
    def is_ready(self) -> bool:
        """Whether each model that there was at the start has loaded or failed, not all failed."""
        loaded = any(version for version, _ in self._status.values())
        return self._awaited <= self._status.keys() and (loaded or not self._awaited)

    def listing(self) -> list[Json]:
        models = []
        for name in TRAINED_BY:
            version, error = self._status.get(name, (None, None))
            unready = "failed" if error else "loading" if name in self._trained else "untrained"
            own = {"name": name, "state": "ready" if version else unready, "version": version}
            models.append(own | {"command": f"raysys {self._command(name)}", "error": error})
        return models

    def _command(self, name: str) -> str:
        return TRAINED_BY[REVIEW if name == IDEATE and self.ideates_by_llm else name]

    def require(self, name: str) -> None:
        if name not in self._trained:
            remedy = f"run `raysys {self._command(name)}` on this workspace"
            remedy += ", or serve it with --llm" * (name == IDEATE and not self.ideates_by_llm)
            raise HTTPException(404, f"The {name} model is not trained yet: {remedy}.")

    @contextmanager
    def admitting(self, name: str, size: int, most: int) -> Iterator[None]:
        if self.waiting[name] + size > most:
            raise _overloaded(name)
        self.waiting[name] += size
        try:
            yield
        finally:
            self.waiting[name] -= size

    async def ask(self, name: str, request: Any) -> Json:
        """A request whose replica dies is sent once more, since none changes anything."""
        answer = self._models[name].answer
        try:
            try:
                reply = await answer.remote(request)
            except RayActorError:
                reply = await answer.remote(request)
        except (RayActorError, RayServeException):
            raise _overloaded(name) from None
        if isinstance(reply, Refusal):
            raise HTTPException(reply.status, reply.message, _RETRY if reply.status == 503 else {})
        return dict(reply)

    async def call(self, name: str, method: str, request: Any) -> Any:
        """Asks the model's replica about a request that it has in hand."""
        try:
            return await getattr(self._models[name], method).remote(request)
        except (RayActorError, RayServeException):
            raise _overloaded(name) from None

    async def _look(self, name: str) -> None:
        if name not in self._trained:
            found = await asyncio.to_thread(stored, self.workspace, name, self.settings)
            self._trained |= {name} if found else set()

    async def _watch(self, name: str) -> None:
        """Asking also starts the first replica of a model that has just been trained."""
        while True:
            with suppress(OSError, UserError, RayError, RayServeException):
                await self._look(name)
                if name in self._trained:
                    self._status[name] = await self._models[name].status.remote()
            await asyncio.sleep(self.settings.serve.poll_seconds)


def _overloaded(name: str) -> HTTPException:
    return HTTPException(503, f"Too much work is waiting for {name}: try again shortly.", _RETRY)
