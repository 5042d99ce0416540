"""Text to unit vectors, with any sentence-transformers model or an embeddings server."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from raysys.config.llms import CallSettings
from raysys.config.section import MINILM
from raysys.llm.backends.embeddings import EmbeddingServer
from raysys.llm.specs import Llm
from raysys.runtime.models import load_sentence_transformer
from raysys.stats import Vectors, unit


class Encoder(Protocol):
    def encode(self, texts: Sequence[str]) -> Vectors: ...


class TorchEncoder:
    def __init__(self, model: str, device: str, batch_size: int) -> None:
        self._model = load_sentence_transformer(model, device)
        # On a CPU, batches gain little and padding makes a vector depend on its neighbours.
        self._batch_size = 1 if device == "cpu" else batch_size

    def encode(self, texts: Sequence[str]) -> Vectors:
        return unit(
            self._model.encode(list(texts), batch_size=self._batch_size, show_progress_bar=False)
        )


class ServedEncoder:
    def __init__(self, service: Llm) -> None:
        self._server = EmbeddingServer(service, service.key(), CallSettings())

    def encode(self, texts: Sequence[str]) -> Vectors:
        blocks: list[Vectors] = []
        self._server.embed(texts, lambda vectors, _: blocks.append(vectors))
        return unit(np.concatenate(blocks))


def cpu_runtime(model: str) -> str:
    """int8 only for the model whose ranking is known to hold in it."""
    return "int8" if model == MINILM else "torch"


def load_encoder(model: str, runtime: str, device: str = "cpu", batch_size: int = 256) -> Encoder:
    """The int8 graph runs only on a CPU, so a GPU gets the model that it was made from."""
    if runtime == "int8" and device == "cpu":
        from raysys.forecast.embeddings.quantised import QuantisedEncoder

        return QuantisedEncoder(model)
    return TorchEncoder(model, device, batch_size)
