"""The `context` artefact: for each of the generator's goals, papers earlier than its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.text import match_key
from raysys.corpus.schema import read_parts, rows_in
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import PRECOMPUTED, EmbeddingsSummary
from raysys.forecast.embeddings.encoder import load_encoder
from raysys.forecast.inputs import FIELD, corpus_of
from raysys.forecast.library.store import corpus_library
from raysys.ideate.data.own_pairs import pairs_file
from raysys.ideate.data.pairs import PAIRS
from raysys.ideate.policy.context import CONTEXTS
from raysys.ideate.propose.literature import Literature, Source, handfuls
from raysys.ideate.rl.guards import shared_phrases
from raysys.notices import Kind, Notice
from raysys.runtime.progress import progress
from raysys.stage import Context, Stage
from raysys.stats import Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows

_BLOCK = 2048
_SHARED_TEXT = 0.3


def recipe(context: Context) -> Recipe:
    require_pairs_from_papers(context)
    chosen = {"papers": context.settings.policy.context_papers}
    return Recipe(name="context", settings=chosen, inputs=context.inputs(*FIELD, "pairs"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    corpus, papers = corpus_of(context), context.settings.policy.context_papers
    table = read_parts(context.folder("pairs") / "pairs", PAIRS, ["id", "goal", "half"])
    table = table.filter(pc.field("half") == "generator").sort_by("id")
    found = earlier_papers(corpus, context["embeddings"], table, papers)
    contexts = {
        "goal": list(found),
        "context": list(map(as_context, found.values())),
        "papers": [[source.id for source in own] for own in found.values()],
    }
    folder.write_table(CONTEXTS, pa.table(contexts))
    bare = sum(not own for own in found.values())
    said = f"{bare:,} of {len(found):,} goals have no earlier paper to be read with."
    notices = [Notice(Kind.INPUT, said)] if bare > len(found) / 10 else []
    return Outcome(rows=Rows(read=len(table), kept=len(table)), notices=notices)


def require_pairs_from_papers(context: Context) -> None:
    if pairs_file(context):
        raise UserError(
            "Pairs from --pairs have no paper in the corpus, so which papers are earlier is not "
            "known: extract them from the corpus, or do without the literature."
        )


STAGE = Stage(needs=("pairs", *FIELD), recipe=recipe, build=build)


def as_context(sources: Sequence[Source]) -> str:
    return "\n".join(f"- {source.shown}" for source in sources)


def earlier_papers(
    corpus: Corpus, embeddings: Manifest, pairs: pa.Table, count: int
) -> dict[str, list[Source]]:
    """A handful for each goal, found by the goal alone.

    Each paper in it appeared before every paper with that goal can have, and is no near copy of
    one: it has another title, few of its phrases, and a vector that is not too close.
    """
    vectors = corpus.vectors(embeddings)
    library, owners = corpus_library(corpus, vectors), defaultdict(list)
    rows = rows_in(library.papers["id"], pairs["id"]).tolist()
    for goal, row in zip(pairs["goal"].to_pylist(), rows, strict=True):
        owners[goal].append(row)
    published = library.papers["published"].to_pylist()
    dates = {goal: min(published[row] for row in own) for goal, own in owners.items()}
    goals, literature, found = sorted(owners, key=dates.__getitem__), Literature(library), {}
    embedded = _embedded(goals, embeddings)
    with progress("Finding earlier papers", len(goals)) as advance:
        for start in range(0, len(goals), _BLOCK):
            block, drawn = goals[start : start + _BLOCK], []
            for goal in block:
                likeness = (vectors @ vectors[owners[goal]].T).max(axis=1)
                copies = np.flatnonzero(likeness >= literature.near_copy)
                pools = literature.pools(goal, next(embedded), dates[goal], copies)
                drawn.append(next(handfuls(pools, 2 * count, owners[goal])))
                advance(1)
            own_papers = iter(library.read([r for goal in block for r in owners[goal]]).to_pylist())
            for goal, sources in zip(block, literature.sources(drawn), strict=True):
                for paper in (next(own_papers) for _ in owners[goal]):
                    sources[:] = (s for s in sources if not _is_copy(s, paper))
                found[goal] = sources[:count]
    return found


def _embedded(goals: Sequence[str], embeddings: Manifest) -> Iterator[Vectors | None]:
    """Goals are matched by words alone if the vectors came in a file or from a paid server."""
    made = EmbeddingsSummary.of(embeddings)
    if made.runtime == PRECOMPUTED or made.service:
        yield from [None] * len(goals)
        return
    encoder = load_encoder(embeddings.settings["embed"]["model"], made.runtime)
    for start in range(0, len(goals), _BLOCK):
        yield from encoder.encode(list(goals[start : start + _BLOCK]))


def _is_copy(source: Source, paper: dict[str, str]) -> bool:
    same_title = bool(paper["title"]) and match_key(source.title) == match_key(paper["title"])
    return same_title or shared_phrases(paper["abstract"] or "", source.text) >= _SHARED_TEXT
