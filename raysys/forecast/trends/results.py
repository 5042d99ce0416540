"""What `trends` stores and shows."""

from typing import Literal

from pydantic import Field

from raysys.forecast.measurements import Difference, Measurement
from raysys.records import Record

Direction = Literal["rising", "fading", "unclear"]


class ListedPaper(Record):
    id: str
    title: str
    published: str
    citations: int | None
    url: str | None
    survey: bool
    percentile: float | None = Field(description="Of its impact, among papers of its age.")


class Topic(Record):
    name: str
    phrase: str = Field(description="The words of its titles that it was found by.")
    keywords: list[str] = Field(description="Other phrases that set its papers apart.")
    emerging: bool = Field(description="Whether it is a small topic of the newest papers.")
    papers: int
    recent_papers: int
    growth: float | None = Field(description="The change in its share of the field: 1 is doubled.")
    direction: Direction
    impact: Measurement = Field(description="Its papers' mean percentile among those of their age.")
    recent_impact: Measurement = Field(description="The same, in the periods that growth covers.")
    by_period: list[int]
    key_papers: list[ListedPaper]


class CallScore(Record):
    """The shares of calls that came true."""

    calls: float
    last_period: float = Field(description="Of as many calls, made from the last period alone.")
    chance: float = Field(description="Of as many calls, made at random.")
    over_last_period: Difference
    over_chance: Difference


class EmergingScore(Record):
    """How the topics that were emerging at each cutoff did in the period after it."""

    topics: int
    went_on: float = Field(description="The share of them that gained a paper.")
    papers: int = Field(description="The papers that they gained.")
    at_recent_share: float = Field(description="As many as their share of the last three periods.")
    at_earlier_share: float = Field(description="As many as their share of the three before.")


class TrendBacktest(Record):
    cutoffs: list[str]
    rising: int
    fading: int
    held: CallScore = Field(description="The next period's share, against that of the last six.")
    went_further: CallScore = Field(description="The same, against that of the last three.")
    emerging: EmergingScore | None = None


class UnderCitedPaper(ListedPaper):
    forecast_percentile: float
    topic: str | None


class UnderCited(Record):
    checked: int
    first: str
    last: str
    spearman: float = Field(description="Of the forecast with impact, among the papers checked.")
    found: int
    papers: list[UnderCitedPaper]


class Trends(Record):
    field: str
    papers: int
    in_no_topic: int
    period: str = Field(description="`year`, `quarter`, or `period` if thin ones were joined.")
    periods: list[str]
    papers_by_period: list[int]
    span: int = Field(description="Growth sets this many periods against as many before them.")
    topics: list[Topic] = Field(description="Rising first and fading last, each by growth.")
    backtest: TrendBacktest | None
    trust: str = Field(description="The backtest in plain words.")
    under_cited: UnderCited | None
    named_by: str | None = Field(description="The language model that named the topics, if any.")
