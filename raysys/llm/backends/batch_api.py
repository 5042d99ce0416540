"""The calls of OpenAI's Batch API."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from raysys.errors import UserError
from raysys.llm.attempts import Failure, Reply
from raysys.llm.backends.wire import Server
from raysys.llm.specs import Llm

ENDPOINT = "/v1/chat/completions"
_RETRIES = 6
_CLOCKS_MAY_DIFFER = 86_400


class BatchApi:
    def __init__(self, llm: Llm) -> None:
        import openai

        self._llm, self.server = llm, Server(llm, llm.key())
        self._client = openai.OpenAI(**self.server.client_options, max_retries=_RETRIES)

    def submit(self, label: str, lines: bytes) -> str:
        """Creating is not idempotent, so after any failure the job is looked for first."""
        import openai

        with self._errors():
            file = self._client.files.create(file=(f"{label}.jsonl", lines), purpose="batch")
            once, started, attempt = self._client.with_options(max_retries=0), time.time(), 0
            while True:
                try:
                    return once.batches.create(
                        input_file_id=file.id,
                        endpoint="/v1/chat/completions",
                        completion_window="24h",
                        metadata={"raysys": label},
                    ).id
                except openai.APIError as error:
                    # A file that was just uploaded may not be found yet.
                    rejected = self.server.exception(error).failure == Failure.REJECTED
                    if attempt == _RETRIES or (rejected and "file" not in str(error).lower()):
                        raise
                time.sleep(2.0 ** (attempt - 1))
                attempt += 1
                if found := self.find(label, started):
                    return found

    def find(self, label: str, since: float) -> str | None:
        with self._errors():
            for job in self._client.batches.list(limit=100):  # newest first
                if (job.metadata or {}).get("raysys") == label:
                    return job.id
                if job.created_at < since - _CLOCKS_MAY_DIFFER:
                    break
        return None

    def look(self, identifier: str) -> Any:
        with self._errors():
            return self._client.batches.retrieve(identifier)

    def lines(self, job: Any) -> Iterator[dict[str, Any]]:
        """Answers and errors, in any order. Files are deleted after 30 days, and then give none."""
        import openai

        for file in filter(None, (job.output_file_id, job.error_file_id)):
            with self._errors():
                try:
                    content = self._client.files.content(file).content
                except openai.NotFoundError:
                    continue
            yield from map(json.loads, filter(bytes.strip, content.splitlines()))

    def reply(self, line: dict[str, Any]) -> Reply:
        response = line.get("response") or {}
        body = response.get("body") or {}
        if error := line.get("error") or body.get("error"):
            unsent = isinstance(error, dict) and str(error.get("code")).startswith("batch_")
            status = response.get("status_code") or (503 if unsent else 400)
            return self.server.error(status, error)
        return self.server.completion(body)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.NotFoundError as error:
            raise UserError(
                f"{self._llm.base_url} has no Batch API, or no such job for this key "
                f"({self.server.masked(error.message)}): check the key, or leave out --batch."
            ) from None
        except openai.APIError as error:
            raise UserError(
                f"The Batch API failed ({self.server.exception(error).text}): "
                "run the command again, and submitted jobs are picked up."
            ) from None
