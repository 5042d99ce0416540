"""From a standardised score to the chances of reaching the top tenth and the top half.

The normal score of the true percentile is a line in the score, plus an error whose distribution is
taken from past forecasts as it was.
"""

from dataclasses import dataclass

import numpy as np

from raysys.forecast.data.impact import normal_score
from raysys.stats import Floats

TOP_TENTH, TOP_HALF = 0.1, 0.5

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

    def chance(self, score: Floats, top: float) -> Floats:
        """Each paper's probability of reaching the `top` share. It never falls as a score rises."""
        needed = normal_score(np.array(1 - top)) - self.slope * score.clip(-_FURTHEST, _FURTHEST)
        return np.asarray(1 - np.interp(needed, self.errors, _LEVELS))
