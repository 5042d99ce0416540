"""From CORN's logits to classes and rewards, and how well those agree with the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit

from raysys.forecast.measurements import ReliabilityBin
from raysys.ideate.data.labels import CLASSES
from raysys.records import Record
from raysys.stats import Floats, Indices, bootstrap, spearman

Cuts = list[float] | None

MAX_REWARD = 5.0
_TOP = len(CLASSES) - 1
_LEVELS = np.arange(len(CLASSES))
_RESAMPLES = 1000
_BINS = 10
_LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Scale:
    """CORN's logits as a rising function of a score for each of its tasks, or of one for all."""

    slope: float
    offsets: list[float]

    @classmethod
    def fit(cls, scores: Floats, truth: Indices) -> Self:
        """Minimises CORN's loss. Each class also gets one example at the mean score."""
        from scipy.optimize import minimize

        mean, spread = float(scores.mean()), float(scores.std()) or 1.0
        standard = np.pad((scores - mean) / spread, [(0, len(_LEVELS)), (0, 0)])

        def loss(weights: Floats) -> float:
            return corn_loss(weights[0] * standard + weights[1:], np.append(truth, _LEVELS))

        bounds = [(_LEAST_SLOPE, None), *[(None, None)] * _TOP]
        slope, *offsets = minimize(loss, np.ones(len(_LEVELS)), bounds=bounds).x.tolist()
        return cls(slope / spread, [offset - slope * mean / spread for offset in offsets])

    def logits(self, scores: Floats) -> Floats:
        return np.asarray(self.slope * scores.astype(np.float64) + self.offsets)


def corn_loss(logits: Floats, truth: Indices) -> float:
    """The mean loss over CORN's tasks, of which each pair has those up to its class."""
    above, reached = truth[:, None] > _LEVELS[:-1], truth[:, None] >= _LEVELS[:-1]
    return float(np.logaddexp(0, np.where(above, -logits, logits))[reached].mean())


def chance_above(logits: Floats) -> Floats:
    """The probability of a class above each of the first four, of shape (pairs, 4)."""
    return np.asarray(np.cumprod(expit(logits.astype(np.float64)), axis=1))


def probabilities(above: Floats) -> Floats:
    return np.asarray(-np.diff(above, axis=1, prepend=1, append=0))


def expected_class(above: Floats) -> Floats:
    return np.asarray(above.sum(axis=1))


def predicted_class(above: Floats, cuts: Cuts = None) -> Indices:
    """The class by where its expectation falls among `cuts`; without them, by CORN's own rule."""
    if cuts is None:
        return np.asarray((above > 0.5).sum(axis=1))
    return np.searchsorted(cuts, expected_class(above)).astype(np.int64)


def cuts_by(rule: str, above: Floats, truth: Indices) -> Cuts:
    """Cuts that predict each class as often as it occurs, or none if the `rule` is CORN's own."""
    if rule == "corn":
        return None
    at_most = np.mean(truth[:, None] <= _LEVELS[:-1], axis=0)
    cuts = np.quantile(expected_class(above), at_most)
    return list(np.select([at_most == 0, at_most == 1], [-1, _TOP], cuts).tolist())


def percentiles(above: Floats) -> list[float]:
    """The expected class at each whole percentile, from 0 to 100."""
    return list(np.quantile(expected_class(above), np.linspace(0, 1, 101)).tolist())


def reward(above: Floats, discrete: bool, cuts: Cuts = None) -> Floats:
    """The reward of equation 11: the class, scaled to run from 0 to 5."""
    level = predicted_class(above, cuts) if discrete else expected_class(above)
    return np.asarray(level / _TOP * MAX_REWARD)


def kappa(predicted: Floats, truth: Floats, copies: Floats) -> Floats:
    """Quadratic weighted kappa, which needs only the first two moments of each side."""

    def mean(values: Floats) -> Floats:
        return np.asarray(copies @ values / np.maximum(copies.sum(axis=1), 1))

    by_chance = mean(predicted**2) + mean(truth**2) - 2 * mean(predicted) * mean(truth)
    squared_error = mean((predicted - truth) ** 2)
    return np.where(by_chance > 1e-12, 1 - squared_error / np.maximum(by_chance, 1e-12), 0)


Metric = Callable[[Floats, Floats, Floats], Floats]
AGREEMENTS: dict[str, Metric] = {"spearman": spearman, "qwk": kappa}


def point(metric: Metric, values: Any, truth: Any) -> float:
    return float(metric(values * 1.0, truth * 1.0, np.ones((1, len(truth))))[0])


class ClassMetrics(Record):
    """The paper's metrics of the predicted class, and Spearman of the scores, which do not tie."""

    n: int
    accuracy: float
    mae: float
    within_one: float
    spearman: float
    qwk: float
    spearman_of_scores: float | None
    class_mae: list[float | None]
    confusion: list[list[int]]


class Reliability(Record):
    bins: list[ReliabilityBin]
    error: float


def class_metrics(predicted: Indices, truth: Indices, scores: Floats | None = None) -> ClassMetrics:
    error = np.abs(predicted.astype(np.int64) - truth)
    confusion = np.zeros((len(CLASSES),) * 2, np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    return ClassMetrics(
        n=len(truth),
        accuracy=np.mean(error == 0),
        mae=error.mean(),
        within_one=np.mean(error <= 1),
        **{name: point(metric, predicted, truth) for name, metric in AGREEMENTS.items()},
        spearman_of_scores=None if scores is None else point(spearman, scores, truth),
        class_mae=[error[truth == k].mean() if k in truth else None for k in _LEVELS],
        confusion=confusion.tolist(),
    )


def resampled(metric: Metric, values: Any, truth: Any) -> Floats:
    return bootstrap(partial(metric, values * 1.0, truth * 1.0), len(truth), _RESAMPLES)


def calibration(above: Floats, truth: Indices) -> Reliability:
    """Sets the stated chance of each claim "the class is above k" against how often it held."""
    stated, held = above.ravel(), (truth[:, None] > _LEVELS[:-1]).ravel()
    bins = ReliabilityBin.each(stated, held, np.minimum((stated * _BINS).astype(int), _BINS - 1))
    error = sum(abs(group.stated - group.observed) * group.n for group in bins) / len(stated)
    return Reliability(bins=bins, error=error)
