"""Filling the cache of vectors on Ray Data, with a model in each actor or from a server."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import SecretStr

from raysys.config.llms import CallSettings
from raysys.config.settings import EmbedSettings, Settings
from raysys.corpus.clean.text import paper_text
from raysys.corpus.schema import PAPERS, paper_parts, read_parts
from raysys.errors import UserError
from raysys.forecast.embeddings.encoder import Encoder, cpu_runtime, load_encoder, unit
from raysys.llm.backends.embeddings import TEXTS_A_CALL, EmbeddingServer, LedgerStopped
from raysys.llm.budget.estimates import Estimate
from raysys.llm.client import LlmClient, run_until_stopped
from raysys.llm.prompts import likely_tokens
from raysys.llm.specs import Llm
from raysys.runtime.cluster import connect
from raysys.runtime.models import model_identity
from raysys.runtime.running import Shared, among, drain, read_papers
from raysys.stats import Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Rows, digest
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    import ray.data

_VECTORS = pa.schema({"text_key": pa.string(), "embedding": pa.list_(pa.float32())})
_CALLS_IN_FLIGHT = 8


class _VectorCache:
    """One model's vectors in the cache, and the papers that it lacks."""

    def __init__(self, workspace: Workspace, papers: Manifest, model: str, runtime: str) -> None:
        self._name, self._runtime = f"vectors/{model}-{runtime}", runtime
        self.folder, self._parts = workspace.cache / self._name, paper_parts(workspace, papers)
        wanted = read_parts(self._parts, PAPERS, ["id", "text_key"])
        cached = read_parts(self.folder, _VECTORS, ["text_key"])["text_key"]
        missing = wanted.filter(pc.invert(pc.is_in(wanted["text_key"], cached)))
        self.missing = missing.group_by("text_key").aggregate([("id", "min")])["id_min"]
        self._papers = len(wanted)

    def texts(self, chunk: int) -> "ray.data.Dataset":
        texts: ray.data.Dataset = (
            among(read_papers(self._parts, ["id", "title", "abstract", "text_key"]), self.missing)
            .map_batches(_texts_of, batch_format="pyarrow")
            .repartition(target_num_rows_per_block=chunk)
        )
        texts.set_name("Texts to embed")
        # Materialised, so that the encoders may then take every CPU.
        return cast("ray.data.Dataset", texts.materialize())

    def outcome(self, model: str) -> Outcome:
        files = self.folder.sizes()
        size = len(self.folder.read_table(next(iter(files)))["embedding"][0])
        return Outcome(
            rows=Rows(read=self._papers, kept=self._papers),
            summary={"runtime": self._runtime, "size": size, "computed": len(self.missing)},
            models=[model],
            shared_files={f"{self._name}/{name}": length for name, length in files.items()},
        )


def compute_vectors(workspace: Workspace, settings: Settings, papers: Manifest) -> Outcome:
    connect(settings.ray, workspace.root, models=True)
    import ray.data

    options, resources = settings.embed, ray.cluster_resources()
    runtime: str = options.runtime
    if runtime == "auto":
        runtime = "torch" if resources.get("GPU") else cpu_runtime(options.model)
    gpus = int(resources.get("GPU", 0)) if runtime == "torch" else 0
    shelf = _VectorCache(workspace, papers, model_identity(options.model), runtime)
    if missing := len(shelf.missing):
        chunk = int(np.clip(missing // 64, 64, 4096))
        workers = min(gpus or max(int(resources.get("CPU", 1)), 1), -(-missing // chunk))
        encoded = shelf.texts(chunk).map_batches(
            Embedder,
            fn_constructor_args=(options, runtime, "cuda" if gpus else "cpu", shelf.folder),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            batch_format="pyarrow",
            num_cpus=0 if gpus else 1,
            num_gpus=1 if gpus else 0,
        )
        drain(encoded, "Embedding", missing)
    return shelf.outcome(options.model)


def fetch_vectors(
    workspace: Workspace, settings: Settings, papers: Manifest, engine: LlmClient, service: Llm
) -> Outcome:
    price, _ = engine.terms(service, answers=False)
    shelf, cut = _VectorCache(workspace, papers, service_identity(service), "openai"), 0
    if missing := len(shelf.missing):
        connect(settings.ray, workspace.root)
        import ray.data

        texts = shelf.texts(TEXTS_A_CALL)
        tokens, calls = likely_tokens(cast(int, texts.sum("size"))), texts.num_blocks()
        cost = price.of(tokens, 0) if price else None
        engine.announce(Estimate("embeddings", service.model, missing, calls, tokens, 0, cost))
        key, threads = Shared(service.key()), service.concurrency or _CALLS_IN_FLIGHT
        pool = ray.data.ActorPoolStrategy(
            size=1,
            max_concurrent_calls_per_actor=threads,
            max_tasks_in_flight_per_actor=threads,
            enable_true_multi_threading=True,
        )
        with engine.ledger(service, missing, "Embedding") as ledger:
            fetched = texts.map_batches(
                Fetcher,
                fn_constructor_args=(service, key, settings.calls, ledger, shelf.folder),
                compute=pool,
                batch_format="pyarrow",
                num_cpus=0,
            )
            cut = sum(
                sum(r["cut"].to_pylist()) for r in run_until_stopped(fetched, "Embedding", ledger)
            )
    outcome = shelf.outcome(service.model)
    if cut:
        outcome.notices.append(f"{cut:,} texts were cut to the embedding model's context.")
    return outcome


def service_identity(service: Llm) -> str:
    return digest([service.model, service.base_url])


def _texts_of(batch: pa.Table) -> pa.Table:
    columns = (batch["title"].to_pylist(), batch["abstract"].to_pylist())
    texts = pa.array(map(paper_text, *columns), pa.string())
    return pa.table({"text_key": batch["text_key"], "text": texts, "size": pc.binary_length(texts)})


def _store(cache: Folder, keys: Sequence[str], vectors: Vectors) -> None:
    """Each batch is stored as it is finished, so a killed run loses only those in hand."""
    table = pa.table([keys, list(vectors)], schema=_VECTORS)
    cache.write_table(f"{uuid.uuid4().hex}.parquet", table)


@dataclass
class Embedder:
    options: EmbedSettings
    runtime: str
    device: str
    cache: Folder

    @cached_property
    def encoder(self) -> Encoder:
        """Loaded on first use: Ray restarts an actor whose constructor fails, and hides why."""
        return load_encoder(self.options.model, self.runtime, self.device, self.options.batch_size)

    def __call__(self, batch: pa.Table) -> dict[str, list[int]]:
        if len(batch):
            _store(self.cache, batch["text_key"], self.encoder.encode(batch["text"].to_pylist()))
        return {"done": [len(batch)]}


class Fetcher:
    def __init__(
        self, service: Llm, key: Shared[SecretStr], rules: CallSettings, ledger: Any, cache: Folder
    ) -> None:
        self._server = EmbeddingServer(service, key.value, rules, ledger)
        self._ledger, self._cache = ledger, cache

    def __call__(self, batch: pa.Table) -> dict[str, list[int]]:
        import ray

        keys, done, cut = batch["text_key"], 0, 0

        def store(vectors: Vectors, cut_now: int) -> None:
            nonlocal done, cut
            _store(self._cache, keys[done : done + len(vectors)], unit(vectors))
            done, cut = done + len(vectors), cut + cut_now

        try:
            self._server.embed(batch["text"].to_pylist(), store)
        except LedgerStopped:
            pass
        except UserError as error:
            ray.get(self._ledger.stop.remote(str(error)))
        return {"cut": [cut]}
