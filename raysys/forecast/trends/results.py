"""What `trends` stores and shows."""

from typing import Literal

from pydantic import Field

from raysys.forecast.measurements import Measurement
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
    name: str = Field(description="As in scores and reviews.")
    llm_name: str | None = Field(
        None, description="What a language model calls it, if one was asked."
    )
    phrase: str = Field(description="The words of its titles that it was found by.")
    keywords: list[str] = Field(description="Other phrases that set its papers apart.")
    papers: int
    recent_papers: int
    growth: float | None = Field(
        description="The change in its share, if that is clear: 1 is doubled."
    )
    direction: Direction
    impact: Measurement = Field(description="Its papers' mean percentile among those of their age.")
    recent_impact: Measurement = Field(description="The same, in the periods that growth covers.")
    by_period: list[int]
    key_papers: list[ListedPaper]


class Trends(Record):
    field: str
    papers: int
    period: str = Field(description="`year`, `quarter`, or `period` if thin ones were joined.")
    periods: list[str]
    papers_by_period: list[int]
    span: int = Field(description="Growth sets this many periods against as many before them.")
    topics: list[Topic] = Field(description="Rising first and fading last, each by growth.")
    trust: str = Field(description="What rising and fading rest on, in plain words.")
    named_by: str | None = Field(
        description="The language model that gave each `llm_name`, if any."
    )
