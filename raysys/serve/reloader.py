"""One model in one process, replaced without a pause when the workspace has a newer one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.pipeline.served import GoalInHand, Loaded, ServedLlm, load, server_gate, stored
from raysys.records import Json
from raysys.workspace.store import Workspace

_log = logging.getLogger("ray.serve")
_POLLS_AFTER_A_FAILURE = 30


@dataclass(frozen=True)
class Refusal:
    status: int
    message: str


class ModelReloader:
    """`refresh` and `answer` may run at once."""

    def __init__(self, workspace: Workspace, name: str, settings: Settings) -> None:
        self._workspace, self._name, self._settings = workspace, name, settings
        self._gate = server_gate(workspace, settings)
        self._current: tuple[str, Loaded] | None = None
        self._at_work: Loaded | None = None
        self._failed, self._pause = "", 0
        self.error: str | None = None

    @property
    def version(self) -> str | None:
        return self._current[0] if self._current else None

    def refresh(self) -> None:
        """A model that cannot be loaded leaves the one before it at work, and is tried again."""
        newest = None
        try:
            newest = stored(self._workspace, self._name, self._settings)
            self._pause -= 1
            if newest and newest.version == self._failed and self._pause > 0:
                return
            if newest and newest.version != self.version:
                before = self._current[1] if self._current else None
                with self._gate.open():
                    loaded = load(self._workspace, newest, self._settings, before)
                self._current = newest.version, loaded
            self.error = None
        except Exception as error:
            _log.exception("The %s model could not be loaded", self._name)
            self._failed, self._pause = newest.version if newest else "", _POLLS_AFTER_A_FAILURE
            self.error = f"The newest {self._name} model could not be loaded: {error}"

    def progress(self, request: Any) -> str | None:
        in_hand = self._in_hand(request)
        return in_hand.step if in_hand else None

    def cancel(self, request: Any) -> None:
        if in_hand := self._in_hand(request):
            in_hand.client.cancelled.set()

    def _in_hand(self, request: Any) -> GoalInHand | None:
        in_hand = self._at_work.in_hand if isinstance(self._at_work, ServedLlm) else None
        return in_hand if in_hand and in_hand.goal == request else None

    def answer(self, requests: Sequence[Any]) -> list[Json | Refusal]:
        """If the batch fails, each request is answered alone, so that only a bad one fails."""
        if self._current is None:
            reason = self.error or f"The {self._name} model is loading: try again shortly."
            return [Refusal(503, reason)] * len(requests)
        version, model = self._current
        self._at_work = model  # a newer one may be loaded before it has answered
        notices = [Notice(Kind.STALE, self.error)] if self.error else []
        try:
            with self._gate.open():
                answers = model.answer(requests)
        except Exception as error:
            if len(requests) > 1:
                return [answer for request in requests for answer in self.answer([request])]
            if isinstance(error, UserError):
                return [Refusal(422, str(error))]
            _log.exception("The %s model failed", self._name)
            return [Refusal(500, f"The {self._name} model failed: see the server's log.")]
        return [a.to_json() | {"version": version, "notices": a.notices + notices} for a in answers]
