"""Sentences on what a review was compared with: which papers, by what means, and how old."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow.compute as pc

from raysys.corpus.clean.dates import Published, periods
from raysys.corpus.drafts.records import counted
from raysys.forecast.library.store import Library
from raysys.stats import Indices

_SUBJECTS, _FRESH_DAYS = 3, 60


@dataclass(frozen=True)
class Coverage:
    library: Library
    field: str
    topics: list[str]
    synthetic: bool

    def searched(self, rows: Indices, means: list[str]) -> str:
        by = f"{', '.join(means[:-1])} and {means[-1]}" if means[1:] else f"{means[0]} alone"
        texts = "titles and abstracts" if self.library.details else "titles"
        return (
            f"Searched the {texts} of {counted(len(rows), 'paper')} of {self.field} "
            f"({self._years(rows)}), by {by}. What was not found may have been done elsewhere."
        )

    def searched_first(self, papers: int, by_vectors: bool, by_links: bool = True) -> str:
        if not papers:
            return f"No paper of {self.field} is early enough to be searched."
        means = ["words", "meaning"] if by_vectors else ["words"]
        if by_links and len(self.library.references[:papers].flatten()):
            means.append("their citations of each other")
        return self.searched(np.arange(papers), means)

    def about(self) -> str:
        papers, noun = self.library.papers, "synthetic paper" if self.synthetic else "paper"
        about = f"{counted(len(papers), noun)} of {self._years(np.arange(len(papers)))}"
        if not self.topics:
            return about
        largest = np.argsort(-np.bincount(papers["topic"][len(papers) // 2 :].to_numpy()))
        subjects = ", ".join(f'"{self.topics[number]}"' for number in largest[:_SUBJECTS])
        return f"{about}, on subjects such as {subjects}"

    def age(self) -> str:
        newest = self.library.papers.slice(len(self.library.papers) - 1)
        day = Published(newest["published"][0].as_py(), newest["precision"][0].as_py())
        days = (date.today() - periods(newest)[1][0].item()).days
        if days < _FRESH_DAYS or self.synthetic:
            return f"The newest paper is from {day}."
        ago = counted(days // 365, "year") if days >= 730 else counted(days // 30, "month")
        return f"The newest paper is from {day}, {ago} ago: `raysys update` looks for later ones."

    def _years(self, rows: Indices) -> str:
        years = pc.min_max(pc.year(self.library.papers["published"].take(rows))).as_py()
        return " to ".join(map(str, dict.fromkeys(years.values())))
