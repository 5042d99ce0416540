"""Text to unit vectors, with any sentence-transformers model or an embeddings server."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from raysys.config.llms import CallSettings
from raysys.config.section import MINILM
from raysys.llm.backends.embeddings import EmbeddingServer
from raysys.llm.specs import Llm
from raysys.runtime.models import loading, require_device
from raysys.stats import Vectors


class Encoder(Protocol):
    def encode(self, texts: Sequence[str]) -> Vectors: ...


class TorchEncoder:
    def __init__(self, model: str, device: str, batch_size: int) -> None:
        self._model = load_model(model, device)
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


def load_encoder(model: str, runtime: str, device: str = "cpu", batch_size: int = 1) -> Encoder:
    if runtime == "int8":
        from raysys.forecast.embeddings.quantised import QuantisedEncoder

        return QuantisedEncoder(model)
    return TorchEncoder(model, device, batch_size)


def load_model(name: str, device: str) -> Any:
    import torch
    from sentence_transformers import SentenceTransformer

    require_device(device)
    with loading(name, "--embedding-model"):
        return SentenceTransformer(name, device=device, model_kwargs={"dtype": torch.float32})


def unit(vectors: npt.ArrayLike) -> Vectors:
    rows = np.asarray(vectors, dtype=np.float32)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))
