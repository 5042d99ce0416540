"""FAME's objectives and score. Equation numbers are the paper's; its sums are means here."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from raysys.stats import Floats, Indices

_TINY = 1e-16


def spine_loss(z: Tensor, spine: Tensor) -> Tensor:
    """Equation 4: a paper stays near its topic's spine at the time it appeared."""
    return (z - spine).square().sum(dim=-1).mean()


def inspiration_loss(
    earlier: Tensor, later: Tensor, momentum: Tensor, margin: float, softness: float
) -> Tensor:
    """Equation 5: the step from a paper to one it inspired is short and follows the momentum."""
    if not len(earlier):
        return earlier.sum()
    jump = later - earlier
    misalignment = torch.relu(margin - _cosine(jump, momentum, softness))
    return (misalignment + jump.square().sum(dim=-1)).mean()


def vanguard_loss(score: Tensor, leads: Tensor, margin: Tensor) -> Tensor:
    """Equation 6: papers that lead their neighbourhood point forwards, and the others do not."""
    return torch.relu(torch.where(leads, margin - score, score)).mean()


def graded_vanguard_loss(score: Tensor, target: Tensor, trust: Tensor) -> Tensor:
    """In place of equation 6: a paper points forwards by as much as it leads its cohort."""
    return (trust * (score - target).square()).sum() / trust.sum()


def impact_score(z: Tensor, spine: Tensor, momentum: Tensor, softness: float) -> Tensor:
    """Equation 8: how well a paper's offset from the spine agrees with where the spine is going."""
    return _cosine(z - spine, momentum, softness)


def _cosine(step: Tensor, momentum: Tensor, softness: float) -> Tensor:
    """The cosine, as if the step also went `softness` along an axis that no spine moves on.

    torch's own divides the vectors and not their product, which is slower to differentiate.
    """
    step_square = ((step * step).sum(dim=-1) + softness**2).clamp(min=_TINY)
    momentum_square = (momentum * momentum).sum(dim=-1).clamp(min=_TINY)
    return (step * momentum).sum(dim=-1) / (step_square * momentum_square).sqrt()


def vanguard_margin(weight: Floats, base: float) -> Floats:
    return np.asarray(base + (1 - base) * (weight - weight.min()) / (np.ptp(weight) or 1))


def neighbourhood_median(weight: Floats, topic: Indices, time: Floats, width: float) -> Floats:
    """m_i: the median raw weight of the papers of i's topic that are within `width` of it."""

    class Windows(pd.api.indexers.BaseIndexer):  # type: ignore[misc]
        def get_window_bounds(
            self, num_values: int, min_periods: int, center: bool, closed: str, step: int
        ) -> tuple[Indices, Indices]:
            times = self.index_array
            return times.searchsorted(times - width), times.searchsorted(times + width, "right")

    median = np.empty(len(weight))
    for label in np.unique(topic):
        members = np.flatnonzero(topic == label)
        members = members[np.argsort(time[members], kind="stable")]
        windows = pd.Series(weight[members]).rolling(Windows(time[members]), min_periods=1)
        median[members] = windows.median().to_numpy()
    return median
