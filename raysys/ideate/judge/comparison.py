"""Base, SFT and RL compared goal by goal. In every array, NaN is missing and never "no"."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np
from scipy import stats

from raysys.forecast.measurements import (
    Measurement,
)
from raysys.records import Record
from raysys.stats import Floats, bootstrap, interval

BySource = Mapping[str, Floats]
"""One value for each goal."""

CONTRASTS = (("rl", "sft"), ("rl", "base"), ("sft", "base"))
LIKE_LENGTH = 1.25
_RESAMPLES = 2000


class GoalMean(Measurement):
    """A mean over the `n` goals that have a value."""

    n: int


class ScoreGap(GoalMean):
    length_matched: GoalMean


class ScoreComparison(Record):
    base: GoalMean
    sft: GoalMean
    rl: GoalMean
    differences: dict[str, ScoreGap]


class VerdictRates(Record):
    """Section 6.2: RGCW is the mean of z (y + 1), and nRGCW its sum over the sum of y + 1."""

    impact_rate: GoalMean
    rgcw: GoalMean
    nrgcw: GoalMean


class PolicyRates(VerdictRates):
    count: int
    missing: int


class RatesGap(VerdictRates):
    length_matched: GoalMean


class VerdictComparison(Record):
    base: PolicyRates
    sft: PolicyRates
    rl: PolicyRates
    differences: dict[str, RatesGap]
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


def compare_scores(scores: BySource, words: BySource) -> ScoreComparison:
    gaps = {
        name: ScoreGap(**dict(estimate(gap)), length_matched=matched)
        for name, gap, matched in _contrasts(scores, words)
    }
    return ScoreComparison(**{s: estimate(own) for s, own in scores.items()}, differences=gaps)


def compare_verdicts(verdicts: BySource, labels: Floats, words: BySource) -> VerdictComparison:
    def weighted(values: Floats) -> dict[str, GoalMean]:
        return {"rgcw": estimate(values * (labels + 1)), "nrgcw": estimate(values, labels + 1)}

    rates = {
        source: PolicyRates(
            impact_rate=share(own),
            **weighted(own),
            count=(own == 1).sum(),
            missing=np.isnan(own).sum(),
        )
        for source, own in verdicts.items()
    }
    gaps = {
        name: RatesGap(impact_rate=estimate(gap), **weighted(gap), length_matched=matched)
        for name, gap, matched in _contrasts(verdicts, words)
    }
    return VerdictComparison(**rates, differences=gaps, patterns=patterns(verdicts))


def patterns(verdicts: BySource) -> dict[str, int]:
    """Table 5, in full: goals by which sources passed. A goal with a missing verdict is in none."""
    found, table = {}, np.stack(list(verdicts.values()), axis=1)
    for passed in sorted(product((0, 1), repeat=len(verdicts)), key=sum):
        name = "+".join(source for source, yes in zip(verdicts, passed, strict=True) if yes)
        found[name or "none"] = int((table == passed).all(axis=1).sum())
    return found


def majority(verdicts: Sequence[Floats]) -> Floats:
    """Yes takes more than half of all judges. It is missing where missing votes would decide."""
    votes = np.stack(verdicts)
    yes, no, half = (votes == 1).sum(axis=0), (votes == 0).sum(axis=0), len(votes) / 2
    return np.where(yes > half, 1.0, np.where(no >= half, 0.0, np.nan))


def agreement(judges: Mapping[str, Floats]) -> list[Agreement]:
    """Cohen's kappa for each pair. It is None if both always give one and the same answer."""
    found = []
    for (first, x), (second, y) in combinations(judges.items(), 2):
        both = ~np.isnan(x + y)
        if both.any():
            x, y = x[both], y[both]
            same, chance = np.mean(x == y), x.mean() * y.mean() + (1 - x.mean()) * (1 - y.mean())
            kappa = float((same - chance) / (1 - chance)) if chance < 1 else None
            found.append(Agreement(judges=[first, second], same=same, kappa=kappa, n=len(x)))
    return found


def _contrasts(values: BySource, words: BySource) -> Iterator[tuple[str, Floats, GoalMean]]:
    """Each contrast's name, its gap on each goal, and the mean gap where lengths are alike."""
    for a, b in CONTRASTS:
        alike = np.maximum(words[a], words[b]) <= LIKE_LENGTH * np.minimum(words[a], words[b])
        yield f"{a}-{b}", (gap := values[a] - values[b]), estimate(gap[alike])
