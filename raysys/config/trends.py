"""Settings of `trends`."""

from pydantic import Field

from raysys.config.section import Section


class TrendSettings(Section):
    key_papers: int = Field(5, ge=1, le=50)
    """Papers listed for each topic."""
