"""Encoding the training pairs on Ray. Vectors are cached by text, so a killed run loses none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import EmbedSettings
from raysys.corpus.schema import read_parts
from raysys.forecast.embeddings.embed import Embedder
from raysys.forecast.embeddings.encoder import cpu_runtime
from raysys.runtime.models import model_identity
from raysys.runtime.running import dataset_of, drain
from raysys.runtime.scaling import capacity
from raysys.stats import Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import content_key

_STORED = pa.schema({"text_key": pa.string(), "embedding": pa.list_(pa.float32())})
_TEXTS_A_BLOCK = 1024


@dataclass(frozen=True)
class ClusterEncoder:
    """An encoder with an actor on each GPU, or else on each CPU."""

    model: str
    cache: Folder
    workers: int | None

    @property
    def runtime(self) -> str:
        return "torch" if sum(capacity("GPU")) else cpu_runtime(self.model)

    def encode(self, texts: Sequence[str]) -> Vectors:
        folder = self.cache / f"sentences/{model_identity(self.model)}-{self.runtime}"
        keys = pa.array(map(content_key, texts), pa.string())
        wanted = pa.table({"text_key": keys, "text": texts}).take(pc.index_in(keys.unique(), keys))
        cached = read_parts(folder, _STORED, ["text_key"])["text_key"]
        if len(missing := wanted.filter(pc.invert(pc.is_in(wanted["text_key"], cached)))):
            self._compute(missing, folder)
        stored = read_parts(folder, _STORED)
        rows = stored["embedding"].take(pc.index_in(keys, stored["text_key"]))
        return np.asarray(pc.list_flatten(rows).to_numpy().reshape(len(keys), -1))

    def _compute(self, texts: pa.Table, folder: Folder) -> None:
        import ray.data

        gpus = sum(capacity("GPU"))
        most = self.workers or gpus or sum(capacity("CPU"))
        workers = min(most, -(-len(texts) // _TEXTS_A_BLOCK))
        options = EmbedSettings(model=self.model, batch_size=256)
        encoded = dataset_of(texts, _TEXTS_A_BLOCK).map_batches(
            Embedder,
            fn_constructor_args=(options, self.runtime, "cuda" if gpus else "cpu", folder),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            batch_format="pyarrow",
            num_cpus=0 if gpus else 1,
            num_gpus=1 if gpus else 0,
        )
        drain(encoded, "Encoding goals and ideas", len(texts))
