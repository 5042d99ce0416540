"""Citations with dates: what was known on a day, and what came within a paper's first years."""

from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from raysys.forecast.data.impact import month_numbers
from raysys.stats import Floats, Indices

YEARLY, INSIDE = "yearly counts", "citations from inside the corpus"


@dataclass(frozen=True)
class DatedCitations:
    """Entry `i` says that `paper[i]` had gained `count[i]` more citations by `day[i]`."""

    source: str
    paper: Indices
    day: Floats
    count: Floats
    covered: npt.NDArray[np.bool_]
    """The papers whose citations are dated."""
    until: float
    """The last day on which a citation could have been seen."""

    @classmethod
    def yearly(cls, counts: pa.ListArray, counted_on: float) -> "DatedCitations":
        """A year's count is known only when the year is over."""
        entries = counts.flatten()
        years = entries.field("year").to_numpy().astype(np.int64) - 1970
        return cls(
            YEARLY,
            paper=pc.list_parent_indices(counts).to_numpy(),
            day=np.minimum(year_end(years), counted_on),
            count=entries.field("count").to_numpy().astype(np.float32),
            covered=counts.is_valid().to_numpy(zero_copy_only=False),
            until=counted_on,
        )

    @classmethod
    def inside(cls, references: pa.ListArray, end: Floats) -> "DatedCitations":
        cited = references.flatten().to_numpy()
        lengths = pc.list_value_length(references).fill_null(0).to_numpy()
        day = np.repeat(end.astype(np.float32), lengths)
        count, covered = np.ones(len(cited), np.float32), np.ones(len(end), bool)
        return cls(INSIDE, cited, day, count, covered, float(end.max()))

    def before(self, day: float) -> Floats:
        """Each paper's count; NaN where its citations have no dates."""
        known = self.day < day
        counts = np.bincount(self.paper[known], self.count[known], len(self.covered))
        return np.where(self.covered, counts, np.nan)

    def within(self, years: int, published: Floats) -> "DatedCitations":
        """The citations up to the end of the `years`-th calendar year after each paper's own."""
        kept = self.day <= horizon_end(published, years)[self.paper]
        return replace(self, paper=self.paper[kept], day=self.day[kept], count=self.count[kept])


def horizon_end(published: Floats, years: int) -> Floats:
    return year_end(month_numbers(published) // 12 + years)


def year_end(years: Indices) -> Floats:
    """The last day of each year, given in years since 1970."""
    return np.asarray((years + 1).astype("M8[Y]").astype("M8[D]").astype(np.float64) - 1)
