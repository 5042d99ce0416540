"""The base of typed results: each stage's summary, and each command's JSON document."""

from collections.abc import Mapping
from typing import Any, Protocol, Self

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]
"""A record on its way out, as a JSON object."""


class Summarised(Protocol):
    @property
    def summary(self) -> Mapping[str, Any]: ...


class Record(BaseModel):
    """A typed result. Its JSON has the fields that were given, so an optional key stays absent."""

    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)

    @classmethod
    def of(cls, manifest: Summarised) -> Self:
        """The summary that a manifest holds."""
        return cls.model_validate(manifest.summary)

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_unset=True)
