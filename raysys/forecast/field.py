"""A corpus as arrays, and the views of it that forecasters are given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from raysys.config.settings import ImpactSettings
from raysys.forecast.encoder import Vectors
from raysys.forecast.impact import Floats, Indices, cohort_percentile, cohorts, impact_weight

Mask = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class Papers:
    """All that is known of a paper or draft when it is scored. Days count from 1970."""

    texts: pa.Array
    vectors: Vectors
    days: Floats


@dataclass(frozen=True)
class History(Papers):
    """Papers to learn from, oldest first. Each has a weight."""

    weight: Floats
    year_only: Mask
    edges: Indices
    """Two rows: the earlier paper, and the later one that it inspired."""
    counted_on: float

    def standing(self) -> Floats:
        return cohort_percentile(self.weight, cohorts(self.days, self.year_only, self.counted_on))


@dataclass(frozen=True)
class Calendar:
    """The first and last day on which each paper may have appeared, in order of the last."""

    start: Floats
    end: Floats
    year_only: Mask
    counted: Mask
    """Whether the paper has any impact signal."""
    counted_on: float

    @property
    def days(self) -> Floats:
        return np.asarray(np.floor((self.start + self.end) / 2))

    def before(self, day: float) -> Mask:
        return np.asarray(self.counted & (self.end < day))

    def within(self, first_day: float, day_after: float) -> Mask:
        """A paper dated by year or month counts only if the whole of that period is inside."""
        return np.asarray(self.before(day_after) & (self.start >= first_day))


@dataclass(frozen=True)
class Field:
    calendar: Calendar
    texts: pa.Array
    vectors: Vectors
    signals: dict[str, Floats]
    edges: Indices

    def without(self, hidden: Mask) -> "Field":
        """Papers whose counts are unknown are in no history."""
        counted = self.calendar.counted & ~hidden
        return replace(self, calendar=replace(self.calendar, counted=counted))

    def papers(self, chosen: Mask) -> Papers:
        rows = _rows(chosen)
        texts = self.texts[rows] if isinstance(rows, slice) else self.texts.take(rows)
        return Papers(texts, self.vectors[rows], self.calendar.days[rows])

    def history(self, chosen: Mask, impact: ImpactSettings) -> History:
        """Nothing in it depends on a paper that is not chosen."""
        papers = self.papers(chosen)
        renumbered = np.cumsum(chosen) - 1
        return History(
            papers.texts,
            papers.vectors,
            papers.days,
            weight=impact_weight({n: s[chosen] for n, s in self.signals.items()}, impact),
            year_only=self.calendar.year_only[chosen],
            edges=renumbered[self.edges[:, chosen[self.edges].all(axis=0)]],
            counted_on=self.calendar.counted_on,
        )


def day_number(day: Any) -> float:
    return float(np.datetime64(day, "D").astype(np.int64))


def _rows(chosen: Mask) -> slice | Indices:
    """A slice where the rows are adjacent, so that nothing is copied."""
    rows = np.flatnonzero(chosen)
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return rows
