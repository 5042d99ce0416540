"""The impact signals' distributions, and how they agree with ratings (figure 4 and table 2)."""

import numpy as np
from scipy.stats import rankdata

from raysys.corpus.ratings import Ratings
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.data.impact import cohort_percentile, cohorts, signal_term
from raysys.forecast.measurements import Measurement
from raysys.records import Record
from raysys.stats import Floats

_BINS, _LEAST_RATED, _MOST_POINTS = 30, 10, 400


class Distribution(Record):
    """A signal's counts, and a histogram of its term of the impact weight."""

    known: int
    zero: float
    median: float
    most: float
    bounds: list[float]
    papers: list[int]


class Correlation(Record):
    n: int
    pearson: Measurement
    spearman: Measurement


class RatingResult(Record):
    correlations: dict[str, Correlation | None]
    points: list[list[float]]


class SignalsStudy(Record):
    distributions: dict[str, Distribution]
    ratings: dict[str, RatingResult]


def signals(backtest: Backtest, ratings: Ratings | None) -> SignalsStudy:
    corpus, weight = backtest.corpus, backtest.evaluator.truth
    terms = {
        name: signal_term(counts, getattr(backtest.settings.impact, name))
        for name, counts in corpus.signals.items()
        if not np.isnan(counts).all()
    }
    calendar, percentile = corpus.calendar, np.full(len(weight), np.nan)
    counted = calendar.counted
    cohort = cohorts(calendar.days[counted], calendar.year_only[counted], calendar.counted_on)
    percentile[counted] = cohort_percentile(weight[counted], cohort)
    measures = terms | {"impact weight": weight, "percentile in cohort": percentile}
    rated = {
        name: RatingResult(
            correlations={m: correlation(values, rating) for m, values in measures.items()},
            points=_points(rating, weight),
        )
        for name, rating in (ratings.values if ratings else {}).items()
    }
    distributions = {name: _distribution(terms[name], corpus.signals[name]) for name in terms}
    return SignalsStudy(distributions=distributions, ratings=rated)


def correlation(values: Floats, rating: Floats) -> Correlation | None:
    """Correlations with Fisher's intervals; None if too few have both, or either is constant."""
    both = ~(np.isnan(values) | np.isnan(rating))
    pair, count = np.stack([values[both], rating[both]]), int(both.sum())
    if count < _LEAST_RATED or not np.ptp(pair, axis=1).all():
        return None

    def fisher(data: Floats, variance: float) -> Measurement:
        value, margin = np.corrcoef(data)[0, 1], 1.96 * np.sqrt(variance / (count - 3))
        centre = np.arctanh(np.clip(value, -1 + 1e-12, 1 - 1e-12))
        return Measurement(value=value, ci95=np.tanh([centre - margin, centre + margin]).tolist())

    # Ranks make Fisher's variance about 6% larger.
    return Correlation(
        n=count, pearson=fisher(pair, 1), spearman=fisher(rankdata(pair, axis=1), 1.06)
    )


def _distribution(term: Floats, counts: Floats) -> Distribution:
    known = ~np.isnan(term)
    papers, bounds = np.histogram(term[known], _BINS)
    return Distribution(
        known=known.sum(),
        zero=np.mean(counts[known] == 0),
        median=np.median(counts[known]),
        most=counts[known].max(),
        bounds=bounds.tolist(),
        papers=papers.tolist(),
    )


def _points(rating: Floats, weight: Floats) -> list[list[float]]:
    both = np.flatnonzero(~(np.isnan(rating) | np.isnan(weight)))
    rows = np.random.default_rng(0).permutation(both)[:_MOST_POINTS]
    return [rating[rows].tolist(), weight[rows].round(3).tolist()]
