"""Text to unit vectors, with any sentence-transformers model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from raysys.config.settings import MINILM
from raysys.corpus.text import content_key
from raysys.errors import UserError

Vectors = npt.NDArray[np.float32]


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


def cpu_runtime(model: str) -> str:
    """int8 only for the model whose ranking is known to hold in it."""
    return "int8" if model == MINILM else "torch"


def load_encoder(model: str, runtime: str, device: str = "cpu", batch_size: int = 1) -> Encoder:
    if runtime == "int8":
        from raysys.forecast.quantised import QuantisedEncoder

        return QuantisedEncoder(model)
    return TorchEncoder(model, device, batch_size)


def load_model(name: str, device: str) -> Any:
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    if device == "cuda" and not torch.cuda.is_available():
        raise UserError(
            "Ray found a GPU that torch cannot use: install a build of torch that suits its "
            'driver, or set CUDA_VISIBLE_DEVICES="" to use the CPU.'
        )
    transformers.logging.disable_progress_bar()
    try:
        return SentenceTransformer(name, device=device, model_kwargs={"dtype": torch.float32})
    except (OSError, ValueError) as error:
        raise UserError(
            f"The embedding model {name} could not be loaded ({str(error).splitlines()[0]}): "
            "check --embedding-model, and that it is downloaded or huggingface.co is reachable."
        ) from error


def model_identity(name: str) -> str:
    """A short key for a hub name, or for a model folder as it is now."""
    files = sorted(file for file in Path(name).rglob("*") if file.is_file())
    return content_key(repr([name, [(f.stat().st_size, f.stat().st_mtime_ns) for f in files]]))


def unit(vectors: npt.ArrayLike) -> Vectors:
    rows = np.asarray(vectors, dtype=np.float32)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))
