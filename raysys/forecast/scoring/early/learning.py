"""Learns how to weigh a paper's text score against its early citations.

A *case* is a paper of a past window, seen at the end of one of its first three calendar years. Its
text was scored by a model of the papers and citations before that window. What is forecast is the
citations that it gained afterwards, so the early ones are no part of the truth.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from raysys.forecast.backtest.evaluator import WindowScores
from raysys.forecast.data.field import Field, Mask
from raysys.forecast.data.impact import (
    DAYS_A_YEAR,
    cohort_percentile,
    maturity,
    month_numbers,
    normal_score,
)
from raysys.forecast.data.labels import YEARLY, DatedCitations, year_end
from raysys.forecast.data.windows import Window
from raysys.forecast.scoring.early.peers import Peers
from raysys.stats import Floats, Indices, spearman
from raysys.workspace.folder import Tensors

YOUNGEST_YEARS, OLDEST_YEARS = 0.25, 3
PREFIX = "early."
_LEAST_DAYS_AFTER = 180
_FEWEST_IN_COHORT = 20
_YEARS_OF_PEERS = 3
_PRIOR = np.array([0.4, 0.0, 0.0, 1.0])
"""The weights before any case has had a say: a usual text score's slope for a paper of no age, and
its citations alone for one of great age."""
_PENALTY = 25.0


class Obstacle(IntEnum):
    """Why nothing was learnt. The numbers are stored."""

    UNDATED = 1
    UNLIKE_COUNTS = 2
    HORIZON = 3
    TOO_FEW = 4


@dataclass(frozen=True)
class Cases:
    rows: Indices
    day: Floats
    """When the early citations were counted."""
    age: Floats
    text: Floats
    """In standard deviations of its window's scores."""
    early: Floats
    """Its standing by `Peers`."""

    def __getitem__(self, chosen: Mask) -> "Cases":
        return Cases(**{name: values[chosen] for name, values in vars(self).items()})

    @property
    def cohort(self) -> Indices:
        """A number for the cases that share a day and a year of age."""
        return np.asarray(self.day * OLDEST_YEARS + self.age // 1, np.int64)

    def gained(self, dated: DatedCitations, until: float) -> Floats:
        """The citations of each after its day, up to and including `until`."""
        gained = dated.before(until + 1)[self.rows]
        for day in np.unique(self.day):
            gained[self.day == day] -= dated.before(day + 1)[self.rows[self.day == day]]
        return gained


@dataclass(frozen=True)
class EarlyModel:
    weights: Floats
    peers: Peers
    """On the scale of the corpus's counts, which is the scale of those that a user gives."""
    cases: Cases
    combined: Floats
    """Each case's forecast, by weights that were learnt from what was known on its day."""
    gained: Floats

    def forecast(self, text: float, early: float, age: float) -> float:
        """In standard deviations of the forecasts of papers of that age.

        The spread follows from the weights. That of the cases' own forecasts would be too narrow,
        since most papers are tied at no citations from inside a corpus.
        """
        of_text, of_early = combine(self.weights, np.eye(2)[0], np.eye(2)[1], np.full(2, age))
        peers = self.cases[self.cases.age // 1 == age // 1]
        agreement = spearman(peers.text, peers.early, np.ones((1, len(peers.text))))[0]
        variance = of_text**2 + of_early**2 + 2 * agreement * of_text * of_early
        return float((of_text * text + of_early * early) / np.sqrt(variance))

    def tensors(self) -> Tensors:
        arrays = {name: getattr(self, name) for name in ("weights", "combined", "gained")}
        arrays |= vars(self.peers) | vars(self.cases)
        return {PREFIX + name: np.ascontiguousarray(own) for name, own in arrays.items()}

    @classmethod
    def from_tensors(cls, arrays: Tensors) -> "EarlyModel":
        own = {name.removeprefix(PREFIX): values for name, values in arrays.items()}
        peers = Peers(own["ages"], own["counts"])
        cases = Cases(own["rows"], own["day"], own["age"], own["text"], own["early"])
        return cls(own["weights"], peers, cases, own["combined"], own["gained"])


def early_tensors(
    field: Field, tested: Mapping[Window, WindowScores], is_live: bool, horizon: int | None
) -> Tensors:
    """What a model stores: an `EarlyModel`, or the `Obstacle` to one.

    `is_live` says that the scores are of models that knew only the citations made by each cutoff.
    """
    if field.dated is None:
        obstacle = Obstacle.UNDATED
    elif horizon:
        obstacle = Obstacle.HORIZON
    elif not is_live:
        obstacle = Obstacle.TOO_FEW if field.dated.source == YEARLY else Obstacle.UNLIKE_COUNTS
    elif model := learn(field, field.dated, tested):
        return model.tensors()
    else:
        obstacle = Obstacle.TOO_FEW
    return {f"{PREFIX}obstacle": np.array([obstacle.value])}


def learn(
    field: Field, dated: DatedCitations, tested: Mapping[Window, WindowScores]
) -> EarlyModel | None:
    """None if no window has enough papers whose later citations are known."""
    parts = list(_cases(field, dated, tested))
    if not parts:
        return None
    cases = Cases(**{key: np.concatenate([vars(p)[key] for p in parts]) for key in vars(parts[0])})
    combined = np.empty(len(cases.rows))
    for day in np.unique(cases.day):
        weights, own = fit_weights(cases[cases.day < day], dated, day), cases[cases.day == day]
        combined[cases.day == day] = combine(weights, own.text, own.early, own.age)
    calendar = field.calendar
    if dated.source == YEARLY:
        peers = peers_on(field, dated, calendar.counted_on)
    else:  # citations from inside the corpus are far fewer than those that a database counts
        peers = Peers.of(calendar, [(calendar.counted_on, field.signals["citations"])])
    weights = fit_weights(cases, dated, dated.until)
    return EarlyModel(weights, peers, cases, combined, cases.gained(dated, dated.until))


def combine(weights: Floats, text: Floats, early: Floats, age: Floats) -> Floats:
    return np.asarray(_features(text, early, age) @ weights)


def peers_on(field: Field, dated: DatedCitations, day: float) -> Peers:
    """From the counts on this day, and at the ends of the years just before it."""
    earlier = year_end(month_numbers(np.array([day])) // 12 - np.arange(1, _YEARS_OF_PEERS))
    return Peers.of(field.calendar, [(own, dated.before(own + 1)) for own in (day, *earlier)])


def _cases(
    field: Field, dated: DatedCitations, tested: Mapping[Window, WindowScores]
) -> Iterator[Cases]:
    """A cohort at a time."""
    rows = np.concatenate([own.papers for own in tested.values()])
    scores = (own.scores[0] for own in tested.values())
    text = np.concatenate([(own - own.mean()) / (own.std() or 1) for own in scores])
    published = field.calendar.days[rows]
    years = month_numbers(published) // 12
    for day in year_end(np.arange(years.min(), years.max() + OLDEST_YEARS)):
        if day + _LEAST_DAYS_AFTER > dated.until:
            return
        age, peers = (day - published) / DAYS_A_YEAR, peers_on(field, dated, day)
        counts = dated.before(day + 1)[rows]
        seen = Cases(rows, np.full(len(rows), day), age, text, counts)
        for year in range(OLDEST_YEARS):
            own = seen[(age >= YOUNGEST_YEARS) & (age // 1 == year) & dated.covered[rows]]
            if len(own.rows) >= _FEWEST_IN_COHORT and len(peers.ages):
                yield replace(own, early=peers.standing(own.early, own.age))


def fit_weights(cases: Cases, dated: DatedCitations, until: float) -> Floats:
    """Ridge regression towards the prior, of each case's rank in its cohort by later citations."""
    truth = normal_score(cohort_percentile(cases.gained(dated, until), cases.cohort))
    x = _features(cases.text, cases.early, cases.age)
    for cohort in np.unique(cases.cohort):
        x[cases.cohort == cohort] -= x[cases.cohort == cohort].mean(axis=0)
    gram = x.T @ x + _PENALTY * np.eye(len(_PRIOR))
    return np.asarray(np.linalg.solve(gram, x.T @ truth + _PENALTY * _PRIOR))


def _features(text: Floats, early: Floats, age: Floats) -> Floats:
    """Each signal has a weight for the young and one for the old, and age mixes the two."""
    old = maturity(-age * DAYS_A_YEAR, 0)
    return np.stack([text * (1 - old), text * old, early * (1 - old), early * old], axis=1)
