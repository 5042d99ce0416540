"""Fine topics. Each is a phrase whose papers are alike, and the papers nearest to them.

Established topics are found from all the papers. Emerging ones, which may be very small, are then
found from the newest.

Nothing is drawn at random and no centre is moved, so a few more papers change few topics.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.stats import binom

from raysys.forecast.data.field import Mask
from raysys.forecast.trends.phrases import FEWEST_NEW, FEWEST_PAPERS, PhraseReader
from raysys.stats import Floats, Indices, Vectors, unit

NO_TOPIC = -1
SPAN = 3
"""The newest papers are those of this many periods. Growth sets them against as many before."""
MOST_READ = 50_000
_MOST_TOPICS = 400
_HALF_LIFE_PERIODS = 6
_LONGER_NAME = 1.2
"""How much a name of several words is favoured, since it says more."""
_LEAST_COHERENCE, _LEAST_NEW_COHERENCE = 0.1, 0.25
_BY_CHANCE = 0.05
_EMERGING_SHARE = 0.25
_SAME_TOPIC = 0.75
"""The cosine of two centres above which their phrases are taken for one topic."""
_REACH = 0.6
"""How close a paper must be to a centre, as a share of how close the phrase's own papers are."""
_BLOCK = 8192


@dataclass(frozen=True)
class Timeline:
    """A corpus's papers, as topics are found from them."""

    reader: PhraseReader
    vectors: Vectors
    period: Indices
    lots: Indices
    """A hash of each paper. A sample takes the lowest, so more papers leave it nearly the same."""

    def sample(self, rows: Indices) -> Indices:
        return np.sort(rows[np.argsort(self.lots[rows], kind="stable")[:MOST_READ]])


@dataclass(frozen=True)
class Topics:
    keys: list[str]
    names: list[str]
    seeds: list[Indices]
    """For each topic, the papers that were read and are about its phrase."""
    established: int
    """The topics after this many are emerging, and were found from the newest papers alone."""
    origin: Vectors
    """The field's mean vector. Likeness is measured from it, since all papers have it in common."""
    centres: Vectors
    reach: Floats

    def assign(self, vectors: Vectors, rows: Indices) -> tuple[Indices, Floats]:
        """Each row's topics or `NO_TOPIC`, and its cosines with their centres.

        Both have two rows: for established topics, and for emerging ones. A paper may be in one of
        each, since a topic would seem to fade if emerging ones took its newest papers away.
        """
        topic, closeness = np.full((2, len(rows)), NO_TOPIC), np.zeros((2, len(rows)))
        for start in range(0, len(rows) if self.established else 0, _BLOCK):
            block = slice(start, start + _BLOCK)
            cosines = unit(vectors[rows[block]] - self.origin) @ self.centres.T
            for layer, among in enumerate((cosines[:, : self.established], cosines)):
                nearest, own = among.argmax(axis=1), among.max(axis=1)
                topic[layer, block] = np.where(own >= self.reach[nearest], nearest, NO_TOPIC)
                closeness[layer, block] = own
        topic[1, topic[1] < self.established] = NO_TOPIC
        return topic, closeness


def find_topics(papers: Timeline, rows: Indices, count: int | None) -> Topics:
    """Up to `count` topics of these rows, and then some emerging ones. No other paper has a say."""
    wanted = count or min(round(2 * np.sqrt(len(rows))), _MOST_TOPICS)
    rows = papers.sample(rows)
    phrases = papers.reader.phrases(rows)
    origin = papers.vectors[rows].mean(axis=0, dtype=np.float64).astype(np.float32)
    vectors = unit(papers.vectors[rows] - origin)
    age = papers.period[rows].max() - papers.period[rows]
    favour = np.array([_LONGER_NAME if " " in key else 1 for key in phrases.keys])

    sizes = phrases.papers.getnnz(axis=1)
    centres, coherence = _centres(phrases.papers, vectors)
    merit = coherence * np.log1p(phrases.papers @ 0.5 ** (age / _HALF_LIFE_PERIODS)) * favour
    is_fit = (sizes >= FEWEST_PAPERS) & (coherence >= _LEAST_COHERENCE)
    established = _distinct(merit, is_fit, centres, [], wanted)

    is_new = age < min(SPAN, (age.max() + 1) // 2)
    new_papers = phrases.papers[:, is_new]
    new_sizes = new_papers.getnnz(axis=1)
    is_young = _is_young(new_sizes, sizes, is_new.mean())
    is_young[established] = False
    centres[is_young], coherence[is_young] = _centres(new_papers[is_young], vectors[is_new])
    is_fit = is_young & (coherence >= _LEAST_NEW_COHERENCE)
    merit = coherence * np.log1p(new_sizes) * favour
    emerging = _distinct(merit, is_fit, centres, established, int(_EMERGING_SHARE * wanted))

    def topics(emerging: list[int]) -> Topics:
        chosen = established + emerging
        return Topics(
            keys=[phrases.keys[number] for number in chosen],
            names=[phrases.names[number] for number in chosen],
            seeds=[rows[phrases.papers[number].indices] for number in established]
            + [np.sort(rows[is_new][new_papers[number].indices]) for number in emerging],
            established=len(established),
            origin=origin,
            centres=centres[chosen],
            reach=_REACH * np.sqrt(coherence[chosen]),
        )

    # A new phrase for an old subject draws old papers, and one for no subject draws none.
    drawn = topics(emerging).assign(papers.vectors, rows)[0][1] - len(established)
    every, newest = (
        np.bincount(own[own >= 0], minlength=len(emerging)) for own in (drawn, drawn[is_new])
    )
    return topics(list(compress(emerging, _is_young(newest, every, is_new.mean()))))


def _is_young(newest: Indices, papers: Indices, usual_share: float) -> Mask:
    """Whether more of each group's papers are among the newest than chance would put there."""
    by_chance = binom.sf(newest - 1, papers, usual_share)
    return np.asarray((newest >= FEWEST_NEW) & (by_chance < _BY_CHANCE))


def _centres(papers: sparse.csr_matrix, vectors: Vectors) -> tuple[Vectors, Floats]:
    """Each phrase's centre, and the mean cosine between two of its papers: about 0 by chance."""
    sums, sizes = papers @ vectors, papers.getnnz(axis=1)
    return unit(sums), ((sums**2).sum(axis=1) - sizes) / (sizes * (sizes - 1.0))


def _distinct(
    merit: Floats, is_fit: Mask, centres: Vectors, taken: list[int], wanted: int
) -> list[int]:
    """The best of the fit phrases that are each unlike all those taken before them."""
    order, chosen = np.argsort(-merit, kind="stable"), list[int]()
    for number in order[is_fit[order]]:
        if len(chosen) == wanted:
            break
        if not (centres[taken + chosen] @ centres[number] > _SAME_TOPIC).any():
            chosen.append(int(number))
    return chosen
