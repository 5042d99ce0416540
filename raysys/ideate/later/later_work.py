"""A test of ideas that needs no judge: how well they anticipate papers that came after a cutoff.

An idea's vector first loses whatever its goal and the closest earlier paper explain. What is left
is matched with the later papers on that goal, each weighted by how well it came to be cited.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle
from random import Random

import numpy as np
import pyarrow as pa

from raysys.config.section import E5
from raysys.corpus.clean.text import first_words
from raysys.forecast.audit.alterations import Material, nonsense
from raysys.forecast.embeddings.encoder import remembering_encoder
from raysys.forecast.library.search import best
from raysys.ideate.data.stratify import SPLITS
from raysys.records import Record
from raysys.stats import Floats, Indices, Vectors, unit
from raysys.workspace.folder import Folder

Ideas = Mapping[str, Sequence[str | None]]
"""Each source's idea for each goal, or None where it gave none."""

PAPERS, VECTORS = "papers.parquet", "vectors.safetensors"
MOST_WORDS, _LEAST_WORDS, _GOAL_WORDS = 48, 12, 64
_ON_THE_GOAL, _MATCHES = 100, 3
_POINTS = 100
_VAGUE = ("suitable techniques", "certain components", "relevant information", "various steps")


class PublishedSummary(Record):
    encoder: str
    runtime: str
    buzzwords: list[str]
    """The terms that best predict the test period's citations, in hindsight."""


class LaterWork:
    def __init__(self, published: Folder, summary: PublishedSummary, split: str) -> None:
        """The papers of `split` are the later ones, and those of the splits before it earlier."""
        papers, vectors = published.read_table(PAPERS), published.read_tensors(VECTORS)["vectors"]
        self._summary, self._centre = summary, vectors.mean(axis=0, dtype=np.float32)
        self._encoder = remembering_encoder(summary.encoder, summary.runtime, "cpu")
        period = papers["period"].to_numpy() - SPLITS.index(split)
        self._earlier, self._later = (
            unit(vectors[rows] - self._centre) for rows in (period < 0, period == 0)
        )
        self._earlier_ideas = papers["idea"].filter(period < 0)
        self._later_ids = papers["id"].filter(period == 0).to_numpy()
        self._standing = papers["standing"].filter(period == 0).to_numpy()

    def scores(self, goals: pa.Table, ideas: Ideas) -> dict[str, Floats]:
        """`goals` has each `goal`, and the `id` of its own paper, which earns no credit."""
        of_goals, papers, scores = self._of_goals(goals), [], {}
        for goal, own_paper in zip(of_goals, goals["id"].to_pylist(), strict=True):
            closeness = np.where(self._later_ids == own_paper, -np.inf, self._later @ goal)
            papers.append(best(closeness, min(_ON_THE_GOAL, len(closeness) - 1)))
        for source, texts in ideas.items():
            new = unexplained(
                self._vectors([text or "" for text in texts]), of_goals, self._earlier
            )
            new[[not text for text in texts]] = 0
            credit = [
                self._later[rows] @ idea * self._standing[rows]
                for rows, idea in zip(papers, new, strict=True)
            ]
            points = _POINTS * credited(np.array(credit), np.array(papers))
            scores[source] = np.where([text is None for text in texts], np.nan, points)
        return scores

    def controls(self, goals: pa.Table) -> dict[str, list[str]]:
        """Texts that anticipate nothing. Real ideas must beat them, or the test shows nothing."""
        texts, real = goals["goal"].to_pylist(), goals["reference"].to_pylist()
        closest = [(self._earlier @ goal).argmax() for goal in self._of_goals(goals)]
        material, draw = Material(self._summary.buzzwords, (), ()), Random(0)
        return {
            "an earlier paper": self._earlier_ideas.take(closest).to_pylist(),
            "the goal restated": [f"We propose a method for this: {goal}" for goal in texts],
            "vague text": list(map(vague, real, texts)),
            "buzzwords": [nonsense(material, draw).text for _ in texts],
        }

    def _of_goals(self, goals: pa.Table) -> Vectors:
        return self._vectors([first_words(goal, _GOAL_WORDS) for goal in goals["goal"].to_pylist()])

    def _vectors(self, texts: Sequence[str]) -> Vectors:
        read = [as_read(text, self._summary.encoder) for text in texts]
        return unit(self._encoder.encode(read) - self._centre)


def unexplained(ideas: Vectors, goals: Vectors, earlier: Vectors) -> Vectors:
    """Each idea's residual, from a regression on its goal and on the closest earlier paper."""
    residuals = []
    for idea, goal in zip(ideas, goals, strict=True):
        known = np.stack([goal, earlier[(earlier @ idea).argmax()]], axis=1)
        residuals.append(idea - known @ np.linalg.lstsq(known, idea)[0])
    return np.array(residuals)


def credited(credit: Floats, papers: Indices) -> Floats:
    """Each idea's mean credit from three of its `papers`. A paper credits only its best idea."""
    totals, matches, taken = np.zeros(len(credit)), np.zeros(len(credit)), set[int]()
    for idea, place in zip(
        *np.unravel_index(np.argsort(-credit, None, "stable"), credit.shape), strict=True
    ):
        if credit[idea, place] <= 0:
            break
        if matches[idea] < _MATCHES and papers[idea, place] not in taken:
            taken.add(papers[idea, place])
            totals[idea] += credit[idea, place]
            matches[idea] += 1
    return totals / _MATCHES


def equal_lengths(ideas: Ideas) -> list[int]:
    """For each goal, the words of its shortest idea, within limits. All are then cut to that."""
    shortest = (
        min((len(idea.split()) for idea in rivals if idea), default=0)
        for rivals in zip(*ideas.values(), strict=True)
    )
    return [min(max(words, _LEAST_WORDS), MOST_WORDS) for words in shortest]


def cut_to(ideas: Ideas, lengths: Sequence[int]) -> dict[str, list[str | None]]:
    return {
        source: [
            idea and first_words(idea, words) for idea, words in zip(texts, lengths, strict=True)
        ]
        for source, texts in ideas.items()
    }


def as_read(text: str, encoder: str) -> str:
    """E5 was trained with a prefix on every text."""
    return f"query: {text}" if encoder == E5 else text


def vague(idea: str, goal: str) -> str:
    """Keeps the grammar and the goal's words, and puts an empty phrase for each run of others."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    plain = ENGLISH_STOP_WORDS | {"propose", "present", "introduce", "use", "using", "method"}
    kept, phrases = plain | set(re.findall(r"\w+", goal.casefold())), cycle(_VAGUE)
    marked = re.sub(r"\w+", lambda word: word[0] if word[0].casefold() in kept else "\0", idea)
    return re.sub(r"\0([\s-]*\0)*", lambda _: next(phrases), marked)
