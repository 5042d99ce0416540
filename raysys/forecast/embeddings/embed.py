"""The `embeddings` artefact. Vectors are cached by their text, so a paper is embedded once.

Missing vectors are made on Ray Data, by a model in each actor or by a server.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Annotated, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PlainSerializer, SecretStr

from raysys.config.llms import CallSettings, LlmSettings
from raysys.config.settings import EmbedSettings, Settings
from raysys.corpus.clean.text import paper_text
from raysys.corpus.schema import PAPERS, PapersSummary, paper_parts, read_parts
from raysys.errors import UserError
from raysys.forecast.embeddings.encoder import BRIEF, Encoder, cpu_runtime, load_encoder
from raysys.llm.backends.embeddings import TEXTS_A_CALL, EmbeddingServer, LedgerStopped
from raysys.llm.budget.estimates import Estimate
from raysys.llm.client import LlmClient, run_until_stopped
from raysys.llm.prompts import likely_tokens
from raysys.llm.providers import names_a_server, share_a_server
from raysys.llm.specs import Llm, resolve_llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.models import model_identity, require_reachable
from raysys.runtime.running import Shared, among, drain, read_papers
from raysys.runtime.scaling import capacity
from raysys.runtime.tasks import gather
from raysys.stage import PAYS, Context, Result, Stage
from raysys.stats import Vectors, unit
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    import ray.data

PRECOMPUTED = "precomputed"
_RELEASED = date(2021, 9, 1)  # sentence-transformers' all-* models, whose data includes papers
VECTORS = pa.schema({"text_key": pa.string(), "embedding": pa.list_(pa.float32())})
_CALLS_IN_FLIGHT = 8
_MOST_IN_FULL, _MOST_AS_TASKS = 20_000, 20_000
_READ_BRIEFLY = (
    "To save time on so many papers, each one's vector is of its title and first sentences. All "
    "of its words still count. --set embed.runtime=int8 embeds them all, and takes twice as long."
)


StoredLlm = Annotated[Llm, PlainSerializer(lambda llm: llm.model_dump(mode="json"))]
"""A language model in a summary, which keeps every one of its settings."""


class EmbeddingsSummary(Record):
    runtime: str
    size: int
    computed: int
    service: StoredLlm | None = None


class EmbedResult(EmbeddingsSummary, Result):
    papers: int
    models: list[str]


def embedder(context: Context) -> Llm | None:
    """The server that `embed.model` names, if it names one."""
    settings, before = context.settings, context.stored.get("embeddings")
    name, given = settings.embed.model, settings.llm
    stored = before and before.settings["embed"]["model"] == name and before.summary.get("service")
    if not (stored or name in settings.llms or names_a_server(name)):
        return None
    changes = given.model_dump(exclude_defaults=True, exclude={"model"})
    if stored and ("embeddings" not in context.targets or given.model):
        changes = {}
    elif given.model:  # prices and limits are then the chat model's
        is_apart = name in settings.llms or not share_a_server(given.model, name)
        shared = () if is_apart else ("base_url", "key_variable")
        changes = {key: value for key, value in changes.items() if key in shared}
    base = stored if stored and name not in settings.llms else {"model": name}
    service = resolve_llm(LlmSettings(**base | changes), settings.llms)
    if not service.is_served:
        raise UserError(
            f"{name} is {service.model}, which gives no vectors: name an openai: model."
        )
    return service


def recipe(context: Context) -> Recipe:
    settings, service = context.settings, embedder(context)
    identity = service_identity(service) if service else model_identity(settings.embed.model)
    inputs = context["papers"].as_input("text") | {"source:model": identity}
    return Recipe(name="embeddings", settings=settings.sections("embed"), inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings, papers = context.workspace, context.settings, context["papers"]
    service = embedder(context)
    if _has_own_vectors(context):
        outcome = _precomputed(papers)
    elif service:
        outcome = fetch_vectors(workspace, settings, papers, context.client, service)
    else:
        outcome = compute_vectors(workspace, settings, papers)
    assert isinstance(outcome.summary, EmbeddingsSummary)
    if service:
        outcome.summary.service = service
    outcome.provides["embeddings"] = digest([recipe.inputs, outcome.summary.runtime])
    return outcome


def result(context: Context) -> EmbedResult:
    embeddings = context["embeddings"]
    about_corpus = context.notices_of("papers") if context.arguments.sources else []
    return EmbedResult.from_stage(
        embeddings,
        papers=embeddings.rows.kept,
        models=embeddings.models,
        notices=embeddings.notices + about_corpus,
    )


def _has_own_vectors(context: Context) -> bool:
    return bool(context.settings.embed.precomputed and PapersSummary.of(context["papers"]).vectors)


def _check_encoder(context: Context) -> None:
    if not _has_own_vectors(context) and not embedder(context):
        require_reachable(context.settings.embed.model, "--embedding-model")


STAGE = Stage(
    needs=("papers",),
    settings=("embed", *PAYS),
    offers=("ingested",),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: [embedder(context)],
    check_input={"papers": _check_encoder},
)


def load_vectors(
    workspace: Workspace,
    papers: Manifest,
    embeddings: Manifest,
    index: pa.Table,
    dtype: Any = np.float32,
) -> Vectors:
    """Unit vectors for the rows of `index`, which has `id` and `text_key`, a part at a time."""
    summary = EmbeddingsSummary.of(embeddings)
    if summary.runtime == PRECOMPUTED:
        folder, key = paper_parts(workspace, papers), "id"
        names = list(folder.sizes())
    else:
        folder, key, names = workspace.cache, "text_key", list(embeddings.shared_files)
    stored = [folder.read_table(name, [key])[key].combine_chunks() for name in names]
    places = pc.index_in(index[key], pa.chunked_array(stored))
    if places.null_count:  # a changed key, in a file that was stored with no checksum
        raise UserError(
            f"The vectors of {places.null_count:,} papers are damaged: delete {workspace.root}/"
            "embeddings and run `raysys embed` as you first did, which makes only those again."
        )
    place = places.to_numpy()
    order = np.argsort(place, kind="stable")
    starts = np.cumsum([0, *map(len, stored)])
    bounds = np.searchsorted(place[order], starts)
    vectors = np.empty((len(index), summary.size), dtype)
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


def local_encoder(embeddings: Manifest) -> Callable[[], Encoder] | None:
    """Loads the model that made the vectors, unless they came from a server or a file."""
    summary, model = EmbeddingsSummary.of(embeddings), embeddings.settings["embed"]["model"]
    if summary.runtime == PRECOMPUTED or summary.service:
        return None
    return partial(_loaded, model, summary.runtime, embeddings.fingerprint)


@lru_cache(maxsize=1)
def _loaded(model: str, runtime: str, _fingerprint: str) -> Encoder:
    return load_encoder(model, runtime)


def _precomputed(papers: Manifest) -> Outcome:
    corpus = PapersSummary.of(papers)
    count, sizes = papers.rows.kept, corpus.vector_sizes
    if corpus.vectors < count or len(sizes) > 1:
        raise UserError(
            f"{corpus.vectors:,} of {count:,} papers have a vector, of sizes {sizes}: "
            "give all one of the same size, or ignore them with --set embed.precomputed=false."
        )
    summary = EmbeddingsSummary(runtime=PRECOMPUTED, size=sizes[0], computed=0)
    return Outcome(rows=Rows(read=count, kept=count), summary=summary)


def uncached(texts: pa.Table, cache: Folder) -> pa.Table:
    """The rows whose `text_key` has no intact vector in one model's cache."""
    discard_damaged(cache)
    cached = read_parts(cache, VECTORS, ["text_key"])["text_key"]
    return texts.filter(pc.invert(pc.is_in(texts["text_key"], cached)))


class _VectorCache:
    """One model's vectors in the cache, and the papers that it lacks."""

    def __init__(self, workspace: Workspace, papers: Manifest, model: str, runtime: str) -> None:
        self._name, self._runtime = f"vectors/{model}-{runtime}", runtime
        self.folder, self._parts = workspace.cache / self._name, paper_parts(workspace, papers)
        wanted = read_parts(self._parts, PAPERS, ["id", "text_key"])
        missing = uncached(wanted, self.folder)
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

    def few_texts(self, chunk: int) -> list[pa.Table]:
        """The same blocks, read by this process."""
        wanted, columns = pc.field("id").isin(self.missing), ["id", "title", "abstract", "text_key"]
        parts = (self._parts.read_table(name, columns) for name in self._parts.sizes())
        papers = pa.concat_tables(part.filter(wanted) for part in parts)
        return [_texts_of(papers.slice(start, chunk)) for start in range(0, len(papers), chunk)]

    def outcome(self, model: str) -> Outcome:
        files = self.folder.sizes()
        size = len(self.folder.read_table(next(iter(files)))["embedding"][0])
        return Outcome(
            rows=Rows(read=self._papers, kept=self._papers),
            summary=EmbeddingsSummary(runtime=self._runtime, size=size, computed=len(self.missing)),
            models=[model],
            shared_files={f"{self._name}/{name}": length for name, length in files.items()},
        )


def compute_vectors(workspace: Workspace, settings: Settings, papers: Manifest) -> Outcome:
    connect(settings.ray, workspace.root, models=True)
    import ray

    options = settings.embed
    runtime: str = options.runtime
    if runtime == "auto":
        runtime = "torch" if any(capacity("GPU")) else cpu_runtime(options.model)
    notices = []
    if options.runtime == "auto" and runtime == "int8" and _is_read_briefly(workspace, papers):
        runtime, notices = BRIEF, [Notice(Kind.CUT, _READ_BRIEFLY)]
    cache = _VectorCache(workspace, papers, model_identity(options.model), runtime)
    missing = len(cache.missing)
    chunk = int(np.clip(missing // 64, 64, 4096))
    if runtime in ("int8", BRIEF) and 0 < missing <= _MOST_AS_TASKS:
        # Ray Data and its actors take seconds to start. Tasks' workers serve the backtest next.
        task = ray.remote(_embed).options(name="Embedding")
        given = options.model, runtime, cache.folder
        gather([task.remote(*given, block) for block in cache.few_texts(chunk)], "Embedding")
    elif missing:
        blocks = -(-missing // chunk)
        encoded = encode_into(cache.folder, cache.texts(chunk), options, runtime, blocks)
        drain(encoded, "Embedding", missing)
    outcome = cache.outcome(options.model)
    outcome.notices += notices
    return outcome


def _is_read_briefly(workspace: Workspace, papers: Manifest) -> bool:
    """The corpus's size decides, unless the workspace already has whole vectors of a large one."""
    before = workspace.manifest("embeddings")
    if before and before.rows.kept > _MOST_IN_FULL and before.summary["runtime"] == "int8":
        return False
    return papers.rows.kept > _MOST_IN_FULL


def encode_into(
    cache: Folder, texts: "ray.data.Dataset", options: EmbedSettings, runtime: str, most_actors: int
) -> "ray.data.Dataset":
    """Stores the texts' vectors, with an actor on each GPU, or else on each CPU."""
    import ray.data

    gpus = sum(capacity("GPU")) if runtime == "torch" else 0
    actors = min(gpus or max(sum(capacity("CPU")), 1), most_actors)
    return texts.map_batches(
        Embedder,
        fn_constructor_args=(options, runtime, "cuda" if gpus else "cpu", cache),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors, initial_size=actors),
        batch_format="pyarrow",
        num_cpus=0 if gpus else 1,
        num_gpus=1 if gpus else 0,
    )


def fetch_vectors(
    workspace: Workspace, settings: Settings, papers: Manifest, client: LlmClient, service: Llm
) -> Outcome:
    price, _ = client.terms(service, answers=False)
    cache, cut = _VectorCache(workspace, papers, service_identity(service), "openai"), 0
    if missing := len(cache.missing):
        connect(settings.ray, workspace.root)
        import ray.data

        texts = cache.texts(TEXTS_A_CALL)
        tokens, calls = likely_tokens(cast(int, texts.sum("size"))), texts.num_blocks()
        cost = price.of(tokens, 0)
        client.announce(Estimate("embeddings", service.model, missing, calls, tokens, 0, cost))
        key, threads = Shared(service.key()), service.concurrency or _CALLS_IN_FLIGHT
        pool = ray.data.ActorPoolStrategy(
            size=1,
            max_concurrent_calls_per_actor=threads,
            max_tasks_in_flight_per_actor=threads,
            enable_true_multi_threading=True,
        )
        with client.ledger(service, missing, "Embedding") as ledger:
            fetched = texts.map_batches(
                Fetcher,
                fn_constructor_args=(service, key, settings.calls, ledger, cache.folder),
                compute=pool,
                batch_format="pyarrow",
                num_cpus=0,
            )
            for receipt in run_until_stopped(fetched, "Embedding", ledger):
                cut += sum(receipt["cut"].to_pylist())
    outcome = cache.outcome(service.model)
    if cut:
        text = f"{cut:,} texts were cut to the embedding model's context."
        outcome.notices.append(Notice(Kind.CUT, text))
    return outcome


def service_identity(service: Llm) -> str:
    return digest([service.canonical, service.base_url])


def _texts_of(batch: pa.Table) -> pa.Table:
    columns = (batch["title"].to_pylist(), batch["abstract"].to_pylist())
    texts = pa.array(map(paper_text, *columns), pa.string())
    return pa.table({"text_key": batch["text_key"], "text": texts, "size": pc.binary_length(texts)})


def _store(cache: Folder, keys: Sequence[str], vectors: Vectors) -> None:
    """Each batch is stored as it is finished, so a killed run loses only those in hand."""
    table = pa.table([keys, list(vectors)], schema=VECTORS)
    cache.write_table(f"{uuid.uuid4().hex}.parquet", table)


def _embed(model: str, runtime: str, cache: Folder, batch: pa.Table) -> None:
    encoder = _loaded(model, runtime, model_identity(model))
    _store(cache, batch["text_key"], encoder.encode(batch["text"].to_pylist()))


@dataclass
class Embedder:
    options: EmbedSettings
    runtime: str
    device: str
    cache: Folder

    @cached_property
    def encoder(self) -> Encoder:
        """The model loads on first use, since Ray hides why an actor's constructor failed."""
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
