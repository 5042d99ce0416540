"""Sources of ideas, compared goal by goal. In every array, NaN is missing and never "no"."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, compress, product
from typing import Generic, TypeVar

import numpy as np
from scipy import stats

from raysys.forecast.measurements import Measurement
from raysys.records import Record
from raysys.stats import Floats, bootstrap, interval

BySource = Mapping[str, Floats]
"""One value for each goal."""
Contrasts = Mapping[str, tuple[str, str]]
"""By the name of each difference: a source, and the one that is subtracted from it."""
Mean = TypeVar("Mean")
Gap = TypeVar("Gap")

POLICIES = ("base", "sft", "rl")
LIKE_LENGTH = 1.25
_RESAMPLES = 2000


class GoalMean(Measurement):
    """A mean over the `n` goals that have a value."""

    n: int


class ScoreGap(GoalMean):
    length_matched: GoalMean


class VerdictRates(Record):
    """Section 6.2: RGCW is the mean of z (y + 1), and nRGCW its sum over the sum of y + 1."""

    impact_rate: GoalMean
    rgcw: GoalMean
    nrgcw: GoalMean


class SourceRates(VerdictRates):
    count: int
    missing: int


class RatesGap(VerdictRates):
    length_matched: GoalMean


class Comparison(Record, Generic[Mean, Gap]):
    """`means` is by source. A policy's is also given under the policy's name."""

    means: dict[str, Mean]
    base: Mean | None = None
    sft: Mean | None = None
    rl: Mean | None = None
    differences: dict[str, Gap]


class ScoreComparison(Comparison[GoalMean, ScoreGap]):
    pass


class VerdictComparison(Comparison[SourceRates, RatesGap]):
    patterns: dict[str, int]
    audit: dict[str, GoalMean] = {}
    """The share of each kind of altered idea that passed. The majority has no audit."""


class Agreement(Record):
    judges: list[str]
    same: float
    kappa: float | None
    n: int


def estimate(values: Floats, weights: Floats | None = None) -> GoalMean:
    """A mean and its 95% interval, by resampling goals. Fewer than two give no interval."""
    known = ~np.isnan(values)
    values, weights = values[known], np.ones(known.sum()) if weights is None else weights[known]
    if len(values) < 2:
        return GoalMean(value=values[0] if len(values) else None, ci95=None, n=len(values))
    terms = np.stack([values * weights, weights], axis=1)
    sums, sizes = bootstrap(lambda copies: copies @ terms, len(values), _RESAMPLES).T
    ci95 = interval(sums[sizes > 0] / sizes[sizes > 0])
    return GoalMean(value=np.average(values, weights=weights), ci95=ci95, n=len(values))


def share(verdicts: Floats) -> GoalMean:
    """The share of yes, with Wilson's interval, which does not vanish when all verdicts agree."""
    count, known = int(np.nansum(verdicts)), int((~np.isnan(verdicts)).sum())
    if not known:
        return GoalMean(value=None, ci95=None, n=0)
    bounds = stats.binomtest(count, known).proportion_ci(method="wilson")
    return GoalMean(value=count / known, ci95=list(bounds), n=known)


def compare_scores(scores: BySource, words: BySource, contrasts: Contrasts) -> ScoreComparison:
    means = {source: estimate(values) for source, values in scores.items()}
    gaps = {
        name: ScoreGap(**dict(estimate(gap)), length_matched=matched)
        for name, gap, matched in _gaps(scores, words, contrasts)
    }
    return ScoreComparison(means=means, differences=gaps, **_of_policies(means))


def compare_verdicts(
    verdicts: BySource, labels: Floats, words: BySource, contrasts: Contrasts
) -> VerdictComparison:
    def weighted(values: Floats) -> dict[str, GoalMean]:
        return {"rgcw": estimate(values * (labels + 1)), "nrgcw": estimate(values, labels + 1)}

    means = {}
    for source, votes in verdicts.items():
        counts = {"count": (votes == 1).sum(), "missing": np.isnan(votes).sum()}
        means[source] = SourceRates(impact_rate=share(votes), **weighted(votes), **counts)
    gaps = {
        name: RatesGap(impact_rate=estimate(gap), **weighted(gap), length_matched=matched)
        for name, gap, matched in _gaps(verdicts, words, contrasts)
    }
    return VerdictComparison(
        means=means, differences=gaps, patterns=patterns(verdicts), **_of_policies(means)
    )


def patterns(verdicts: BySource) -> dict[str, int]:
    """Table 5, in full: goals by which sources passed. A goal with a missing verdict is in none."""
    counts, table = {}, np.stack(list(verdicts.values()), axis=1)
    for passed in sorted(product((0, 1), repeat=len(verdicts)), key=sum):
        name = "+".join(compress(verdicts, passed)) or "none"
        counts[name] = int((table == passed).all(axis=1).sum())
    return counts


def majority(verdicts: Sequence[Floats]) -> Floats:
    """Yes takes more than half of all judges. It is missing where missing votes would decide."""
    votes = np.stack(verdicts)
    yes, no, half = (votes == 1).sum(axis=0), (votes == 0).sum(axis=0), len(votes) / 2
    return np.where(yes > half, 1.0, np.where(no >= half, 0.0, np.nan))


def agreement(judges: Mapping[str, Floats]) -> list[Agreement]:
    """Cohen's kappa for each pair. It is None if both always give one and the same answer."""
    pairs = []
    for (first, x), (second, y) in combinations(judges.items(), 2):
        both = ~np.isnan(x + y)
        if both.any():
            x, y = x[both], y[both]
            same, chance = np.mean(x == y), x.mean() * y.mean() + (1 - x.mean()) * (1 - y.mean())
            kappa = float((same - chance) / (1 - chance)) if chance < 1 else None
            pairs.append(Agreement(judges=[first, second], same=same, kappa=kappa, n=len(x)))
    return pairs


def _gaps(
    values: BySource, words: BySource, contrasts: Contrasts
) -> Iterator[tuple[str, Floats, GoalMean]]:
    """Each contrast's name, its gap on each goal, and the mean gap where lengths are alike."""
    for name, (a, b) in contrasts.items():
        gap = values[a] - values[b]
        alike = np.maximum(words[a], words[b]) <= LIKE_LENGTH * np.minimum(words[a], words[b])
        yield name, gap, estimate(gap[alike])


def _of_policies(means: Mapping[str, Mean]) -> dict[str, Mean]:
    return {source: mean for source, mean in means.items() if source in POLICIES}
