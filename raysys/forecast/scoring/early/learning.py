"""What a model keeps on early citations: counts by age, and past papers to test the figure on.

A *case* is a paper of a past window, seen on the last day of the year in which it appeared. Its
text was scored by a model of the papers and citations before that window. What is forecast is the
citations that it gained afterwards, so the early ones are no part of the truth.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from raysys.forecast.backtest.evaluator import WindowScores
from raysys.forecast.data.field import Calendar, Field
from raysys.forecast.data.impact import DAYS_A_YEAR, join_small_periods, month_numbers, normal_score
from raysys.forecast.data.labels import YEARLY, DatedCitations, year_end
from raysys.forecast.data.windows import Window
from raysys.forecast.measurements import Difference
from raysys.forecast.scoring.early.results import EarlyBacktest
from raysys.stats import Floats, bootstrap, interval, spearman
from raysys.workspace.folder import Tensors

YOUNGEST_YEARS, OLDEST_YEARS = 0.25, 1
FEWEST_CASES = 100
_PREFIX = "early."
_LEAST_DAYS_AFTER = 180
_FEWEST_IN_YEAR = 20
_YEARS_OF_PEERS, _OLDEST_PEER_YEARS = 3, 1.5
_BAND_YEARS, _FEWEST_IN_BAND, _QUANTILES = 0.25, 30, 200
_RESAMPLES = 1000
_EVEN_AT_YEARS = 0.4
"""The age at which a paper's text and its citations weigh alike."""


def combine(text: Floats, early: Floats, age: Floats) -> Floats:
    """A mean of two standard scores, in which the citations weigh more as the paper ages."""
    return np.asarray((_EVEN_AT_YEARS * text + age * early) / (_EVEN_AT_YEARS + age))


@dataclass(frozen=True)
class Peers:
    """Counts in bands of age. A band is three months, or as many more as fill it."""

    ages: Floats
    """Each band's median age in years, rising. There may be no band."""
    counts: Floats
    """A row of evenly spaced quantiles for each band."""

    @classmethod
    def of(cls, calendar: Calendar, counted: Sequence[tuple[float, Floats]]) -> "Peers":
        """`counted` has some days, each with every paper's count on that day, or NaN."""
        seen = []
        for day, counts in counted:
            age = (day - calendar.days) / DAYS_A_YEAR
            known = (age > 0) & (age < _OLDEST_PEER_YEARS) & ~np.isnan(counts)
            seen.append(np.stack([age[known], counts[known]]))
        age, count = np.concatenate(seen, axis=1)
        _, step, sizes = np.unique(age // _BAND_YEARS, return_inverse=True, return_counts=True)
        labels, full = join_small_periods(sizes, _FEWEST_IN_BAND)
        band = np.minimum(labels, full - 1)[step]
        members = [band == label for label in range(full)]
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        quantiles = [np.quantile(count[rows], levels, method="inverted_cdf") for rows in members]
        return cls(
            np.array([np.median(age[rows]) for rows in members]),
            np.reshape(quantiles, (full, _QUANTILES)),
        )

    def covers(self, age: float) -> bool:
        return bool(len(self.ages) and abs(age - np.clip(age, *self.ages[[0, -1]])) <= _BAND_YEARS)

    def normal_ranks(self, counts: Floats, ages: Floats) -> Floats:
        """The normal score of each count's rank, interpolated between the bands around its age."""
        ranks = np.zeros(len(counts))
        for band, unit in zip(self.counts, np.eye(len(self.ages)), strict=True):
            below = (band.searchsorted(counts) + band.searchsorted(counts, "right")) / 2
            rank = normal_score((below + 0.5) / (len(band) + 1))
            ranks += np.interp(ages, self.ages, unit) * rank
        return ranks


@dataclass(frozen=True)
class Cases:
    day: Floats
    """When the early citations were counted."""
    age: Floats
    text: Floats
    """In standard deviations of its window's scores."""
    early: Floats
    """From `Peers.normal_ranks`."""
    gained: Floats

    def backtest(self) -> EarlyBacktest:
        """Text and citations together beside each alone, on the same papers and resamples."""
        years = [self.day == day for day in np.unique(self.day)]
        rules = self.text, self.early, combine(self.text, self.early, self.age)

        def correlations(copies: Floats) -> Floats:
            """Within years, each of which counts for its size."""
            each = [[spearman(r[y], self.gained[y], copies[:, y]) for r in rules] for y in years]
            return np.asarray(np.average(each, axis=0, weights=np.sum(years, axis=1))).T

        text, citations, combined = correlations(np.ones((1, len(self.day))))[0]
        samples = bootstrap(correlations, len(self.day), _RESAMPLES)
        leads = samples[:, 2:] - samples
        return EarlyBacktest(
            papers=len(self.day),
            text=text,
            citations=citations,
            combined=combined,
            over_text=Difference(difference=combined - text, ci95=interval(leads[:, 0])),
            over_citations=Difference(difference=combined - citations, ci95=interval(leads[:, 1])),
            trust=f"For {len(self.day):,} past papers in their first year, text and early "
            f"citations together agreed with later citations at Spearman {combined:z.2f}, against "
            f"{text:z.2f} for the text alone and {citations:z.2f} for the citations alone.",
        )


def early_tensors(
    field: Field, tested: Mapping[Window, WindowScores], is_live: bool, horizon: int | None
) -> Tensors:
    """Nothing, unless the corpus has yearly counts and there are cases.

    `is_live` says that the scores are of models that knew only the citations made by each cutoff.
    """
    dated = field.dated
    if dated is None or dated.source != YEARLY or horizon or not is_live:
        return {}
    years = list(_cases(field, dated, tested))
    if not years:
        return {}
    arrays = {key: np.concatenate([vars(year)[key] for year in years]) for key in vars(years[0])}
    arrays |= vars(_peers_on(field, dated, field.calendar.counted_on))
    return {_PREFIX + key: np.ascontiguousarray(values) for key, values in arrays.items()}


def read_early(arrays: Tensors) -> tuple[Cases, Peers] | None:
    """None if the model has too few cases for a test."""
    is_young = arrays.get(f"{_PREFIX}age", np.empty(0)) < OLDEST_YEARS
    if is_young.sum() < FEWEST_CASES:
        return None
    cases = Cases(*(arrays[_PREFIX + column.name][is_young] for column in fields(Cases)))
    return cases, Peers(arrays[f"{_PREFIX}ages"], arrays[f"{_PREFIX}counts"])


def _peers_on(field: Field, dated: DatedCitations, day: float) -> Peers:
    """From the counts on this day, and at the ends of the years just before it."""
    earlier = year_end(month_numbers(np.array([day])) // 12 - np.arange(1, _YEARS_OF_PEERS))
    return Peers.of(field.calendar, [(end, dated.before(end + 1)) for end in (day, *earlier)])


def _cases(
    field: Field, dated: DatedCitations, tested: Mapping[Window, WindowScores]
) -> Iterator[Cases]:
    """A year at a time."""
    rows = np.concatenate([window.papers for window in tested.values()])
    scores = (window.scores[0] for window in tested.values())
    text = np.concatenate([(score - score.mean()) / (score.std() or 1) for score in scores])
    published, totals = field.calendar.days[rows], dated.before(np.inf)[rows]
    seen_on = year_end(month_numbers(published) // 12)
    age = (seen_on - published) / DAYS_A_YEAR
    is_case = (age >= YOUNGEST_YEARS) & dated.covered[rows]
    is_case &= seen_on + _LEAST_DAYS_AFTER <= dated.until
    for day in np.unique(seen_on[is_case]):
        year, peers = is_case & (seen_on == day), _peers_on(field, dated, day)
        if year.sum() >= _FEWEST_IN_YEAR and len(peers.ages):
            counts = dated.before(day + 1)[rows[year]]
            early = peers.normal_ranks(counts, age[year])
            yield Cases(seen_on[year], age[year], text[year], early, totals[year] - counts)
