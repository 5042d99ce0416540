"""One model in one process, replaced without a pause when the workspace has a newer one."""

import gc
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException

from raysys.config.advice import on_page, reworded
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.pipeline.served import Loaded, ServedLlm, Stored, load, server_gate, stored
from raysys.records import Json
from raysys.serve.sharing import with_shared_arrays
from raysys.workspace.store import Workspace

_log = logging.getLogger("ray.serve")
_POLLS_AFTER_A_FAILURE = 30


@dataclass(frozen=True)
class Answer:
    """The result that a command would give, and the version of the model that gave it."""

    result: Any
    version: str

    def with_notices(self, first: Sequence[Notice]) -> "Answer":
        result = self.result.model_copy(update={"notices": [*first, *self.result.notices]})
        return Answer(result, self.version)

    def to_json(self) -> Json:
        return {**self.result.to_json(), "version": self.version}


class ModelReloader:
    """Its methods may run at once."""

    def __init__(self, workspace: Workspace, name: str, settings: Settings) -> None:
        self._workspace, self._name, self._settings = workspace, name, settings
        self._gate = server_gate(workspace, settings)
        self._current: tuple[str, Loaded] | tuple[None, None] = None, None
        self._llm_at_work: ServedLlm | None = None
        self._error: str | None = None
        self._failed_version: str | None = None
        self._polls_to_skip = 0

    def refresh(self) -> None:
        """A model that cannot be loaded leaves the one before it at work, and is tried again."""
        newest = None
        try:
            newest = stored(self._workspace, self._name, self._settings)
            self._polls_to_skip -= 1
            if newest and newest.version == self._failed_version and self._polls_to_skip > 0:
                return
            if newest and newest.version != self._current[0]:
                self._current = newest.version, self._load(newest)
                gc.collect()  # the old model has cycles, and would keep its arrays
            self._error = None
        except Exception as error:
            _log.exception("The %s model could not be loaded", self._name)
            self._failed_version = newest.version if newest else None
            self._polls_to_skip = _POLLS_AFTER_A_FAILURE
            self._error = f"The newest {self._name} model could not be loaded: {error}"

    def _load(self, newest: Stored) -> Loaded:
        workspace = with_shared_arrays(self._workspace, newest.parts)
        with self._gate.open():
            return load(workspace, newest, self._settings, before=self._current[1])

    async def status(self) -> tuple[str | None, str | None]:
        """The version at work, and why the newest could not be loaded."""
        return self._current[0], self._error

    async def progress(self, goal: Any) -> str | None:
        return self._llm_at_work.progress(goal) if self._llm_at_work else None

    async def cancel(self, goal: Any) -> None:
        if self._llm_at_work:
            self._llm_at_work.cancel(goal)

    def answer_all(self, requests: Sequence[Any]) -> list[Answer | HTTPException]:
        """If the batch fails, each request is answered alone, so that only a bad one fails."""
        version, model = self._current
        if version is None or model is None:
            reason = self._error or f"The {self._name} model is loading: try again shortly."
            return [HTTPException(503, reason, {"Retry-After": "1"})] * len(requests)
        if isinstance(model, ServedLlm):  # a newer one may be loaded before it has answered
            self._llm_at_work = model
        try:
            with self._gate.open():
                results = model.answer(requests)
        except Exception as error:
            if len(requests) > 1:
                return [self.answer_all([request])[0] for request in requests]
            if isinstance(error, UserError):
                return [HTTPException(422, on_page(str(error)))]
            _log.exception("The %s model failed", self._name)
            return [HTTPException(500, f"The {self._name} model failed: see the server's log.")]
        for result in results:
            result.notices = reworded(result.notices, on_page)
        notices = [Notice(Kind.STALE, self._error)] if self._error else []
        return [Answer(result, version).with_notices(notices) for result in results]
