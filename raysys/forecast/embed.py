"""The `embeddings` artefact. Vectors are cached by their text, so a paper is embedded once."""

import uuid
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import EmbedSettings, Settings
from raysys.corpus.schema import PAPERS, paper_parts, read_parts
from raysys.corpus.text import paper_text
from raysys.errors import UserError
from raysys.forecast.encoder import (
    Encoder,
    Vectors,
    cpu_runtime,
    load_encoder,
    model_identity,
    unit,
)
from raysys.runtime.cluster import connect
from raysys.runtime.running import drain, read_papers
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

PRECOMPUTED = "precomputed"
_VECTORS = pa.schema({"text_key": pa.string(), "embedding": pa.list_(pa.float32())})
_RELEASED = date(2021, 9, 1)  # sentence-transformers' all-* models, whose data includes papers


def embed(workspace: Workspace, settings: Settings, papers: Manifest) -> Manifest:
    options = settings.embed

    def build(_: Folder) -> Outcome:
        if options.precomputed and papers.summary["vectors"]:
            outcome = _precomputed(papers)
        else:
            connect(settings.ray, workspace.root)
            outcome = _encode(workspace, options, papers)
        outcome.provides["embeddings"] = digest([inputs, outcome.summary["runtime"]])
        return outcome

    inputs = papers.as_input("text") | {"source:model": model_identity(options.model)}
    recipe = Recipe(name="embeddings", settings=settings.sections("embed"), inputs=inputs)
    return workspace.ensure(recipe, build)


def load_vectors(
    workspace: Workspace, papers: Manifest, embeddings: Manifest, index: pa.Table
) -> Vectors:
    """Unit vectors for the rows of `index`, which has `id` and `text_key`, a part at a time."""
    if embeddings.summary["runtime"] == PRECOMPUTED:
        folder, key = paper_parts(workspace, papers), "id"
        names = list(folder.sizes())
    else:
        folder, key, names = workspace.cache, "text_key", list(embeddings.shared_files)
    stored = [folder.read_table(name, [key])[key].combine_chunks() for name in names]
    place = pc.index_in(index[key], pa.chunked_array(stored)).to_numpy()
    order = np.argsort(place, kind="stable")
    starts = np.cumsum([0, *map(len, stored)])
    bounds = np.searchsorted(place[order], starts)
    vectors = np.empty((len(index), embeddings.summary["size"]), np.float32)
    for part, name in enumerate(names):
        rows = order[bounds[part] : bounds[part + 1]]
        values = pc.list_flatten(folder.read_table(name, ["embedding"])["embedding"]).to_numpy()
        vectors[rows] = unit(values.reshape(-1, vectors.shape[1])[place[rows] - starts[part]])
    return vectors


def knowledge_cutoff(embeddings: Manifest) -> date | None:
    """The end of the encoder's training data, where it is known."""
    options = EmbedSettings.model_validate(embeddings.settings["embed"])
    known = embeddings.models and options.model.startswith("sentence-transformers/all-")
    return options.knowledge_cutoff or (_RELEASED if known else None)


def _precomputed(papers: Manifest) -> Outcome:
    count, sizes = papers.rows.kept, papers.summary["vector_sizes"]
    if papers.summary["vectors"] < count or len(sizes) > 1:
        raise UserError(
            f"{papers.summary['vectors']:,} of {count:,} papers have a vector, of sizes {sizes}: "
            "give all one of the same size, or ignore them with --set embed.precomputed=false."
        )
    summary = {"runtime": PRECOMPUTED, "size": sizes[0], "computed": 0}
    return Outcome(rows=Rows(read=count, kept=count), summary=summary)


def _encode(workspace: Workspace, options: EmbedSettings, papers: Manifest) -> Outcome:
    import ray.data

    resources = ray.cluster_resources()
    runtime: str = options.runtime
    if runtime == "auto":
        runtime = "torch" if resources.get("GPU") else cpu_runtime(options.model)
    gpus = int(resources.get("GPU", 0)) if runtime == "torch" else 0
    shelf = f"vectors/{model_identity(options.model)}-{runtime}"
    cache, parts = workspace.cache / shelf, paper_parts(workspace, papers)

    wanted = read_parts(parts, PAPERS, ["id", "text_key"])
    cached = read_parts(cache, _VECTORS, ["text_key"])["text_key"]
    missing = wanted.filter(pc.invert(pc.is_in(wanted["text_key"], cached)))
    missing = missing.group_by("text_key").aggregate([("id", "min")])["id_min"]
    if len(missing):
        chunk = int(np.clip(len(missing) // 64, 64, 4096))
        workers = min(gpus or max(int(resources.get("CPU", 1)), 1), -(-len(missing) // chunk))
        texts = (
            read_papers(parts, ["id", "title", "abstract", "text_key"])
            .map_batches(partial(_among, ids=ray.put(missing)), batch_format="pyarrow")
            .repartition(target_num_rows_per_block=chunk)
            .materialize()  # so that the encoders may then take every CPU
        )
        encoded = texts.map_batches(
            Embedder,
            fn_constructor_args=(options, runtime, "cuda" if gpus else "cpu", cache),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            batch_format="pyarrow",
            num_cpus=0 if gpus else 1,
            num_gpus=1 if gpus else 0,
        )
        drain(encoded, "Embedding", len(missing))

    files = cache.sizes()
    size = len(cache.read_table(next(iter(files)))["embedding"][0])
    return Outcome(
        rows=Rows(read=len(wanted), kept=len(wanted)),
        summary={"runtime": runtime, "size": size, "computed": len(missing)},
        models=[options.model],
        shared_files={f"{shelf}/{name}": length for name, length in files.items()},
    )


def _among(batch: pa.Table, ids: Any) -> pa.Table:
    import ray

    return batch.filter(pc.is_in(batch["id"], ray.get(ids)))


@dataclass
class Embedder:
    """Stores each batch as it is finished, so a killed run loses only the batches in hand."""

    options: EmbedSettings
    runtime: str
    device: str
    cache: Folder

    @cached_property
    def encoder(self) -> Encoder:
        """Loaded on first use: Ray restarts an actor whose constructor fails, and hides why."""
        return load_encoder(self.options.model, self.runtime, self.device, self.options.batch_size)

    def __call__(self, batch: pa.Table) -> dict[str, list[int]]:
        texts = list(map(paper_text, batch["title"].to_pylist(), batch["abstract"].to_pylist()))
        if texts:
            columns = [batch["text_key"], list(self.encoder.encode(texts))]
            self.cache.write_table(
                f"{uuid.uuid4().hex}.parquet", pa.table(columns, schema=_VECTORS)
            )
        return {"done": [len(texts)]}
