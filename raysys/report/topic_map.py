"""The layout of the map of topics through time, which `topics` in views.html draws."""

from collections.abc import Sequence
from datetime import date
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.results import Score, best_first
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_MOST_YEARS = 6
_MOST_ROWS, _RECENT_PERIODS = 20, 5
_MARGIN = 4
_STRONGEST = 0.3
_NEUTRAL, _BELOW, _ABOVE = (236, 236, 236), (194, 87, 26), (31, 95, 168)


class Circle(NamedTuple):
    """One topic's papers in one period, and their mean percentile in impact, from 0 to 1."""

    period: date
    papers: int
    percentile: float
    x: float
    """As a percentage of the width."""
    size: float
    """The radius, as a share of the largest."""
    colour: str


class Row(NamedTuple):
    topic: str
    circles: list[Circle]
    drafts: list[Score]


class TopicMap(NamedTuple):
    rows: list[Row]
    years: dict[int, float]
    """The years that are labelled, and where."""
    left_out: int
    """The topics that have no row."""


def topic_map(workspace: Workspace, model: Manifest, drafts: Sequence[Score]) -> TopicMap:
    """A row for each topic that is large of late or has a draft. The youngest is on top."""
    timeline = workspace.folder(model).read_table("timeline.parquet")
    cells = timeline.sort_by([("papers", "descending")]).to_pylist()
    periods = sorted({cell["period"] for cell in cells})
    first, last = date(periods[0].year, 1, 1), periods[-1]

    def x(day: date) -> float:
        return _MARGIN + (100 - 2 * _MARGIN) * (day - first).days / max((last - first).days, 1)

    drafts, names = best_first(drafts), ModelSummary.of(model).topics
    rows = [Row(name, [], [draft for draft in drafts if draft.topic == name]) for name in names]
    recent_papers = np.zeros(len(rows))
    for cell in cells:
        period, papers, percentile = cell["period"], cell["papers"], cell["standing"]
        size = sqrt(papers / cells[0]["papers"])
        circle = Circle(period, papers, percentile, x(period), size, _colour(percentile))
        rows[cell["topic"]].circles.append(circle)
        if period in periods[-_RECENT_PERIODS:]:
            recent_papers[cell["topic"]] += papers
    largest = np.argsort(-recent_papers, kind="stable")[:_MOST_ROWS]
    shown = [row for n, row in enumerate(rows) if row.drafts or (row.circles and n in largest)]
    shown.sort(key=_mean_position, reverse=True)
    years = range(last.year, first.year - 1, -1)
    labelled = years[:: ceil(len(years) / _MOST_YEARS)]
    return TopicMap(shown, {y: x(date(y, 1, 1)) for y in labelled}, len(rows) - len(shown))


def _mean_position(row: Row) -> float:
    papers = sum(circle.papers for circle in row.circles)
    return sum(circle.x * circle.papers for circle in row.circles) / max(papers, 1)


def _colour(percentile: float) -> str:
    strength = min(abs(percentile - 0.5) / _STRONGEST, 1)
    ends = zip(_NEUTRAL, _ABOVE if percentile > 0.5 else _BELOW, strict=True)
    return "#" + bytes(round(pale + strength * (full - pale)) for pale, full in ends).hex()
