"""Text to unit vectors, with any sentence-transformers model or an embeddings server."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Protocol, runtime_checkable

import numpy as np

from raysys.config.llms import CallSettings
from raysys.config.section import MINILM
from raysys.llm.backends.embeddings import EmbeddingServer, LedgerStopped, estimate_vectors
from raysys.llm.budget.gate import OPEN_GATE, Gate
from raysys.llm.specs import Llm
from raysys.runtime.models import load_sentence_transformer
from raysys.stats import Indices, Vectors, unit

BRIEF, BRIEF_TOKENS = "int8-brief", 96
"""The runtime whose vectors are of a text's first tokens: about its title and two sentences."""
_REMEMBERED = 16_384


class Encoder(Protocol):
    def encode(self, texts: Sequence[str]) -> Vectors: ...


@runtime_checkable
class TokenEncoder(Encoder, Protocol):
    def tokens(self, text: str) -> tuple[Indices, Vectors]:
        """Where each token that is read starts and ends in the text, and its vector in context.

        There are none if the model cannot say where its tokens are.
        """
        ...


class TorchEncoder:
    def __init__(self, model: str, device: str, batch_size: int) -> None:
        self._model = load_sentence_transformer(model, device)
        # On a CPU, batches gain little and padding makes a vector depend on its neighbours.
        self._batch_size = 1 if device == "cpu" else batch_size
        self._lock = threading.Lock()  # each call changes the tokenizer's settings

    def encode(self, texts: Sequence[str]) -> Vectors:
        size = self._batch_size
        with self._lock:
            return unit(self._model.encode(list(texts), batch_size=size, show_progress_bar=False))

    def tokens(self, text: str) -> tuple[Indices, Vectors]:
        import torch

        model = self._model
        if not getattr(model.tokenizer, "is_fast", False):  # as in a model of static embeddings
            return np.zeros((0, 2), np.int64), np.zeros((0, 1), np.float32)
        cut = {"truncation": True, "max_length": model.max_seq_length}
        with self._lock, torch.inference_mode():
            read = model.tokenizer(text, return_offsets_mapping=True, return_tensors="pt", **cut)
            spans = read.pop("offset_mapping")[0].numpy()
            vectors = model(dict(read.to(model.device)))["token_embeddings"][0]
        return spans, vectors.float().cpu().numpy()


class ServedEncoder:
    """Its calls pass the open gate, or else one of its own that has the default cap."""

    def __init__(self, service: Llm) -> None:
        self._service, self._gate = service, Gate(CallSettings())

    def encode(self, texts: Sequence[str]) -> Vectors:
        service, gate = self._service, OPEN_GATE.get() or self._gate
        size = sum(len(text.encode()) for text in texts)
        gate.admit(estimate_vectors(service, gate.rules, len(texts), size))
        blocks: list[Vectors] = []
        with gate.ledger_here(service, len(texts)) as ledger, suppress(LedgerStopped):
            server = EmbeddingServer(service, service.key(), gate.rules, ledger)
            server.embed(texts, lambda vectors, _: blocks.append(vectors))
        return unit(np.concatenate(blocks))


class RememberingEncoder:
    """Embeds a text once, however many steps read it."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._vectors = encoder, dict[str, Vectors]()

    def encode(self, texts: Sequence[str]) -> Vectors:
        known = self._vectors = self._vectors if len(self._vectors) < _REMEMBERED else {}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, self._encoder.encode(new), strict=True))
        return np.stack([known[text] for text in texts])


def cpu_runtime(model: str) -> str:
    """int8 only for the model whose ranking is known to hold in it."""
    return "int8" if model == MINILM else "torch"


def load_encoder(model: str, runtime: str, device: str = "cpu", batch_size: int = 256) -> Encoder:
    """The int8 graph runs only on a CPU, so for `int8` a GPU gets the model it was made from."""
    if runtime == BRIEF or (runtime == "int8" and device == "cpu"):
        from raysys.forecast.embeddings.quantised import QuantisedEncoder

        return QuantisedEncoder(model, BRIEF_TOKENS if runtime == BRIEF else None)
    return TorchEncoder(model, device, batch_size)


@lru_cache(maxsize=2)
def remembering_encoder(model: str, runtime: str, device: str) -> Encoder:
    """One for the process, so that all which read a text share its vector."""
    return RememberingEncoder(load_encoder(model, runtime, device))
