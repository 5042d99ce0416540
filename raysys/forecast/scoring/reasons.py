"""Why a draft has its score: the parts that add up to it, and each sentence's effect."""

from pydantic import Field

from raysys.records import Record


class Reason(Record):
    part: str
    effect: float = Field(description="On the scale of the score.")
    detail: str = Field(description="What the part measures, as a sentence.")


class SentenceEffect(Record):
    text: str
    effect: float | None = Field(description="The score less the score without this sentence.")
