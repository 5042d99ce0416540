"""Finding prior work by words, vectors and the citation graph together.

A search reads only the papers before the draft, and their citations of each other. It never reads
citation counts, so it is the same whenever it is run.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow.compute as pc

from raysys.corpus.clean.dates import periods
from raysys.forecast.data.field import day_number
from raysys.forecast.data.impact import DAYS_A_YEAR
from raysys.forecast.library.store import Library
from raysys.stats import Floats, Indices, Vectors

_WORDS_SHARE = 0.35
_CLOSEST = 3
_VOTERS = 40
_CONTEXT = 0.5


@dataclass(frozen=True)
class Match:
    """How closely each searched paper matches a text."""

    closeness: Floats
    """By words and vectors, in standard deviations above the mean."""
    similarity: Floats
    """The cosine of the vectors; without those, the share of the best score by words."""


class Search:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._days = periods(library.papers)[1].astype(np.float64)

    def papers_before(self, day: date | None) -> int:
        """How many of the library's rows a draft of this date is compared with."""
        return int(self._days.searchsorted(day_number(day) if day else np.inf))

    def match(self, text: str, vector: Vectors | None, papers: int) -> Match:
        words = self._library.words.scores(text, papers)
        if vector is None or self._library.vectors is None:
            return Match(_standard(words), words / max(words.max(), 1e-9))
        cosine = self._library.vectors[:papers] @ vector
        mixed = _WORDS_SHARE * _standard(words) + (1 - _WORDS_SHARE) * _standard(cosine)
        return Match(mixed, cosine)

    def related(self, match: Match, count: int) -> list[int]:
        """The rows of the closest papers, and then of those that the draft likely builds on."""
        closeness = match.closeness
        voters = best(closeness, _VOTERS)
        lists = self._library.references.take(voters)
        weight = np.exp(closeness[voters] - closeness[voters[0]])
        cited, voter = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()
        votes = np.bincount(cited, weight[voter] / weight.sum(), len(closeness))[: len(closeness)]
        age = (self._days[len(closeness) - 1] - self._days[: len(closeness)]) / DAYS_A_YEAR
        likely = closeness + 3 * np.sqrt(votes) - 0.3 * np.log1p(age)
        return list(dict.fromkeys([*voters[:_CLOSEST].tolist(), *best(likely, count).tolist()]))[
            :count
        ]

    def closest(self, claim: Match, draft: Match, count: int) -> list[int]:
        """The rows closest to a claim. The draft has a say, since a claim leans on its context."""
        return list(best(claim.closeness + _CONTEXT * draft.closeness, count).tolist())


def best(scores: Floats, count: int) -> Indices:
    """The rows of the highest scores, best first."""
    rows = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return np.asarray(rows[np.lexsort((rows, -scores[rows]))])


def _standard(scores: Floats) -> Floats:
    return np.asarray((scores - scores.mean()) / max(scores.std(), 1e-9))
