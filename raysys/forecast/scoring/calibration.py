"""From a standardised score to the percentile that a paper may reach.

The normal score of the true percentile is a line in the score, plus an error whose distribution is
taken from past forecasts as it was.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from raysys.forecast.data.impact import normal_score
from raysys.stats import Floats

TOP, MISSED = 0.1, 0.2
CONSTANT = (100 * MISSED / 2, 100 - 100 * MISSED / 2)
"""The interval that knows nothing about a paper."""

_LEVELS = np.linspace(0.005, 0.995, 199)
_FURTHEST = 3.0


@dataclass(frozen=True)
class Calibration:
    slope: float
    errors: Floats
    """Quantiles of the normal score less the slope's part, at `_LEVELS`."""

    @classmethod
    def of(cls, score: Floats, percentile: Floats) -> "Calibration":
        """`percentile` is each paper's true place in its window, strictly between 0 and 1."""
        x, truth = score.clip(-_FURTHEST, _FURTHEST), normal_score(percentile)
        slope = max(float(np.cov(x, truth, ddof=0)[0, 1] / x.var()), 0) if x.var() > 1e-12 else 0
        return cls(slope, np.quantile(truth - slope * x, _LEVELS))

    @classmethod
    def unpack(cls, packed: Floats) -> "Calibration":
        return cls(float(packed[0]), packed[1:])

    def pack(self) -> Floats:
        return np.append(self.slope, self.errors)

    def top_chance(self, score: Floats) -> Floats:
        """Each paper's probability of reaching the top tenth."""
        needed = normal_score(np.array(1 - TOP)) - self._shift(score)
        return np.asarray(1 - np.interp(needed, self.errors, _LEVELS))

    def interval(self, score: Floats) -> Floats:
        """The bounds, from 0 to 100, that hold the true percentile four times in five."""
        bounds = np.interp([MISSED / 2, 1 - MISSED / 2], _LEVELS, self.errors)
        return np.asarray(100 * ndtr(self._shift(score)[:, None] + bounds))

    def _shift(self, score: Floats) -> Floats:
        return np.asarray(self.slope * score.clip(-_FURTHEST, _FURTHEST))


def interval_score(low: Floats, high: Floats, truth: Floats) -> Floats:
    """The width, plus ten times the distance by which the truth is missed. Lower is better."""
    outside = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return np.asarray(high - low + 2 / MISSED * outside)
