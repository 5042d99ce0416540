"""The `context` artefact: for each of the generator's goals, papers earlier than its own."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.text import match_key
from raysys.corpus.schema import read_parts, rows_in
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import local_encoder
from raysys.forecast.inputs import FIELD
from raysys.forecast.library.search import Search
from raysys.forecast.library.store import Library, corpus_library
from raysys.ideate.data.own_pairs import pairs_file
from raysys.ideate.data.pairs import PAIRS
from raysys.ideate.policy.sampler import CONTEXTS
from raysys.ideate.propose.literature import Literature, Source, as_context, handfuls
from raysys.ideate.rl.guards import shared_phrases
from raysys.notices import Kind, Notice
from raysys.runtime.tasks import gather
from raysys.stage import Context, Stage
from raysys.stats import Vectors
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

_BLOCK = 1024
_SHARED_TEXT = 0.3


def recipe(context: Context) -> Recipe:
    require_pairs_from_papers(context)
    chosen = {"papers": context.settings.policy.context_papers}
    return Recipe(name="context", settings=chosen, inputs=context.inputs(*FIELD, "pairs"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    pairs = read_parts(context.folder("pairs") / "pairs", PAIRS, ["id", "goal", "half"])
    pairs = pairs.filter(pc.field("half") == "generator").sort_by("id")
    earlier = earlier_papers(context, pairs, recipe.settings["papers"], _scratch(context, recipe))
    contexts = {
        "goal": list(earlier),
        "context": list(map(as_context, earlier.values())),
        "papers": [[source.id for source in sources] for sources in earlier.values()],
    }
    folder.write_table(CONTEXTS, pa.table(contexts))
    bare = sum(not sources for sources in earlier.values())
    message = f"{bare:,} of {len(earlier):,} goals have no earlier paper to be read with."
    notices = [Notice(Kind.INPUT, message)] if bare > len(earlier) / 10 else []
    return Outcome(rows=Rows(read=len(pairs), kept=len(pairs)), notices=notices)


def _scratch(context: Context, _: Recipe) -> Folder:
    return context.workspace.cache / "context"


STAGE = Stage(
    needs=("pairs", *FIELD), recipe=recipe, build=build, side_by_side=True, scratch=_scratch
)


def require_pairs_from_papers(context: Context) -> None:
    if pairs_file(context):
        raise UserError(
            "Pairs from --pairs have no paper in the corpus, so which papers are earlier is not "
            "known: extract them from the corpus, or do without the literature."
        )


def earlier_papers(
    context: Context, pairs: pa.Table, count: int, scratch: Folder
) -> dict[str, list[Source]]:
    """A handful for each goal, found by the goal alone. `scratch` keeps each finished block.

    Each paper in it appeared before every paper with that goal can have, and is no near copy of
    one: it has another title, few of its phrases, and a vector that is not too close.
    """
    import ray

    goals = pairs.group_by("goal", use_threads=False).aggregate([("id", "list")])
    embeddings, blocks = context["embeddings"], {}
    for start in range(0, len(goals), _BLOCK):
        block = goals.slice(start, _BLOCK).to_pylist()
        blocks[f"{digest([context.inputs(*FIELD), count, block])}.json"] = block
    discard_damaged(scratch)
    if missing := [name for name in blocks if not scratch.exists(name)]:
        library = ray.remote(_library).remote(context.workspace.root, context["papers"], embeddings)
        search = ray.remote(_search)
        tasks = [search.remote(library, embeddings, blocks[n], count, scratch, n) for n in missing]
        gather(tasks, "Finding earlier papers")
    return {
        goal: [Source(**source) for source in sources]
        for name in blocks
        for goal, sources in json.loads(scratch.read(name)).items()
    }


def _library(root: Folder, papers: Manifest, embeddings: Manifest) -> Library:
    corpus = Corpus(Workspace(root), papers)
    return corpus_library(corpus, corpus.vectors(embeddings))


def _search(
    library: Library,
    embeddings: Manifest,
    block: Sequence[dict[str, Any]],
    count: int,
    scratch: Folder,
    name: str,
) -> None:
    """Writes the sources of each goal. `id_list` has the papers whose goal it is."""
    literature, vectors, drawn = Literature(library, Search(library)), library.vectors, []
    assert vectors is not None
    ids = pa.array([paper for row in block for paper in row["id_list"]])
    rows = iter(rows_in(library.papers["id"], ids).tolist())
    owners = {row["goal"]: [next(rows) for _ in row["id_list"]] for row in block}
    published = library.papers["published"]
    dates = {goal: pc.min(published.take(owners[goal])).as_py() for goal in owners}
    goals = sorted(owners, key=dates.__getitem__)  # the search remembers only its last date
    load = local_encoder(embeddings)  # without one, goals are matched by words alone
    embedded: Iterable[Vectors | None] = load().encode(goals) if load else repeat(None)
    for goal, vector in zip(goals, embedded, strict=False):
        likeness = (vectors @ vectors[owners[goal]].T).max(axis=1)
        copies = np.flatnonzero(likeness >= literature.near_copy)
        pools = literature.pools(goal, vector, dates[goal], copies)
        drawn.append(next(handfuls(pools, 2 * count, owners[goal])))
    papers, earlier = iter(library.read([row for g in goals for row in owners[g]]).to_pylist()), {}
    for goal, sources in zip(goals, literature.sources(drawn), strict=True):
        originals = [next(papers) for _ in owners[goal]]
        fresh = [s for s in sources if not any(_is_copy(s, paper) for paper in originals)]
        earlier[goal] = list(map(asdict, fresh[:count]))
    scratch.write(name, json.dumps(earlier).encode())


def _is_copy(source: Source, paper: dict[str, str]) -> bool:
    same_title = bool(paper["title"]) and match_key(source.title) == match_key(paper["title"])
    return same_title or shared_phrases(paper["abstract"] or "", source.text) >= _SHARED_TEXT
