"""Measured values with 95% intervals, as every evaluation reports them."""

from typing import Any, Self

import numpy as np
import numpy.typing as npt

from raysys.records import Record
from raysys.stats import Floats, Indices

UNCLEAR = "no clear difference"


class Measurement(Record):
    value: float | None
    ci95: list[float] | None


class Difference(Record):
    """One metric less another. The interval is paired: both saw the same resamples."""

    difference: float
    ci95: list[float]


class ReliabilityBin(Record):
    """Statements of about the same probability, and the share of them that came true."""

    stated: float
    observed: float
    n: int

    @classmethod
    def each(cls, stated: Floats, came_true: npt.NDArray[np.bool_], group: Indices) -> list[Self]:
        bins = (group == number for number in np.unique(group))
        return [cls(stated=stated[b].mean(), observed=came_true[b].mean(), n=b.sum()) for b in bins]


def mean_interval(values: npt.NDArray[Any], ddof: int = 0) -> list[float]:
    """The 95% interval of the mean, by the normal approximation."""
    mean, margin = float(values.mean()), float(1.96 * values.std(ddof=ddof) / np.sqrt(len(values)))
    return [mean - margin, mean + margin]


def direction(ci95: list[float], above: str = "better", below: str = "worse") -> str:
    """A word for the side of zero on which the whole interval lies."""
    return above if ci95[0] > 0 else below if ci95[1] < 0 else UNCLEAR
