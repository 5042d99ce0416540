"""Settings of `trends`."""

from pydantic import Field

from raysys.config.section import Section


class TrendSettings(Section):
    topics: int | None = Field(None, ge=1, le=2000)
    """The most established topics. Up to a quarter as many emerging ones come on top. Unset: twice
    the square root of the number of papers, up to 400."""
    key_papers: int = Field(5, ge=1, le=50)
    """Papers listed for each topic."""
    under_cited: int = Field(20, ge=0, le=1000)
    """Papers listed as cited less than their forecast. With 0, no model is fitted."""
