"""The impact signals' distributions, and how they agree with ratings (figure 4 and table 2)."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from raysys.corpus.ratings import Ratings
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.data.impact import cohort_percentile, cohorts, signal_term
from raysys.stats import Floats

_BINS, _LEAST_RATED, _MOST_POINTS = 30, 10, 400


def signals(bench: Backtest, ratings: Ratings | None) -> dict[str, Any]:
    corpus, weight = bench.corpus, bench.evaluator.truth
    terms = {
        name: signal_term(counts, getattr(bench.settings.impact, name))
        for name, counts in corpus.signals.items()
        if not np.isnan(counts).all()
    }
    calendar, standing = corpus.calendar, np.full(len(weight), np.nan)
    own = calendar.counted
    cohort = cohorts(calendar.days[own], calendar.year_only[own], calendar.counted_on)
    standing[own] = cohort_percentile(weight[own], cohort)
    measures = terms | {"impact weight": weight, "percentile in cohort": standing}
    return {
        "distributions": {name: _distribution(terms[name], corpus.signals[name]) for name in terms},
        "ratings": {
            name: {
                "correlations": {m: correlation(values, rating) for m, values in measures.items()},
                "points": _points(rating, weight),
            }
            for name, rating in (ratings.values if ratings else {}).items()
        },
        "notices": ratings.notices if ratings else [],
    }


def correlation(values: Floats, rating: Floats) -> dict[str, Any] | None:
    """None if too few papers have both, or either is constant. Intervals are Fisher's."""
    both = ~(np.isnan(values) | np.isnan(rating))
    pair, count = np.stack([values[both], rating[both]]), int(both.sum())
    if count < _LEAST_RATED or not np.ptp(pair, axis=1).all():
        return None
    found: dict[str, Any] = {"n": count}
    # Ranks make Fisher's variance about 6% larger.
    for name, data, variance in (("pearson", pair, 1), ("spearman", rankdata(pair, axis=1), 1.06)):
        value, margin = float(np.corrcoef(data)[0, 1]), 1.96 * np.sqrt(variance / (count - 3))
        centre = np.arctanh(np.clip(value, -1 + 1e-12, 1 - 1e-12))
        found[name] = {"value": value, "ci95": np.tanh([centre - margin, centre + margin]).tolist()}
    return found


def _distribution(term: Floats, counts: Floats) -> dict[str, Any]:
    known = ~np.isnan(term)
    papers, bounds = np.histogram(term[known], _BINS)
    return {
        "known": int(known.sum()),
        "zero": float(np.mean(counts[known] == 0)),
        "median": float(np.median(counts[known])),
        "most": float(counts[known].max()),
        "bounds": bounds.tolist(),
        "papers": papers.tolist(),
    }


def _points(rating: Floats, weight: Floats) -> list[list[float]]:
    both = np.flatnonzero(~(np.isnan(rating) | np.isnan(weight)))
    rows = np.random.default_rng(0).permutation(both)[:_MOST_POINTS]
    return [rating[rows].tolist(), weight[rows].round(3).tolist()]
