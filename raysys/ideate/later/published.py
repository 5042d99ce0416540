"""The `published` artefact: real papers' ideas as vectors, which `later_work` tests ideas by."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtr

from raysys.config.section import E5
from raysys.config.settings import EmbedSettings
from raysys.corpus.clean.text import first_words
from raysys.corpus.schema import read_parts
from raysys.errors import UserError
from raysys.forecast.audit.alterations import favourite_terms
from raysys.forecast.embeddings import embed
from raysys.forecast.embeddings.encoder import cpu_runtime
from raysys.ideate.data.pairs import PairsSummary
from raysys.ideate.data.spare import all_pairs
from raysys.ideate.later.later_work import (
    MOST_WORDS,
    PAPERS,
    VECTORS,
    PublishedSummary,
    as_read,
)
from raysys.runtime.cluster import connect
from raysys.runtime.models import model_identity, model_location, require_reachable
from raysys.runtime.running import dataset_of, drain
from raysys.runtime.scaling import capacity
from raysys.runtime.tasks import run_task
from raysys.stage import Context, Stage, training_scratch
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, content_key
from raysys.workspace.store import Workspace

_MOST_PAPERS, _TEXTS_FOR_TERMS = 100_000, 5000
_TEXTS_A_BLOCK = 1024


def recipe(context: Context) -> Recipe | None:
    """A split at random has no later papers."""
    if not PairsSummary.of(context["pairs"]).cutoffs:
        return None
    inputs = context.inputs("pairs", "spare", "later")
    inputs["source:encoder"] = model_identity(_encoder(context))
    return Recipe(name="published", settings={}, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    encoder, cache = _encoder(context), training_scratch(context, recipe)
    connect(context.settings.ray, context.workspace.root, models=True)
    runtime = "int8" if encoder == E5 else cpu_runtime(encoder)
    sources = context.workspace.root, context["pairs"], context["spare"], context["later"]
    papers, read, buzzwords = run_task("Reading real ideas", _papers, encoder, *sources)
    missing = embed.uncached(papers.group_by(["text_key", "text"]).aggregate([]), cache)
    if blocks := -(-len(missing) // _TEXTS_A_BLOCK):
        texts, options = dataset_of(missing, _TEXTS_A_BLOCK), EmbedSettings(model=encoder)
        encoded = embed.encode_into(
            cache, texts, options, "torch" if any(capacity("GPU")) else runtime, blocks
        )
        drain(encoded, "Encoding real ideas", len(missing))
    stored = read_parts(cache, embed.VECTORS)
    vectors = stored["embedding"].take(pc.index_in(papers["text_key"], stored["text_key"]))
    vectors = pc.list_flatten(vectors).to_numpy().reshape(len(papers), -1)
    folder.write_tensors(VECTORS, {"vectors": vectors.astype(np.float16)})
    folder.write_table(PAPERS, papers.drop_columns(["text_key", "text"]))
    dropped = {"older than the newest": read - len(papers)} if read > len(papers) else {}
    return Outcome(
        rows=Rows(read=read, kept=len(papers), dropped=dropped),
        summary=PublishedSummary(encoder=encoder, runtime=runtime, buzzwords=buzzwords),
    )


def _papers(encoder: str, root: Folder, *artefacts: Manifest) -> tuple[pa.Table, int, list[str]]:
    """The newest papers, how many there were in all, and the last period's buzzwords."""
    pairs = all_pairs(Workspace(root), *artefacts)
    newest = pairs.sort_by([("published", "descending")])[:_MOST_PAPERS]
    cutoffs = np.array(PairsSummary.of(artefacts[0]).cutoffs, "M8[D]")
    ideas = [first_words(idea, MOST_WORDS) for idea in newest["idea"].to_pylist()]
    texts = [as_read(idea, encoder) for idea in ideas]
    period = cutoffs.searchsorted(newest["published"].to_numpy(), "right")
    standing = ndtr(newest["rank_score"].to_numpy())
    columns = {"id": newest["id"], "idea": ideas, "period": period, "standing": standing}
    latest = min(int((period == len(cutoffs)).sum()), _TEXTS_FOR_TERMS)
    papers = pa.table(columns | {"text": texts, "text_key": list(map(content_key, texts))})
    return papers, len(pairs), favourite_terms(ideas[:latest], standing[:latest])


def _encoder(context: Context) -> str:
    return model_location(context.settings.judge.encoder)


def _check(context: Context) -> None:
    settings = context.settings
    if settings.judge.encoder in (
        settings.reward.model,
        settings.reward.goal_encoder,
        settings.embed.model,
    ):
        raise UserError(
            f"A reward uses {settings.judge.encoder}, so it cannot also test the ideas: "
            "set judge.encoder to another sentence encoder."
        )
    require_reachable(_encoder(context), "judge.encoder")


STAGE = Stage(
    needs=("pairs", "spare", "later"),
    settings=("judge.encoder",),
    recipe=recipe,
    build=build,
    trained=True,
    scratch=training_scratch,
    check=_check,
)
