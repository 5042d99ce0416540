"""The calls of OpenAI's Batch API."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Final

import openai

from raysys.errors import UserError
from raysys.llm.attempts import PASSING, Reply
from raysys.llm.backends.wire import Server
from raysys.llm.specs import Llm
from raysys.runtime.retries import Result, Transient, with_retries

ENDPOINT: Final = "/v1/chat/completions"
_RETRIES = 6
_CLOCKS_MAY_DIFFER = 86_400


class BatchApi:
    def __init__(self, llm: Llm) -> None:
        self._llm, self.server = llm, Server(llm, llm.key())
        self._client = openai.OpenAI(**self.server.client_options)

    def submit(self, label: str, lines: bytes) -> str:
        """Creating is not idempotent, so after any failure the job is looked for first."""
        upload = partial(self._client.files.create, file=(f"{label}.jsonl", lines), purpose="batch")
        file, started, was_sent = self._request(upload), time.time(), False

        def create() -> str:
            nonlocal was_sent
            if was_sent and (identifier := self.find(label, started)):
                return identifier
            was_sent = True
            return self._client.batches.create(
                input_file_id=file.id,
                endpoint=ENDPOINT,
                completion_window="24h",
                metadata={"raysys": label},
            ).id

        return self._request(create)

    def find(self, label: str, since: float) -> str | None:
        def search() -> str | None:
            for job in self._client.batches.list(limit=100):  # newest first
                if (job.metadata or {}).get("raysys") == label:
                    return job.id
                if job.created_at < since - _CLOCKS_MAY_DIFFER:
                    break
            return None

        return self._request(search)

    def look(self, identifier: str) -> Any:
        return self._request(partial(self._client.batches.retrieve, identifier))

    def lines(self, job: Any) -> Iterator[dict[str, Any]]:
        """Answers and errors, in any order."""
        for file in filter(None, (job.output_file_id, job.error_file_id)):
            content = self._request(partial(self._download, file))
            yield from map(json.loads, filter(bytes.strip, content.splitlines()))

    def reply(self, line: dict[str, Any]) -> Reply:
        response = line.get("response") or {}
        body = response.get("body") or {}
        if error := line.get("error") or body.get("error"):
            unsent = isinstance(error, dict) and str(error.get("code")).startswith("batch_")
            status = response.get("status_code") or (503 if unsent else 400)
            return self.server.error(status, error)
        return self.server.completion(body)

    def _download(self, file: str) -> bytes:
        with suppress(openai.NotFoundError):  # files are deleted after 30 days
            return self._client.files.content(file).content
        return b""

    def _request(self, send: Callable[[], Result]) -> Result:
        failed = (
            "The Batch API failed ({}): run the command again, and submitted jobs are picked up."
        )

        def attempt() -> Result:
            try:
                return send()
            except openai.NotFoundError as error:
                raise UserError(
                    f"{self._llm.base_url} has no Batch API, or no such job for this key "
                    f"({self.server.masked(error.message)}): check the key, or leave out --batch."
                ) from None
            except openai.APIError as error:
                reply = self.server.exception(error)
            # A file that was just uploaded may not be found yet.
            if reply.failure in PASSING or "file" in reply.text.lower():
                raise Transient(reply.text, reply.retry_after)
            raise UserError(failed.format(reply.text))

        try:
            return with_retries(attempt, _RETRIES)
        except Transient as error:
            raise UserError(failed.format(error)) from None
