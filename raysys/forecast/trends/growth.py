"""Each topic's share of the field over time, and the test of whether it has changed."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.stats import false_discovery_control, hypergeom

from raysys.forecast.data.field import Calendar
from raysys.forecast.data.impact import join_small_periods, period_starts
from raysys.stats import Floats, Indices

FEWEST_IN_PERIOD, FEWEST_TESTED = 20, 10
LEVEL = 0.05
_SHORTEST_SPAN, _LONGEST_SPAN, _ENOUGH_IN_SPAN = 3, 5, 1000
_LEAST_RATIO = 1.25
"""In a large field nearly every share changes beyond chance, and most too little to matter."""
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
        is_joined = (np.bincount(numbers)[:full][-2 * _LONGEST_SPAN :] > 1).any()
        number = np.minimum(numbers, max(full - 1, 0))
        names = [f"{1970 + m // 12}" + ("" if by_year else f" Q{m % 12 // 3 + 1}") for m in starts]
        labels = [between(list(compress(names, number == period))) for period in np.unique(number)]
        unit = "year" if by_year else "quarter"
        return cls("period" if is_joined else unit, labels, number[step])


def between(labels: list[str]) -> str:
    """One label for consecutive periods."""
    ends = labels[0].partition(_TO)[0], labels[-1].rpartition(_TO)[2]
    return _TO.join(dict.fromkeys(ends))


@dataclass(frozen=True)
class Counts:
    papers: Indices
    """By topic and then by period."""
    totals: Indices
    """The field's papers in each period."""

    @property
    def span(self) -> int:
        """The latest periods, which are set against as many before. A small field needs more."""
        enough = int(self.totals[::-1].cumsum().searchsorted(_ENOUGH_IN_SPAN)) + 1
        return min(max(enough, _SHORTEST_SPAN), _LONGEST_SPAN, len(self.totals) // 2)

    def in_spans(self) -> tuple[Indices, Indices]:
        """Each topic's papers in the earlier span and in the latest."""
        return _span_sums(self.papers, self.span)

    def growth(self) -> Floats:
        """The relative change of share. A topic that had no papers gains 1 for each it has now."""
        (before, now), (all_before, all_now) = self.in_spans(), _span_sums(self.totals, self.span)
        at_old_share = before * all_now / all_before
        return np.asarray((now - at_old_share) / np.where(before > 0, at_old_share, 1))

    def p_values(self) -> Floats:
        """Of an unchanged share: Fisher's exact test, two-sided, with the mid-p correction."""
        (before, now), (all_before, all_now) = self.in_spans(), _span_sums(self.totals, self.span)
        by_chance = hypergeom(all_before + all_now, before + now, all_now)
        smaller_tail = np.minimum(by_chance.cdf(now), by_chance.sf(now - 1))
        return np.asarray(np.clip(2 * smaller_tail - by_chance.pmf(now), 0, 1))


def _span_sums(by_period: Indices, span: int) -> tuple[Indices, Indices]:
    return by_period[..., -2 * span : -span].sum(axis=-1), by_period[..., -span:].sum(axis=-1)


def directions(members: Counts, nearby: Counts, with_phrase: Counts) -> Indices:
    """1 for each topic that is rising, -1 if it is fading, and 0 if the counts do not say.

    Papers that only crossed the border to a neighbouring topic change `members`, but not `nearby`.
    """
    is_clear = np.zeros(len(members.papers), bool)
    if not members.span:
        return is_clear.astype(np.int64)
    before, now = members.in_spans()
    is_tested = before + now >= FEWEST_TESTED
    is_clear[is_tested] = false_discovery_control(members.p_values()[is_tested]) < LEVEL
    growth = members.growth()
    is_rising = (1 + growth >= _LEAST_RATIO) & (now > before)  # not just as others shrink
    is_clear &= is_rising | (1 + growth <= 1 / _LEAST_RATIO)
    is_clear &= (nearby.p_values() < LEVEL) & (nearby.growth() * growth > 0)
    is_clear &= with_phrase.growth() * growth > 0
    return np.asarray(np.sign(growth) * is_clear, np.int64)
