"""How close is close: limits on the cosine, learnt from a field's newest papers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from raysys.corpus.drafts import Draft
from raysys.stats import Vectors

Closeness = Literal["very close", "related", "nothing close"]

_NEWEST, _FEWEST_NEWEST, _COSINES = 300, 50, 5 * 10**6
_VERY_CLOSE_QUANTILE, _VERY_CLOSE_RANGE = 0.95, (0.75, 0.95)
_RELATED_QUANTILE, _LEAST_RELATED = 0.01, 0.35
_MOST_UNUSUAL, _MANY_REFERENCES = 0.6, 20
_STANDS_OUT = 2.0
"""The standard deviations above the corpus's mean at which a reworded paper may be related."""


@dataclass(frozen=True)
class Limits:
    very_close: float
    """Only one new paper in twenty is as close to any other paper of the field."""
    related: float
    """Nearly every new paper has one as close."""
    least: float
    """Halfway from two papers at random to `related`. Other words can lower a cosine so far."""
    unusual: float
    """`related`, or more in a field whose papers all have close neighbours."""

    @classmethod
    def of(cls, vectors: Vectors) -> "Limits":
        newest = vectors[-max(min(_NEWEST, _COSINES // len(vectors)), _FEWEST_NEWEST) :]
        cosines = newest.astype(np.float32) @ vectors.T
        np.fill_diagonal(cosines[:, -len(newest) :], 0)
        nearest, by_chance = cosines.max(axis=1), float(cosines.mean())
        very_close = np.clip(np.quantile(nearest, _VERY_CLOSE_QUANTILE), *_VERY_CLOSE_RANGE)
        halfway = (by_chance + np.median(nearest)) / 2
        unusual = min(float(np.quantile(nearest, _RELATED_QUANTILE)), _MOST_UNUSUAL)
        related = float(min(np.quantile(nearest, _RELATED_QUANTILE), halfway, very_close))
        related = max(related, _LEAST_RELATED)  # a few papers on unlike subjects set no limit
        least = min((by_chance + related) / 2, related)
        return cls(float(very_close), related, least, max(unusual, related))

    def closeness(self, cosine: float, deviations: float = 0, is_twin: bool = False) -> Closeness:
        """`is_twin` says that word by word, the paper is far closer than any other."""
        if cosine >= self.very_close or (is_twin and cosine >= self.least):
            return "very close"
        is_reworded = cosine >= self.least and deviations >= _STANDS_OUT
        return "related" if cosine >= self.related or is_reworded else "nothing close"

    def is_outside(self, draft: Draft, cites_corpus: bool, nearest: float) -> bool:
        """A draft with no body or references may be too short to tell.

        A long bibliography with no paper of the corpus is itself evidence, so its limit is higher.
        """
        limit = self.unusual if len(draft.references) >= _MANY_REFERENCES else self.related
        is_whole = bool(draft.body or draft.references)
        return is_whole and not cites_corpus and bool(nearest < limit)
