"""The layout of the map of topics through time, which `topics` in views.html draws."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from math import sqrt

from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.results import Score, best_first
from raysys.records import Record
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_MOST_YEARS = 6
_MOST_ROWS, _RECENT_PERIODS = 20, 5
_MARGIN = 4
_STRONGEST = 0.3
_NEUTRAL, _BELOW, _ABOVE = (236, 236, 236), (194, 87, 26), (31, 95, 168)


class Cell(Record):
    """One topic's papers in one period: a row of a model's timeline."""

    topic: int
    period: date
    papers: int
    standing: float


@dataclass(frozen=True)
class Circle:
    cell: Cell
    x: float
    """As a percentage of the width."""
    size: float
    """The radius, as a share of the largest."""
    colour: str


@dataclass(frozen=True)
class Row:
    topic: str
    circles: list[Circle]
    drafts: list[Score]


@dataclass(frozen=True)
class TopicMap:
    rows: list[Row]
    years: dict[int, float]
    """The years that are labelled, and where."""
    left_out: int
    """The topics that have no row."""


def topic_map(workspace: Workspace, model: Manifest, drafts: Sequence[Score]) -> TopicMap:
    """A row for each topic that is large of late or has a draft. The youngest is on top."""
    timeline = workspace.folder(model).read_table("timeline.parquet")
    cells, names = [Cell(**row) for row in timeline.to_pylist()], ModelSummary.of(model).topics
    first = date(min(cell.period for cell in cells).year, 1, 1)
    last, most = max(cell.period for cell in cells), max(cell.papers for cell in cells)

    def x(day: date) -> float:
        return _MARGIN + (100 - 2 * _MARGIN) * (day - first).days / max((last - first).days, 1)

    rows = [Row(name, [], []) for name in names]
    for cell in sorted(cells, key=lambda cell: -cell.papers):
        circle = Circle(cell, x(cell.period), sqrt(cell.papers / most), _colour(cell.standing))
        rows[cell.topic].circles.append(circle)
    for draft in best_first(drafts):
        if draft.topic in names:
            rows[names.index(draft.topic)].drafts.append(draft)
    largest = _largest_lately(cells)
    shown = [row for number, row in enumerate(rows) if row.drafts or number in largest]
    shown.sort(key=_mean_position, reverse=True)
    years = range(last.year, first.year - 1, -1)
    labelled = years[:: -(-len(years) // _MOST_YEARS)]
    return TopicMap(shown, {y: x(date(y, 1, 1)) for y in labelled}, len(rows) - len(shown))


def _largest_lately(cells: list[Cell]) -> set[int]:
    latest, papers = sorted({cell.period for cell in cells})[-_RECENT_PERIODS:], Counter[int]()
    for cell in cells:
        papers[cell.topic] += cell.papers if cell.period in latest else 0
    return {topic for topic, _ in papers.most_common(_MOST_ROWS)}


def _mean_position(row: Row) -> float:
    papers = sum(circle.cell.papers for circle in row.circles)
    return sum(circle.x * circle.cell.papers for circle in row.circles) / max(papers, 1)


def _colour(standing: float) -> str:
    strength = min(abs(standing - 0.5) / _STRONGEST, 1)
    ends = zip(_NEUTRAL, _ABOVE if standing > 0.5 else _BELOW, strict=True)
    return "#" + bytes(round(pale + strength * (full - pale)) for pale, full in ends).hex()
