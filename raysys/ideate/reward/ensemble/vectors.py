"""Encoding the training pairs on Ray. Vectors are cached by text, so a killed run loses none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import EmbedSettings
from raysys.corpus.schema import read_parts
from raysys.forecast.embeddings.embed import VECTORS, encode_into, uncached
from raysys.forecast.embeddings.encoder import cpu_runtime
from raysys.runtime.models import model_identity
from raysys.runtime.running import dataset_of, drain
from raysys.runtime.scaling import capacity
from raysys.stats import Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import content_key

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
        if len(missing := uncached(wanted, folder)):
            self._compute(missing, folder)
        stored = read_parts(folder, VECTORS)
        rows = stored["embedding"].take(pc.index_in(keys, stored["text_key"]))
        return np.asarray(pc.list_flatten(rows).to_numpy().reshape(len(keys), -1))

    def _compute(self, texts: pa.Table, folder: Folder) -> None:
        blocks = -(-len(texts) // _TEXTS_A_BLOCK)
        options = EmbedSettings(model=self.model, batch_size=256)
        dataset, actors = dataset_of(texts, _TEXTS_A_BLOCK), min(self.workers or blocks, blocks)
        encoded = encode_into(folder, dataset, options, self.runtime, actors)
        drain(encoded, "Encoding goals and ideas", len(texts))
