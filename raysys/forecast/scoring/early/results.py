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
    """From 0 to 100: of the citations forecast to come, among papers of the same age."""
    why_not: str | None = None
    """Why there are no percentiles."""


@dataclass(frozen=True)
class PublishedScore(Score):
    """The score of a paper that came with a citation count. The count has no say in the rest."""

    early_citations: EarlyFigure = field(kw_only=True)


class AgeBacktest(Record):
    """Spearman correlations with the citations that papers gained after they were counted."""

    year: int = Field(description="Of the papers' age: 1 is under twelve months.")
    papers: int
    text: float
    citations: float = Field(description="Of the early citations for their age, alone.")
    citations_ci95: list[float]
    combined: float
    over_text: Difference
    over_citations: Difference


class EarlyBacktest(Record):
    dated_by: str
    ages: list[AgeBacktest]
    trust: str = Field(description="The backtest in plain words.")
