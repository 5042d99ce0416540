"""Each topic's share of the field over time, and the call that it is rising or fading."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from raysys.forecast.data.field import Calendar
from raysys.forecast.data.impact import join_small_periods, period_starts
from raysys.forecast.trends.topics import NO_TOPIC, SPAN
from raysys.stats import Floats, Indices

FEWEST_IN_PERIOD = 20
_CLEAR = 1.96
_TO = "\N{EN DASH}"


@dataclass(frozen=True)
class Periods:
    unit: str
    """`year`, or `quarter` in a young field; `period` if the latest had to be joined."""
    labels: list[str]
    number: Indices
    """Each paper's period."""

    @classmethod
    def of(cls, calendar: Calendar) -> "Periods":
        """A year with too few papers joins the next. At the end, it joins the one before."""
        months = period_starts(calendar.days, calendar.year_only)
        starts, step, sizes = np.unique(months, return_inverse=True, return_counts=True)
        by_year = not (starts % 12).any()
        numbers, full = join_small_periods(sizes, FEWEST_IN_PERIOD)
        is_joined = (np.bincount(numbers)[:full][-2 * SPAN :] > 1).any()
        number = np.minimum(numbers, max(full - 1, 0))
        names = [f"{1970 + m // 12}" + ("" if by_year else f" Q{m % 12 // 3 + 1}") for m in starts]
        labels = [between(list(compress(names, number == own))) for own in np.unique(number)]
        return cls(
            "period" if is_joined else "year" if by_year else "quarter", labels, number[step]
        )


def between(labels: list[str]) -> str:
    """One label for consecutive periods."""
    ends = labels[0].partition(_TO)[0], labels[-1].rpartition(_TO)[2]
    return _TO.join(dict.fromkeys(ends))


@dataclass(frozen=True)
class Counts:
    papers: Floats
    """By topic and then by period."""
    totals: Floats
    """The field's papers in each period, with those that are in no topic."""

    @classmethod
    def of(cls, topic: Indices, period: Indices, topics: int) -> "Counts":
        """`topic` is as `Topics.assign` gives it."""
        periods = int(period.max()) + 1
        cells = np.bincount(
            (topic * periods + period)[topic != NO_TOPIC], minlength=topics * periods
        )
        return cls(cells.reshape(topics, periods) * 1.0, np.bincount(period) * 1.0)

    def __getitem__(self, periods: slice) -> "Counts":
        return Counts(self.papers[:, periods], self.totals[periods])

    @property
    def span(self) -> int:
        """`SPAN`, or as much of it as the periods allow. With 0 there is no growth to measure."""
        return min(SPAN, len(self.totals) // 2)

    def share(self) -> Floats:
        return np.asarray(self.papers.sum(axis=1) / self.totals.sum())

    def growth(self) -> Floats:
        """The relative change of share. A topic that had no papers gains 1 for each it has now."""
        now, before = self[-self.span :], self[-2 * self.span : -self.span]
        at_old_share = before.share() * now.totals.sum()
        gained = now.papers.sum(axis=1) - at_old_share
        return np.asarray(gained / np.where(at_old_share > 0, at_old_share, 1))

    def trend(self, time: Floats) -> Floats:
        """The Cochran-Armitage z of each topic's share against `time`, a number for each period."""
        centred, share = time - np.average(time, weights=self.totals), self.share()
        variance = share * (1 - share) * (self.totals @ centred**2)
        return np.asarray(self.papers @ centred / np.sqrt(np.maximum(variance, 1e-12)))

    def calls(self) -> Indices:
        """1 for rising and -1 for fading, where the trend is clear and growth agrees; else 0."""
        z = self[-2 * self.span :].trend(np.arange(2.0 * self.span))
        is_clear = (np.abs(z) >= _CLEAR) & (z * self.growth() > 0)
        return np.asarray(np.sign(z) * is_clear, np.int64)
