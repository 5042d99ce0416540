"""How far topics move when papers are added: `python -m benchmarks.trends WORKSPACE`.

Topics are found without some papers, and then with them. The workspace needs only its vectors.
"""

import sys

import numpy as np

from raysys.forecast.data.loading import Corpus
from raysys.forecast.trends.growth import Periods
from raysys.forecast.trends.naming import TITLES
from raysys.forecast.trends.topics import Timeline, Topics, find_topics
from raysys.forecast.trends.trends import timeline_of
from raysys.stats import Indices
from raysys.workspace.store import Workspace

_DRAWS = 10


def kept(papers: Timeline, new: Topics, before: Indices) -> list[float]:
    """The shares of names, papers' topics, prompts and emerging names that stay the same."""
    old = find_topics(papers, before, None)
    then, now = (np.array([*t.names, ""])[t.assign(papers.vectors, before)[0]] for t in (old, new))
    asked, again = (
        {(name, *rows[:TITLES]) for name, rows in zip(t.names, t.seeds, strict=True)}
        for t in (old, new)
    )
    names = len({*old.names} & {*new.names}) / len(old.names)
    young = {*old.names[old.established :]}
    emerging = len(young & {*new.names}) / len(young) if young else np.nan
    return [
        names,
        float((then == now).all(axis=0).mean()),
        len(asked & again) / len(asked),
        emerging,
    ]


def main(location: str) -> None:
    workspace = Workspace(location)
    corpus = Corpus(workspace, workspace.require("papers", "ingest SOURCE"))
    vectors = corpus.vectors(workspace.require("embeddings", "embed"))
    papers, size = timeline_of(corpus, vectors, Periods.of(corpus.calendar)), len(vectors)
    draw, newest = np.random.default_rng(0), papers.period == papers.period.max()
    new = find_topics(papers, every := np.arange(size), None)
    print(
        "Added | Names kept | Papers in the same topic | Naming prompts unchanged | Emerging kept"
    )
    for label, among, count in (
        ("10 of the latest period", np.flatnonzero(newest), 10),
        ("10 of any period", every, 10),
        ("1% more, of any period", every, size // 100),
        ("the whole latest period", np.flatnonzero(newest), newest.sum()),
    ):
        draws = 1 if count == len(among) else _DRAWS
        left_out = (draw.choice(among, count, replace=False) for _ in range(draws))
        found = np.array([kept(papers, new, np.delete(every, rows)) for rows in left_out])
        print(label, *(f"{own.mean():.1%} (least {own.min():.1%})" for own in found.T), sep=" | ")


if __name__ == "__main__":
    main(sys.argv[1])
