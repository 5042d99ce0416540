"""A backtest's metrics, on each window and in each bootstrap resample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from raysys.stats import Floats, Indices, bootstrap, spearman, top_overlap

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

    def means(copies: Floats) -> Floats:
        pairs = list(zip(trials, places, strict=True))
        found = [
            [t.measure(name, copies[:, at]).mean(axis=0) for t, at in pairs] for name in METRICS
        ]
        return np.asarray(np.mean(found, axis=1).T)

    return dict(zip(METRICS, bootstrap(means, len(papers), resamples).T, strict=True))
