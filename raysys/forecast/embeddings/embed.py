"""The `embeddings` artefact. Vectors are cached by their text, so a paper is embedded once."""

from collections.abc import Callable
from datetime import date
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import EmbedSettings, Settings
from raysys.corpus.schema import paper_parts
from raysys.errors import UserError
from raysys.forecast.embeddings.embedders import compute_vectors, fetch_vectors, service_identity
from raysys.forecast.embeddings.encoder import Encoder, load_encoder, unit
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.runtime.models import model_identity
from raysys.stats import Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

PRECOMPUTED = "precomputed"
_RELEASED = date(2021, 9, 1)  # sentence-transformers' all-* models, whose data includes papers


def embed(
    workspace: Workspace,
    settings: Settings,
    papers: Manifest,
    engine: LlmClient,
    service: Llm | None,
) -> Manifest:
    """`service` is the server that `embed.model` names, if it names one."""
    options = settings.embed

    def build(_: Folder) -> Outcome:
        if options.precomputed and papers.summary["vectors"]:
            outcome = _precomputed(papers)
        elif service:
            outcome = fetch_vectors(workspace, settings, papers, engine, service)
        else:
            outcome = compute_vectors(workspace, settings, papers)
        if service:
            outcome.summary["service"] = service.model_dump(mode="json")
        outcome.provides["embeddings"] = digest([inputs, outcome.summary["runtime"]])
        return outcome

    identity = service_identity(service) if service else model_identity(options.model)
    inputs = papers.as_input("text") | {"source:model": identity}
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


def local_encoder(embeddings: Manifest) -> Callable[[], Encoder] | None:
    """Loads the model that made the vectors, unless they came from a server or a file."""
    runtime = embeddings.summary["runtime"]
    if runtime == PRECOMPUTED or "service" in embeddings.summary:
        return None
    return partial(_loaded, embeddings.settings["embed"]["model"], runtime, embeddings.fingerprint)


@lru_cache(maxsize=1)
def _loaded(model: str, runtime: str, _fingerprint: str) -> Encoder:
    return load_encoder(model, runtime)


def _precomputed(papers: Manifest) -> Outcome:
    count, sizes = papers.rows.kept, papers.summary["vector_sizes"]
    if papers.summary["vectors"] < count or len(sizes) > 1:
        raise UserError(
            f"{papers.summary['vectors']:,} of {count:,} papers have a vector, of sizes {sizes}: "
            "give all one of the same size, or ignore them with --set embed.precomputed=false."
        )
    summary = {"runtime": PRECOMPUTED, "size": sizes[0], "computed": 0}
    return Outcome(rows=Rows(read=count, kept=count), summary=summary)
