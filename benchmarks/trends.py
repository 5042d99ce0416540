"""False calls, and how far topics move: `python -m benchmarks.trends WORKSPACE`.

With the papers' dates shuffled, every call of rising or fading is false. Topics are then found
again without a hundredth of the papers. The workspace needs only its vectors.
"""

import sys

import numpy as np

from raysys.forecast.data.field import PaperStore
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.texts import PackedTexts
from raysys.forecast.data.topics import assign
from raysys.forecast.topics.finding import Topics, find_topics
from raysys.forecast.trends.census import take_census
from raysys.forecast.trends.growth import Periods, directions
from raysys.stats import Floats, Indices
from raysys.workspace.store import Workspace

_SHUFFLES, _DRAWS = 200, 3


def calls(topics: Topics, vectors: Floats, period: Indices) -> int:
    census = take_census(topics, vectors, period)
    return int(np.count_nonzero(directions(census.members, census.nearby, census.with_phrase)))


def same_name(papers: PaperStore, topics: Topics, rows: Indices) -> float:
    """The share of these papers that keep their topic's name when no others are there."""
    some = papers.take(rows)
    texts = PackedTexts.of([some.texts], np.arange(len(rows)))
    fewer = find_topics(PaperStore(**vars(some) | {"texts": texts}), None)
    before, after = (np.array(t.names)[assign(some.vectors, t.centroids)] for t in (fewer, topics))
    return float((before == after).mean())


def main(location: str) -> None:
    workspace = Workspace(location)
    corpus = Corpus(workspace, workspace.require("papers", "ingest SOURCE"))
    papers = corpus.field(workspace.require("embeddings", "embed"), None).store
    topics, period = find_topics(papers, None), Periods.of(corpus.calendar).number
    draw, size = np.random.default_rng(0), len(period)
    print(f"{len(topics.each)} topics, {calls(topics, papers.vectors, period)} rising or fading")
    false = [calls(topics, papers.vectors, draw.permutation(period)) for _ in range(_SHUFFLES)]
    print(f"Shuffles with any call: {np.count_nonzero(false)} of {_SHUFFLES}")
    samples = (np.sort(draw.permutation(size)[size // 100 :]) for _ in range(_DRAWS))
    shares = (f"{same_name(papers, topics, rows):.0%}" for rows in samples)
    print("Papers that keep their topic's name when 1% more are added:", *shares)


if __name__ == "__main__":
    main(sys.argv[1])
