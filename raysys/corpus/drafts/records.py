"""A draft, and the account of what was read."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from raysys.corpus.clean.text import MAX_TEXT, paper_text
from raysys.corpus.manuscripts.body import Passage
from raysys.errors import UserError
from raysys.notices import Notice

CUT = f"Only its first {MAX_TEXT:,} characters are read."


class CitationCount(NamedTuple):
    """A published paper's citations, and the dates that give its age when they were counted."""

    citations: int
    published: date | None
    counted_on: date | None


@dataclass(frozen=True)
class Draft:
    id: str
    title: str
    abstract: str
    published: date | None
    vector: npt.NDArray[np.float32] | None
    references: tuple[str, ...] = ()
    """The draft's references as they were written, not yet matched to papers."""
    origin: str | None = field(default=None, compare=False)
    """The name of the file that it was read from."""
    remarks: tuple[str, ...] = field(default=(), compare=False)
    """What may have been misread or missed in its manuscript."""
    count: CitationCount | None = field(default=None, compare=False)
    """It has no say in the score."""
    body: tuple[Passage, ...] = field(default=(), compare=False)
    """The paragraphs of a manuscript. They have no say in the score either."""
    is_manuscript: bool = field(default=False, compare=False)
    in_bulk: bool = field(default=False, compare=False)
    """Whether it is one of so many that each gets a quicker review."""

    def __post_init__(self) -> None:
        for name in ("title", "abstract"):
            if len(getattr(self, name)) > MAX_TEXT:
                object.__setattr__(self, name, getattr(self, name)[:MAX_TEXT])
                object.__setattr__(self, "remarks", tuple(dict.fromkeys((*self.remarks, CUT))))

    @property
    def text(self) -> str:
        return paper_text(self.title, self.abstract)


class TableColumns(NamedTuple):
    taken: dict[str, str]
    """The header that each field was read from, in the form of `IngestSettings.columns`."""
    headers: list[str]


class ReadDrafts(NamedTuple):
    drafts: list[Draft]
    notices: list[Notice]
    """What was read from each file. Those of kind `SETTINGS` name a command-line flag."""
    columns: TableColumns | None = None
    """Set if the source was one table."""


def check_count(count: int, most: int, name: str) -> None:
    if not count:
        raise UserError(f"There are no drafts in {name}: give at least one title or text.")
    if count > most:
        raise UserError(f"There are more than {most:,} drafts in {name}: split them up.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
