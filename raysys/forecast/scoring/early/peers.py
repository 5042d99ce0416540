"""Where a citation count stands among the counts that other papers had at the same age."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysys.forecast.data.field import Calendar
from raysys.forecast.data.impact import DAYS_A_YEAR, join_small_periods, normal_score
from raysys.stats import Floats

BAND_YEARS = 0.25
_OLDEST_YEARS = 1.5
_FEWEST_IN_BAND = 30
_QUANTILES = 200


@dataclass(frozen=True)
class Peers:
    """Counts in bands of age. A band is three months, or as many more as fill it."""

    ages: Floats
    """Each band's median age in years, rising. There may be no band."""
    counts: Floats
    """A row of evenly spaced quantiles for each band."""

    @classmethod
    def of(cls, calendar: Calendar, counted: Sequence[tuple[float, Floats]]) -> "Peers":
        """`counted` has some days, each with every paper's count on that day, or NaN."""
        seen = []
        for day, counts in counted:
            age = (day - calendar.days) / DAYS_A_YEAR
            known = (age > 0) & (age < _OLDEST_YEARS) & ~np.isnan(counts)
            seen.append(np.stack([age[known], counts[known]]))
        age, count = np.concatenate(seen, axis=1)
        _, step, sizes = np.unique(age // BAND_YEARS, return_inverse=True, return_counts=True)
        labels, full = join_small_periods(sizes, _FEWEST_IN_BAND)
        band = np.minimum(labels, full - 1)[step]
        members = [band == label for label in range(full)]
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        quantiles = [np.quantile(count[own], levels, method="inverted_cdf") for own in members]
        return cls(
            np.array([np.median(age[own]) for own in members]),
            np.reshape(quantiles, (full, _QUANTILES)),
        )

    def covers(self, age: float) -> bool:
        return bool(len(self.ages) and abs(age - np.clip(age, *self.ages[[0, -1]])) <= BAND_YEARS)

    def standing(self, counts: Floats, ages: Floats) -> Floats:
        """The normal score of each count's rank, interpolated between the bands around its age."""
        standing = np.zeros(len(counts))
        for band, unit in zip(self.counts, np.eye(len(self.ages)), strict=True):
            below = (band.searchsorted(counts) + band.searchsorted(counts, "right")) / 2
            rank = normal_score((below + 0.5) / (len(band) + 1))
            standing += np.interp(ages, self.ages, unit) * rank
        return standing
