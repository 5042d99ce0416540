"""Sorts papers into five classes of impact by their citations a year (equations 3 to 7)."""

import numpy as np
from scipy.special import ndtri

from raysys.errors import UserError
from raysys.stats import Floats, Indices

CLASSES = ("very low", "low", "medium", "high", "very high")
FIXED_BOUNDS = (float(np.nextafter(0.3223, 1)), 5.0, 15.0, 40.0)
"""The least rate of each class after the first."""

DAYS_A_YEAR = 365.25


def class_bounds(rates: Floats, kind: str) -> list[float]:
    """Quantile classes keep equal rates together, and share out what a large tie leaves."""
    if kind == "fixed":
        return list(FIXED_BOUNDS)
    bounds = []
    for remaining in range(len(CLASSES), 1, -1):
        rates = rates[rates > np.quantile(rates, 1 / remaining, method="lower")]
        if not len(rates):
            raise UserError(
                "The papers' citation rates are too alike for five classes: use --classes fixed."
            )
        bounds.append(float(rates.min()))
    return bounds


def classify(rates: Floats, bounds: list[float]) -> Indices:
    return np.searchsorted(bounds, rates, side="right").astype(np.int64)


def fifths(values: Floats) -> Indices:
    """Classes by rank, for values on any scale. Equal values share the class of their middle."""
    return np.asarray(_quantiles(values) * len(CLASSES), np.int64)


def rank_scores(values: Floats, cohorts: Indices) -> Floats:
    """Returns each value's rank within its cohort, on a standard normal scale."""
    scores = np.zeros(len(values))
    for cohort in np.unique(cohorts):
        scores[cohorts == cohort] = ndtri(_quantiles(values[cohorts == cohort]))
    return scores


def _quantiles(values: Floats) -> Floats:
    ordered = np.sort(values)
    below, at_most = ordered.searchsorted(values), ordered.searchsorted(values, "right")
    return np.asarray((below + at_most) / 2 / len(values))
