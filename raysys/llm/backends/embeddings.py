"""Vectors from a server that speaks OpenAI's embeddings API."""

import base64
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import SecretStr

from raysys.config.llms import CallSettings
from raysys.errors import UserError
from raysys.llm.attempts import Attempt, Failure, Reply
from raysys.llm.backends.wire import Server, tokens_in
from raysys.llm.budget.estimates import Estimate
from raysys.llm.budget.ledger import LATER_SECONDS, Ledger, Reservation, Settlement, call_ledger
from raysys.llm.budget.spending import Usage
from raysys.llm.prices import terms_of
from raysys.llm.prompts import likely_tokens
from raysys.llm.specs import Llm
from raysys.stats import Vectors
from raysys.workspace.manifest import content_key

if TYPE_CHECKING:
    import openai

Store = Callable[[Vectors, int], None]
"""Takes each call's vectors in turn, and how many of its texts were cut."""

TEXTS_A_CALL = 128
_BYTES_A_CALL = 290_000  # the limit is 300,000 tokens, and a token is at least a byte
_CONTEXT = 8192


class EmbeddingServer:
    """A client that asks a ledger before each call: an actor, or one here if a person waits."""

    def __init__(self, llm: Llm, key: SecretStr, rules: CallSettings, ledger: Any) -> None:
        self._llm, self._rules, self._ledger = llm, rules, ledger
        self._price, context = terms_of(llm, rules, answers=False)
        self._longest = min(3 * (context or _CONTEXT), _BYTES_A_CALL)
        self._most_texts = TEXTS_A_CALL  # halved whenever the server refuses a batch
        self._server = Server(llm, key, is_patient=not isinstance(ledger, Ledger))
        self._client = _client(**self._server.client_options)

    def embed(self, texts: Sequence[str], store: Store) -> None:
        group: list[bytes] = []
        for text in map(str.encode, texts):
            total = sum(min(len(member), self._longest) for member in (*group, text))
            if len(group) >= self._most_texts or total > _BYTES_A_CALL:
                self._call(group, store)
                group = []
            group.append(text)
        if group:
            self._call(group, store)

    def _call(self, texts: list[bytes], store: Store) -> None:
        ticket, attempt = content_key(texts[0].decode()), Attempt()
        while True:
            longest = max(int(min(max(map(len, texts)), self._longest) * attempt.share), 4)
            size = sum(min(len(text), longest) for text in texts)
            worst = self._price.of(size + 2 * len(texts), 0)
            self._reserve(Reservation(ticket, worst, likely_tokens(size)))
            usage, finished = Usage(), 0
            try:
                vectors, reply = self._send([t[:longest].decode(errors="ignore") for t in texts])
                usage = Usage.of(reply, self._price, worst)
                if not reply.failure:
                    store(vectors, sum(len(text) > longest for text in texts))
                    finished = len(texts)
                    return
            finally:
                call_ledger(self._ledger, "exchange", [Settlement(ticket, usage, finished)])
            if reply.stop:
                raise UserError(reply.stop)
            if len(texts) > 1 and _may_be_too_many(reply):
                self._most_texts = min(self._most_texts, -(-len(texts) // 2))
                self.embed([text.decode() for text in texts], store)
                return
            following = attempt.after(reply, self._rules)
            if following is None:
                raise UserError(
                    f"{self._llm.model} gave no vectors ({reply.failure}: {reply.text}): "
                    "finished ones are kept, so mend that and run again."
                )
            attempt = following
            time.sleep(attempt.pause(reply))

    def _send(self, texts: list[str]) -> tuple[Vectors, Reply]:
        import openai

        none = np.zeros((0, 0), np.float32)
        request = {"model": self._llm.name, "input": texts, "encoding_format": "base64"}
        try:
            body = self._client.post("/embeddings", cast_to=object, body=request)
            if failed := self._server.late_error(body):
                return none, failed
            vectors = _vectors_in(body, len(texts))
        except openai.APIError as error:
            return none, self._server.exception(error)
        except (ValueError, KeyError, TypeError, AttributeError):
            return none, Reply("not one vector for each text", Failure.INVALID, None)
        self._server.has_answered, tokens = True, tokens_in(body)
        if vectors.ndim != 2 or not np.isfinite(vectors).all() or not vectors.any(axis=1).all():
            return none, Reply("a vector is empty or not finite", Failure.INVALID, tokens)
        return vectors, Reply("", tokens=tokens)

    def _reserve(self, reservation: Reservation) -> None:
        while (grant := call_ledger(self._ledger, "exchange", [reservation])[0]) == "later":
            time.sleep(LATER_SECONDS)
        if grant == "never":
            raise LedgerStopped
        time.sleep(grant)


@lru_cache(maxsize=4)
def _client(**options: Any) -> "openai.OpenAI":
    """It keeps its connections from one draft to the next."""
    import openai

    return openai.OpenAI(**options)


def estimate_vectors(llm: Llm, rules: CallSettings, texts: int, size: int) -> Estimate:
    """Of this many texts, with `size` bytes in all."""
    tokens, calls = likely_tokens(size), -(-texts // TEXTS_A_CALL)
    price, _ = terms_of(llm, rules, answers=False)
    return Estimate("embeddings", llm.model, texts, calls, tokens, 0, price.of(tokens, 0))


def _may_be_too_many(reply: Reply) -> bool:
    """Whether fewer texts may pass. An error about the context is about one text instead."""
    is_too_large = reply.failure == Failure.TOO_LONG and reply.status in (413, 429)
    return is_too_large or reply.failure == Failure.REJECTED


def _vectors_in(body: Any, count: int) -> Vectors:
    """In the order of the texts. Gemini leaves out an index of 0, and sends plain numbers."""
    by_index = {item.get("index") or 0: item["embedding"] for item in body["data"]}
    rows = [by_index[index] for index in range(count)]
    if isinstance(rows[0], str):
        rows = [np.frombuffer(base64.b64decode(row), np.float32) for row in rows]
    return np.array(rows, np.float32)


class LedgerStopped(Exception):
    """No more calls are allowed. The ledger knows why."""
