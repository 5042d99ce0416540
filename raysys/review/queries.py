"""What a search asks for, and which papers it may find."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.columns import listed
from raysys.corpus.clean.selection import date_rules
from raysys.corpus.clean.text import MAX_TEXT, clean, match_key
from raysys.errors import UserError
from raysys.forecast.data.field import Mask

MOST_FOUND = 1_000
MEANS = ("both", "words", "meaning")


@dataclass(frozen=True)
class Query:
    text: str = ""
    like: str | None = None
    """In place of a text: the id, DOI or title of a paper of the corpus."""
    by: str = "both"
    since: str | None = None
    until: str | None = None
    topic: str | None = None
    count: int = 10

    def __post_init__(self) -> None:
        if any(map(str.isalnum, clean(self.text))) == bool(self.like):
            raise UserError("Give either some words to search for, or a paper to find others like.")
        if len(self.text) > MAX_TEXT:
            raise UserError(f"The query has over {MAX_TEXT:,} characters: shorten it.")
        if self.by not in MEANS:
            raise UserError(f"A search cannot be by '{self.by}': choose words, meaning or both.")
        if not 1 <= self.count <= MOST_FOUND:
            raise UserError(
                f"A search cannot give {self.count} papers: ask for 1 to {MOST_FOUND:,}."
            )

    def allows(self, papers: pa.Table, topics: list[str]) -> Mask:
        """`topics` are the names of the numbers in the papers' `topic` column, if there is one."""
        [outside] = date_rules(papers, self.since, self.until).values()
        if self.topic is None:
            return ~outside
        if not topics:
            raise UserError("Topics come with a model: run `raysys fit`, or search without one.")
        wanted, names = match_key(self.topic), list(map(match_key, topics))
        chosen = [n for n, name in enumerate(names) if wanted == name]
        chosen = chosen or [n for n, name in enumerate(names) if wanted and wanted in name]
        if not chosen:
            raise UserError(f"There is no topic '{self.topic}': choose from {listed(topics)}.")
        return ~outside & np.isin(papers["topic"].to_numpy(), chosen)
