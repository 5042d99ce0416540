"""Counting and describing each topic's papers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysys.config.forecasting import ImpactSettings
from raysys.corpus.clean.dates import Published
from raysys.forecast.data.field import Field, Mask
from raysys.forecast.data.impact import maturity, normal_score
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.topics import assign
from raysys.forecast.library.links import link
from raysys.forecast.measurements import Measurement, mean_interval
from raysys.forecast.topics.finding import Topics
from raysys.forecast.trends.growth import Counts, Periods, directions
from raysys.forecast.trends.results import Direction, ListedPaper, Topic
from raysys.stats import Floats, Indices

_DIRECTIONS: dict[int, Direction] = {1: "rising", 0: "unclear", -1: "fading"}
_ORDER = list(_DIRECTIONS.values())
_BLOCK, _FEWEST_FOR_IMPACT = 8192, 5


class Census(NamedTuple):
    """Each paper's topic and its cosine with that centre, and three counts of each topic."""

    topic: Indices
    closeness: Floats
    members: Counts
    nearby: Counts
    """The papers near its centre, whichever topic they are in."""
    with_phrase: Counts


def take_census(topics: Topics, vectors: Floats, period: Indices) -> Census:
    topic, totals = assign(vectors, topics.centroids), np.bincount(period)
    closeness = np.empty(len(vectors))
    members, nearby = np.zeros((2, len(topics.each), len(totals)), np.int64)
    np.add.at(members, (topic, period), 1)
    for start in range(0, len(vectors), _BLOCK):
        block = slice(start, start + _BLOCK)
        cosines = topics.cosines(vectors[block])
        closeness[block] = cosines.max(axis=1)
        paper, centre = np.nonzero(cosines >= topics.reach)
        np.add.at(nearby, (centre, period[block][paper]), 1)
    with_phrase = np.array([np.bincount(period[t.seeds], None, len(totals)) for t in topics.each])
    counts = (Counts(papers, totals) for papers in (members, nearby, with_phrase))
    return Census(topic, closeness, *counts)


class Listing:
    """Papers' impact among those of their age, and the papers that a result lists."""

    def __init__(self, corpus: Corpus, field: Field, impact: ImpactSettings) -> None:
        calendar, counted = field.calendar, field.calendar.counted
        self.retracted: Mask = np.array(corpus.column("retracted").fill_null(False), bool)
        self._percentile: Floats = np.full(len(counted), np.nan)
        if counted.any():
            self._percentile[counted] = field.history(counted, impact).standing()
        self._merit = normal_score(self._percentile) * maturity(calendar.days, calendar.counted_on)
        self._papers = corpus.index.select(["id", "title", "published", "precision", "citations"])
        for name in ("doi", "aliases", "survey"):
            self._papers = self._papers.append_column(name, corpus.column(name))

    def impact(self, rows: Indices) -> Measurement:
        known = 100 * self._percentile[rows][~np.isnan(self._percentile[rows])]
        if len(known) < _FEWEST_FOR_IMPACT:
            return Measurement(value=None, ci95=None)
        bounds = np.clip(mean_interval(known, ddof=1), 0, 100).round(1).tolist()
        return Measurement(value=round(float(known.mean()), 1), ci95=bounds)

    def key_papers(self, rows: Indices, closeness: Floats, count: int) -> list[ListedPaper]:
        """Those with most impact in the half nearest the centre, where young counts weigh less."""
        rows = rows[~self.retracted[rows]]
        central = rows[np.argsort(-closeness[rows], kind="stable")][: max(len(rows) // 2, count)]
        return self._listed(central[np.argsort(-self._merit[central], kind="stable")][:count])

    def _listed(self, rows: Indices) -> list[ListedPaper]:
        papers = self._papers.take(pa.array(rows, pa.int64())).to_pylist()
        return [
            ListedPaper(
                id=paper["id"],
                title=paper["title"] or paper["id"],
                published=str(Published(paper["published"], paper["precision"])),
                citations=paper["citations"],
                url=link(paper["id"], paper["doi"], paper["aliases"], paper["title"]),
                survey=bool(paper["survey"]),
                percentile=None if np.isnan(percentile) else round(100 * float(percentile), 1),
            )
            for paper, percentile in zip(papers, self._percentile[rows], strict=True)
        ]


def describe(
    topics: Topics, census: Census, periods: Periods, listing: Listing, key_papers: int
) -> list[Topic]:
    """Rising topics come first and fading ones last."""
    counts, described = census.members, []
    calls, span = directions(counts, census.nearby, census.with_phrase), counts.span
    for number, topic in enumerate(topics.each):
        rows = np.flatnonzero(census.topic == number)
        age = len(periods.labels) - 1 - periods.number[rows]
        described.append(
            Topic(
                name=topic.name,
                phrase=topic.phrase,
                keywords=topic.keywords,
                papers=len(rows),
                recent_papers=int((age < max(span, 1)).sum()),
                growth=round(float(counts.growth()[number]), 3) if calls[number] else None,
                direction=_DIRECTIONS[calls[number]],
                impact=listing.impact(rows),
                recent_impact=listing.impact(rows[age < max(2 * span, 1)]),
                by_period=counts.papers[number].tolist(),
                key_papers=listing.key_papers(rows, census.closeness, key_papers),
            )
        )
    return sorted(described, key=lambda t: (_ORDER.index(t.direction), -(t.growth or 0)))
