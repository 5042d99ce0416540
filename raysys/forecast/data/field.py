"""A corpus as arrays, and the views of it that forecasters are given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.forecasting import ImpactSettings
from raysys.errors import UserError
from raysys.forecast.data.impact import cohort_percentile, cohorts, impact_weight
from raysys.forecast.data.labels import DatedCitations
from raysys.forecast.data.texts import PackedTexts
from raysys.stats import Floats, Indices, Vectors

Mask = npt.NDArray[np.bool_]

REFERENCES = pa.list_(pa.int32())
_BLOCK = 8192


@dataclass(frozen=True)
class Papers:
    """All that is known of a paper or draft when it is scored. Days count from 1970."""

    texts: pa.Array
    vectors: Vectors
    days: Floats
    titles: pa.Array
    """Each is how its text starts, or is empty."""
    references: pa.ListArray
    """The rows of the field that each cites; null where that is unknown."""

    def take(self, rows: slice | Indices) -> "Papers":
        texts, titles, references = (
            column[rows] if isinstance(rows, slice) else column.take(rows)
            for column in (self.texts, self.titles, self.references)
        )
        return Papers(texts, self.vectors[rows], self.days[rows], titles, references)

    def without_references(self) -> "Papers":
        return replace(self, references=pa.nulls(len(self.texts), REFERENCES))


@dataclass(frozen=True)
class PaperStore:
    """The columns of `Papers` for a whole field. A large field's vectors are in half precision."""

    texts: PackedTexts
    vectors: Floats
    days: Floats
    titles: pa.Array
    references: pa.ListArray

    def take(self, rows: Indices) -> Papers:
        texts, titles, cited = (c.take(rows) for c in (self.texts, self.titles, self.references))
        return Papers(texts, self.vectors_of(rows), self.days[rows], titles, cited)

    def vectors_of(self, rows: Indices) -> Vectors:
        return self.vectors[rows].astype(np.float32, copy=False)


@dataclass(frozen=True)
class History:
    """Papers to learn from, oldest first, each with a weight. They are copied only when taken."""

    store: PaperStore
    rows: Indices
    """Where each is in the field."""
    weight: Floats
    year_only: Mask
    edges: Indices
    """Two rows: the earlier paper, and the later one that it inspired."""
    counted_on: float

    @cached_property
    def days(self) -> Floats:
        return self.store.days[self.rows]

    @cached_property
    def vectors(self) -> Vectors:
        return self.vectors_of(slice(None))

    def take(self, rows: slice | Indices) -> Papers:
        return self.store.take(self.rows[rows])

    def vectors_of(self, rows: slice | Indices) -> Vectors:
        return self.store.vectors_of(self.rows[rows])

    def vector_blocks(self, papers: int | None = None) -> Iterator[tuple[slice, Vectors]]:
        """The places and vectors of the first `papers`, or of all, a few thousand at a time."""
        count = len(self.rows[:papers])
        for start in range(0, count, _BLOCK):
            block = slice(start, min(start + _BLOCK, count))
            yield block, self.vectors_of(block)

    def percentiles(self) -> Floats:
        """Each paper's rank by weight in its cohort, between 0 and 1."""
        return cohort_percentile(self.weight, cohorts(self.days, self.year_only, self.counted_on))

    def citations(self, papers: int | None = None) -> Indices:
        """Every citation among the first `papers`, or among all, in two rows as for `edges`.

        They are in the order of the citing papers.
        """
        rows, lists = self.rows[:papers], self.store.references
        place = np.full(len(lists), -1, np.int32)
        place[rows] = np.arange(len(rows))
        cited = place[lists.flatten().to_numpy()]
        citing = np.repeat(place, pc.list_value_length(lists).fill_null(0).to_numpy())
        kept = (cited >= 0) & (citing >= 0)
        cited, citing = cited[kept], citing[kept]
        return np.stack([cited, citing])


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
    texts: PackedTexts
    vectors: Floats
    signals: dict[str, Floats]
    edges: Indices
    titles: pa.Array
    references: pa.ListArray
    dated: DatedCitations | None

    def without(self, hidden: Mask) -> "Field":
        """The field without the counts of `hidden` papers, which keeps them out of training."""
        counted = self.calendar.counted & ~hidden
        return replace(self, calendar=replace(self.calendar, counted=counted))

    @property
    def store(self) -> PaperStore:
        days = self.calendar.days
        return PaperStore(self.texts, self.vectors, days, self.titles, self.references)

    def papers(self, chosen: Mask) -> Papers:
        return self.store.take(np.flatnonzero(chosen))

    def history(
        self, chosen: Mask, impact: ImpactSettings, known_on: float | None = None
    ) -> History:
        """The chosen papers as training data, in which nothing depends on any other paper.

        With `known_on`, its labels are the citations made before that day.
        """
        chosen, weight = labelled(chosen, self.signals, self.dated, impact, known_on)
        renumbered = np.cumsum(chosen) - 1
        return History(
            store=self.store,
            rows=np.flatnonzero(chosen),
            weight=weight,
            year_only=self.calendar.year_only[chosen],
            edges=renumbered[self.edges[:, chosen[self.edges].all(axis=0)]],
            counted_on=min(self.calendar.counted_on, np.inf if known_on is None else known_on),
        )


def labelled(
    chosen: Mask,
    signals: dict[str, Floats],
    dated: DatedCitations | None,
    impact: ImpactSettings,
    known_on: float | None,
) -> tuple[Mask, Floats]:
    """Those of the chosen papers that have a label, and their weights."""
    if known_on is not None:
        assert dated is not None
        chosen, signals = chosen & dated.covered, {"citations": dated.before(known_on)}
        if not chosen.any():
            raise UserError("No paper before a cutoff has yearly counts: choose later --cutoffs.")
    return chosen, impact_weight({name: s[chosen] for name, s in signals.items()}, impact)


def day_number(day: Any) -> float:
    return float(np.datetime64(day, "D").astype(np.int64))
