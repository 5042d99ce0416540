"""Finding prior work by words, vectors and the citation graph together.

A search reads only the papers before the draft, and their citations of each other. It never reads
citation counts.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from itertools import repeat

import numpy as np
import pyarrow.compute as pc

from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.text import paper_text, split_sentences
from raysys.forecast.data.field import day_number
from raysys.forecast.data.impact import DAYS_A_YEAR
from raysys.forecast.embeddings.encoder import Encoder, TokenEncoder
from raysys.forecast.library.limits import Closeness, Limits
from raysys.forecast.library.store import Library
from raysys.forecast.library.word_vectors import Wording, WordVectors, word_vectors
from raysys.forecast.library.words import word_scores
from raysys.stats import Floats, Indices, Vectors

CLOSEST = 3
"""The first places go by the text alone, so that age and obscurity cannot hide a paper."""
WORDS_SHARE = 0.35
NEIGHBOURS, _CLAIM_NEIGHBOURS, _CANDIDATES = 40, 10, 150
_CONTEXT = 0.5
_PAPERS_REMEMBERED, THREADS = 5_000, 4
_TWIN, _RIVALS, _FEWEST_FOR_A_TWIN = 1.15, 5, 200
"""A twin agrees with a draft word by word this many times as well as its next five rivals."""
# From a logistic regression on what IEEE VIS papers of 2009 to 2015 cite. Closeness has weight 1.
_VOTES, _POPULARITY, _AGE = 4.0, 0.6, 0.7
_HALF_LIFE_YEARS = 3


@dataclass(frozen=True)
class Match:
    """How a text compares with each paper that is searched."""

    text: str
    closeness: Floats
    """By words and vectors, in standard deviations above the mean."""
    similarity: Floats
    """The cosine of the vectors; without those, the share of the best score by words."""
    by_words: Floats
    """The part of `closeness` that shared words give, on the same scale."""
    vector: Vectors | None = None
    wording: Wording | None = None


class Search:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._days = periods(library.papers)[1].astype(np.float64)
        self._word_vectors: Callable[..., WordVectors]
        self._word_vectors = lru_cache(_PAPERS_REMEMBERED)(word_vectors)
        self.standing = lru_cache(1)(self._citability)

    def papers_before(self, day: date | None) -> int:
        """How many of the library's rows a draft of this date is compared with."""
        return int(self._days.searchsorted(day_number(day) if day else np.inf))

    def ages(self, papers: int, day: date | None) -> Floats:
        """The years from each of the first `papers` rows to a draft's day.

        That is at most a year after the newest of them, and just so for an undated draft.
        """
        now = min(day_number(day) if day else np.inf, self._days[papers - 1] + DAYS_A_YEAR)
        return np.asarray((now - self._days[:papers]) / DAYS_A_YEAR)

    def match(
        self, text: str, vector: Vectors | None, papers: int, encoder: Encoder | None = None
    ) -> Match:
        """Compares a text with the first `papers` rows. A local `encoder` compares word by word."""
        index, vectors = self._library.words, self._library.vectors
        scores = index.scores(text, papers)
        by_words = standard(scores)
        if vector is None or vectors is None:
            return Match(text, by_words, scores / max(scores.max(), 1e-9), by_words)
        cosine = vectors[:papers] @ vector
        closeness = WORDS_SHARE * by_words + (1 - WORDS_SHARE) * standard(cosine)
        if not isinstance(encoder, TokenEncoder):
            return Match(text, closeness, cosine, by_words, vector)
        words = word_vectors(encoder, text)
        weights = np.sqrt(index.rarities(words.words, papers))
        wording = Wording(encoder, words, weights / weights.sum()) if weights.any() else None
        return Match(text, closeness, cosine, by_words, vector, wording)

    @cached_property
    def limits(self) -> Limits:
        assert self._library.vectors is not None
        return Limits.of(self._library.vectors)

    def closeness(self, match: Match, row: int, twin: int | None = None) -> Closeness | None:
        """Words alone cannot say how close a paper is."""
        if match.vector is None:
            return None
        return self.limits.closeness(match.similarity[row], match.closeness[row], row == twin)

    def twin(self, draft: Match, depth: int = NEIGHBOURS) -> int | None:
        """The paper that says the same as a whole draft, in any words, if one stands out."""
        if not draft.wording or len(draft.closeness) < _FEWEST_FOR_A_TWIN:
            return None
        rows = best(draft.closeness, depth)
        agreement = self._agreement(draft, rows)
        first, *rivals = best(agreement, 1 + _RIVALS)
        return int(rows[first]) if agreement[first] >= _TWIN * agreement[rivals].mean() else None

    def found(self, query: Match, allowed: Indices, count: int) -> list[int]:
        """The closest of the `allowed` rows. Only the first are compared word by word."""
        rows = allowed[best(query.closeness[allowed], max(count, NEIGHBOURS))]
        first = rows[best(self._agreement(query, rows[:NEIGHBOURS]), NEIGHBOURS)]
        return [*first.tolist(), *rows[NEIGHBOURS:].tolist()][:count]

    def related(self, draft: Match, count: int, depth: int = NEIGHBOURS) -> list[int]:
        """The rows of the closest papers, and then of those that the draft likely builds on.

        `depth` papers are compared word by word.
        """
        closeness, papers = draft.closeness, len(draft.closeness)
        neighbours = best(closeness, NEIGHBOURS)
        closest = neighbours[best(self._agreement(draft, neighbours[:depth]), CLOSEST)]
        votes = self.votes(neighbours, np.exp(closeness[neighbours] - closeness.max()), papers)
        rows = np.union1d(best(closeness, _CANDIDATES), np.flatnonzero(votes))
        likely = closeness[rows] + _VOTES * np.sqrt(votes[rows]) + self.standing(papers)[rows]
        return list(dict.fromkeys([*closest.tolist(), *rows[best(likely, count)].tolist()]))[:count]

    def closest(self, claim: Match, draft: Match, count: int) -> list[int]:
        """The rows closest to a claim. The draft has a say, since a claim leans on its context."""
        rows = best(claim.closeness + _CONTEXT * draft.closeness, _CLAIM_NEIGHBOURS)
        rows = np.union1d(rows, best(draft.closeness, NEIGHBOURS))
        agreement = self._agreement(claim, rows) + _CONTEXT * self._agreement(draft, rows)
        return list(rows[best(agreement, count)].tolist())

    def passage(self, match: Match, title: str, abstract: str | None) -> str:
        """The sentence of a paper's abstract that matches best, or its title if it has none."""
        sentences = split_sentences(abstract or "") or [title]
        if not (wording := match.wording):
            return sentences[np.argmax(word_scores(match.text, sentences))]
        text = paper_text(title, abstract)
        paper, end, scores = self._word_vectors(wording.encoder, text), len(title), []
        for sentence in sentences:
            start = max(text.find(sentence, end), end)
            end = start + len(sentence)
            scores.append(wording.agreement(paper.between(start, end), focus=1))
        return sentences[np.argmax(scores)]

    def _agreement(self, match: Match, rows: Indices) -> Floats:
        """How well each paper has the text's words or their like; or else its closeness."""
        if not (wording := match.wording):
            return match.closeness[rows]
        papers = self._library.read(rows.tolist()).to_pydict()
        texts = map(paper_text, papers["title"], papers["abstract"])
        with ThreadPoolExecutor(THREADS) as threads:
            encoded = threads.map(self._word_vectors, repeat(wording.encoder), texts)
            return np.array(list(map(wording.agreement, encoded)))

    def votes(self, rows: Indices, weights: Floats, papers: int) -> Floats:
        """The weighted share of these rows that cite each of the first `papers`."""
        lists = self._library.references.take(rows)
        cited, citing = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()
        return np.bincount(cited, weights[citing], papers)[:papers] / float(weights.sum())

    def _citability(self, papers: int) -> Floats:
        """How likely each paper is to be cited on any subject: if young, and much cited lately."""
        age = self.ages(papers, None) - 1
        recency = 0.5 ** (age / _HALF_LIFE_YEARS)
        lately = self.votes(np.arange(papers), recency, papers) * recency.sum()
        return np.asarray(_POPULARITY * np.log1p(lately) - _AGE * np.log1p(age))


def best(scores: Floats, count: int) -> Indices:
    """The places of the highest scores, best first."""
    places = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return np.asarray(places[np.lexsort((places, -scores[places]))])


def standard(scores: Floats) -> Floats:
    return np.asarray((scores - scores.mean()) / max(scores.std(), 1e-9))
