"""What is recorded about each artefact."""

import hashlib
import json
from datetime import datetime
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, computed_field, model_validator

from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.workspace.migrations.manifests import as_in_format_1

FORMAT_VERSION = 2


class Recipe(BaseModel):
    """Everything that decides an artefact's content."""

    name: str
    revision: int = 1
    """Raised when a release computes this artefact differently, so that it is built again."""
    settings: dict[str, Any]
    inputs: dict[str, str]
    """Digests, by file or by the name under which another artefact provides them."""

    @property
    def fingerprint(self) -> str:
        settings = as_in_format_1(self.name, self.settings)
        return digest([self.name, self.revision, settings, self.inputs])


class Rows(Record):
    read: int
    kept: int
    dropped: dict[str, int] = {}


def tally(column: pa.ChunkedArray) -> dict[str, int]:
    """How often each value occurs, as for `Rows.dropped`."""
    counts = column.drop_null().value_counts().to_pylist()
    return dict(sorted((count["values"], count["counts"]) for count in counts))


class _Contents(BaseModel):
    rows: Rows
    models: list[str] = []
    notices: list[Notice] = []
    """Things the user should know, shown by every command that rests on this artefact."""
    provides: dict[str, str] = {}
    """Digests of the content. Without one under the artefact's name, its fingerprint serves."""
    shared_files: dict[str, int] = {}
    """Sizes of the files in the workspace's `cache/` that belong to this artefact."""


class Outcome(_Contents):
    """What a stage says about the files that it wrote."""

    summary: Record = Record()


class Manifest(Recipe, _Contents):
    format: int = FORMAT_VERSION
    summary: dict[str, Any] = {}
    """The JSON of the stage's summary. Its type reads it back, as in `GraphSummary.of(graph)`."""
    created: datetime
    seconds: float
    folder: str
    files: dict[str, int]
    """Sizes, by name."""
    checksums: dict[str, int] = {}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notice_kinds(self) -> list[Kind]:
        return [notice.kind for notice in self.notices]

    @model_validator(mode="before")
    @classmethod
    def _with_notice_kinds(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """In JSON a notice is plain text, so its kind is stored beside it."""
        if kinds := stored.get("notice_kinds"):
            return stored | {"notices": list(map(Notice, map(Kind, kinds), stored["notices"]))}
        return stored

    def as_input(self, facet: str | None = None) -> dict[str, str]:
        key = f"{self.name}.{facet}" if facet else self.name
        return {key: self.provides[key]}


def digest(value: Any) -> str:
    return content_key(json.dumps(value, sort_keys=True, default=str))


def content_key(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
