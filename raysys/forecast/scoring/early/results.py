"""The figure that counts a published paper's early citations, and its backtest."""

from dataclasses import dataclass, field

from pydantic import Field

from raysys.forecast.measurements import Difference
from raysys.forecast.scoring.results import Score
from raysys.records import Record


@dataclass(frozen=True)
class EarlyFigure:
    citations: int
    age_months: int | None
    """When they were counted."""
    citations_percentile: float | None = None
    """From 0 to 100: of that count, among the corpus's papers at the same age."""
    percentile: float | None = None
    """From 0 to 100: of the citations forecast to come, among papers in their first year."""
    why_not: str | None = None
    """Why there are no percentiles."""


@dataclass(frozen=True)
class PublishedScore(Score):
    """The score of a paper that came with a citation count. The count has no say in the rest."""

    early_citations: EarlyFigure = field(kw_only=True)


class EarlyBacktest(Record):
    """Spearman correlations with the citations that papers gained after they were counted."""

    papers: int
    text: float
    citations: float = Field(description="Of the early citations for their age, alone.")
    combined: float
    over_text: Difference
    over_citations: Difference
    trust: str = Field(description="The backtest in plain words.")
