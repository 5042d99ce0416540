"""Rank metrics and their bootstrap intervals.

Each metric takes `copies`, of shape (resamples, papers): how often each paper is in each resample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from raysys.forecast.impact import Floats, Indices

_CELLS_AT_ONCE = 2**20


def spearman(score: Floats, truth: Floats, copies: Floats) -> Floats:
    """Zero where either side is constant, since it then orders nothing."""
    size = copies.sum(axis=1, keepdims=True)
    x, y = (
        above + (tied - size) / 2 for above, tied in (_order(score, copies), _order(truth, copies))
    )
    spread = np.sqrt((copies * x * x).sum(axis=1) * (copies * y * y).sum(axis=1))
    return np.asarray((copies * x * y).sum(axis=1) / np.where(spread > 0, spread, 1))


def top_overlap(score: Floats, truth: Floats, copies: Floats, k: int) -> Floats:
    """The share of the `k` highest scored that are among the true top `k`; ties break at random."""
    picked, best = (
        np.clip((k - above) / np.maximum(tied, 1), 0, 1)
        for above, tied in (_order(score, copies), _order(truth, copies))
    )
    return np.asarray((copies * picked * best).sum(axis=1) / k)


METRICS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "spearman": spearman,
    "top5": lambda score, truth, copies: top_overlap(score, truth, copies, min(5, len(score))),
    "top10_precision": lambda score, truth, copies: top_overlap(
        score, truth, copies, max(1, round(len(score) / 10))
    ),
}


@dataclass(frozen=True)
class Trial:
    """One forecaster on one window."""

    papers: Indices
    truth: Floats
    scores: list[Floats]
    """One array for each seed."""

    def measure(self, metric: str, copies: Floats | None = None) -> Floats:
        """Of shape (seeds, resamples); without `copies`, each paper counts once."""
        copies = np.ones((1, len(self.truth))) if copies is None else copies
        return np.stack([METRICS[metric](score, self.truth, copies) for score in self.scores])


def resampled(trials: Sequence[Trial], resamples: int) -> dict[str, Floats]:
    """Each metric's mean over windows and seeds, in each resample.

    Papers are resampled (a Poisson bootstrap), once for all windows, which may overlap. Trials of
    the same papers get the same resamples, so two forecasters' results can be subtracted.
    """
    papers = np.unique(np.concatenate([trial.papers for trial in trials]))
    places = [np.searchsorted(papers, trial.papers) for trial in trials]
    draw = np.random.default_rng(0)
    step = max(1, _CELLS_AT_ONCE // len(papers))
    means: dict[str, list[float]] = {metric: [] for metric in METRICS}
    for done in range(0, resamples, step):
        copies = draw.poisson(size=(min(step, resamples - done), len(papers))).astype(np.float64)
        for metric, values in means.items():
            pairs = zip(trials, places, strict=True)
            by_window = [trial.measure(metric, copies[:, at]).mean(axis=0) for trial, at in pairs]
            values.extend(np.mean(by_window, axis=0))
    return {metric: np.array(values) for metric, values in means.items()}


def interval(samples: Floats) -> list[float]:
    """The middle 95%."""
    return list(np.quantile(samples, [0.025, 0.975]).tolist())


def _order(values: Floats, copies: Floats) -> tuple[Floats, Floats]:
    """For each paper, the copies with a higher value, and those with the same value."""
    order = np.argsort(-values, kind="stable")
    _, starts, group = np.unique(-values[order], return_index=True, return_inverse=True)
    tied = np.add.reduceat(copies[:, order], starts, axis=1)
    group_of_paper = group[np.argsort(order)]
    return (tied.cumsum(axis=1) - tied)[:, group_of_paper], tied[:, group_of_paper]
