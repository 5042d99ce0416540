"""How much a paper mattered: the composite weight, and its rank among papers of its age."""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt
from scipy.special import ndtri
from scipy.stats import rankdata

from raysys.config.forecasting import ImpactSettings, Signal
from raysys.stats import Floats, Indices

DAYS_A_YEAR = 365.25
_YOUNG_YEARS = 2
_SMALLEST_COHORT = 20


def impact_weight(signals: Mapping[str, Floats], settings: ImpactSettings) -> Floats:
    """w = sum of log_b(a * s + 1) over the signals that these papers have; NaN is unknown.

    A paper that lacks a signal takes the value at the percentile of its other signals, so the
    gap ranks it neither low nor high. A paper with no signal at all has no weight.
    """
    terms = np.stack([signal_term(s, getattr(settings, name)) for name, s in signals.items()])
    known = ~np.isnan(terms)
    percentiles = np.zeros_like(terms)
    for term, percentile, has in zip(terms, percentiles, known, strict=True):
        percentile[has] = percentile_of(term[has])
    rank = percentiles.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    for term, has in zip(terms, known, strict=True):
        term[~has] = np.quantile(term[has], rank[~has]) if has.any() else 0
    return np.where(known.any(axis=0), terms.sum(axis=0), np.nan)


def signal_term(counts: Floats, signal: Signal) -> Floats:
    return np.asarray(np.log1p(signal.scale * counts) / np.log(signal.base))


def month_numbers(days: Floats) -> Indices:
    """Converts days since 1970 to months since 1970."""
    return days.astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)


def cohorts(days: Floats, year_only: npt.NDArray[np.bool_], counted_on: float) -> Indices:
    """Papers that have had about as long to be cited: one year's, or one quarter's while young.

    A period with too few papers to rank joins the next.
    """
    months = month_numbers(days)
    year_end = (months // 12 + 1) * DAYS_A_YEAR
    young = (counted_on - year_end < _YOUNG_YEARS * DAYS_A_YEAR) & ~year_only
    periods = np.where(young, months // 3 * 3, months // 12 * 12 + 7)
    _, period, sizes = np.unique(periods, return_inverse=True, return_counts=True)
    labels, full = join_small_periods(sizes, _SMALLEST_COHORT)
    return np.asarray(np.minimum(labels, max(full - 1, 0))[period])


def join_small_periods(sizes: Indices, fewest: int) -> tuple[list[int], int]:
    """Each period's group, where periods join until they have `fewest`, and how many are full."""
    groups, full, filled = [], 0, 0
    for size in sizes:
        groups.append(full)
        filled += size
        if filled >= fewest:
            full, filled = full + 1, 0
    return groups, full


def cohort_percentile(weight: Floats, cohort: Indices) -> Floats:
    """Each paper's rank within its cohort, strictly between 0 and 1."""
    percentile = np.empty(len(weight))
    for label in np.unique(cohort):
        members = cohort == label
        percentile[members] = percentile_of(weight[members])
    return percentile


def normal_score(percentile: Floats) -> Floats:
    return np.asarray(ndtri(percentile))


def maturity(days: Floats, counted_on: float) -> Floats:
    """How far to trust a count: a half after one year, and nearly in full after ten."""
    age = np.maximum((counted_on - days) / DAYS_A_YEAR, 0.05)
    return np.asarray(age / (age + 1))


def recency(days: Floats, half_life_years: float) -> Floats:
    """A weight that is one for the newest paper, and halves with each half-life before it."""
    return np.asarray(0.5 ** ((days.max() - days) / DAYS_A_YEAR / half_life_years))


def period_starts(days: Floats, year_only: npt.NDArray[np.bool_]) -> Indices:
    """The first month of each paper's year, or in a young field of its quarter."""
    months = month_numbers(days)
    step = 3 if np.ptp(months) < 60 and not year_only.any() else 12
    return np.asarray(months // step * step)


def percentile_of(values: Floats) -> Floats:
    return np.asarray((rankdata(values) - 0.5) / max(len(values), 1))
