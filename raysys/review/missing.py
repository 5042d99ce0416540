"""The papers that a draft does not cite and most likely should, each with its place and reason."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from raysys.corpus.clean.text import match_key, split_sentences
from raysys.corpus.drafts import Draft
from raysys.corpus.manuscripts.body import Passage, without_marks
from raysys.forecast.embeddings.encoder import Encoder, TokenEncoder
from raysys.forecast.library.limits import Closeness
from raysys.forecast.library.ranking import CitationRanking
from raysys.forecast.library.search import THREADS, WORDS_SHARE, Match, Search, best, standard
from raysys.forecast.library.store import Library

SUGGESTIONS, MOST_SUGGESTIONS = 10, 25
MOST_PASSAGES = 250
DISTINCT_TITLE = 25
"""The fewest letters in a title that no other paper is likely to have."""
# From the PMLR papers of 2012 to 2014. The body takes over some of what the abstract said.
_RANKING, _PASSAGE, _BIBLIOGRAPHY, _ABSTRACT = 0.75, 1.1, 0.5, -0.7
_MOST_BY_WORDS = 8
"""In standard deviations. One rare name in common must not decide alone."""
_CITING_PASSAGE = 0.5
_FOR_A_PASSAGE, _SAME_PAPER = 3, 0.97
_YEAR = re.compile(r"\b(?:19|20)\d\d(?=[a-z]?\b(?![./]?\d))")


@dataclass(frozen=True)
class Suggestion:
    row: int
    passage: Passage
    paragraph: int | None
    """The passage's place in the body. With no body, it is a sentence of the abstract."""
    match: Match
    """How the passage compares with the papers."""
    closeness: Closeness | None
    reason: str


class Suggester:
    def __init__(self, library: Library, search: Search, ranking: CitationRanking) -> None:
        self._library, self._search, self._ranking = library, search, ranking

    def suggest(
        self, draft: Draft, whole: Match, cited: Mapping[str, int], encoder: Encoder | None
    ) -> list[Suggestion]:
        """Ten, best first, and then any other paper that is the closest to a paragraph.

        `cited` has the row of each reference that is in the corpus.
        """
        papers = len(whole.closeness)
        rows_cited = sorted({row for row in cited.values() if row < papers})
        passages = _searched_passages(draft)
        matches = self._matches(list(passages.values()), papers, encoder)
        nearest = [best(match.closeness, _FOR_A_PASSAGE).tolist() for match in matches]
        more = [row for rows in nearest for row in rows] if draft.body else []
        rows, scores = self._ranking.scores(whole, draft.published, rows_cited, more)
        by_passage = np.stack([match.closeness[rows] for match in matches])
        if draft.body:
            by_words = np.stack([match.by_words[rows] for match in matches])
            by_passage -= WORDS_SHARE * np.maximum(by_words - _MOST_BY_WORDS, 0)
            listed = standard(self._library.words.scores(" ".join(draft.references), papers))
            scores = _RANKING * scores + _PASSAGE * by_passage.max(axis=0)
            scores += _BIBLIOGRAPHY * listed[rows] + _ABSTRACT * whole.closeness[rows]
        cites = np.array([bool(passage.cites) for passage in passages.values()])
        places = (by_passage + _CITING_PASSAGE * cites[:, None]).argmax(axis=0)

        numbers, may_be_missing = list(passages), self._may_be_missing(draft, whole, rows_cited)
        suggestions: list[Suggestion] = []
        for n in np.argsort(-scores, kind="stable"):
            row, place = int(rows[n]), places[n]
            passage, match = passages[numbers[place]], matches[place]
            closeness = self._search.closeness(match, row)
            is_close = match.vector is None or match.similarity[row] >= self._search.limits.related
            is_closest = draft.body and row == nearest[place][0] and is_close
            if (len(suggestions) < SUGGESTIONS or is_closest) and may_be_missing(row):
                reason = self._reason(row, passage, closeness, whole, cited, rows_cited)
                paragraph = numbers[place] if draft.body else None
                suggestions.append(Suggestion(row, passage, paragraph, match, closeness, reason))
        return suggestions[:MOST_SUGGESTIONS]

    def _matches(
        self, passages: Sequence[Passage], papers: int, encoder: Encoder | None
    ) -> list[Match]:
        """A server is never sent the body, so without a local encoder it is matched by words."""
        texts = [without_marks(passage.text) for passage in passages]
        if not isinstance(encoder, TokenEncoder):
            return list(map(self._search.match, texts, repeat(None), repeat(papers)))
        with ThreadPoolExecutor(THREADS) as threads:
            vectors = threads.map(lambda text: encoder.encode([text])[0], texts)
            return list(map(self._search.match, texts, vectors, repeat(papers)))

    def _may_be_missing(
        self, draft: Draft, whole: Match, cited: Sequence[int]
    ) -> Callable[[int], bool]:
        """Rules out a retracted paper, the draft itself, and another version of a cited paper."""
        titles = self._library.papers["title"]
        known = [*draft.references, *(titles[row].as_py() for row in cited)]
        listed, own_title = " ".join(map(match_key, known)), match_key(draft.title)

        def may_be_missing(row: int) -> bool:
            title = match_key(titles[row].as_py())
            is_copy = whole.vector is not None and whole.similarity[row] > _SAME_PAPER
            is_draft = is_copy or (bool(title) and title == own_title)
            is_listed = len(title) >= DISTINCT_TITLE and title in listed
            return not (self._library.retracted[row] or is_draft or is_listed)

        return may_be_missing

    def _reason(
        self,
        row: int,
        passage: Passage,
        closeness: Closeness | None,
        whole: Match,
        cited: Mapping[str, int],
        rows_cited: Sequence[int],
    ) -> str:
        published = self._library.papers["published"]
        together = self._ranking.cited_with(row, rows_cited, len(whole.closeness))
        reasons = []
        if closeness is None:
            reasons.append("shares words with this passage")
        elif closeness != "nothing close":
            reasons.append("close to this passage")
        elif self._search.closeness(whole, row) != "nothing close":
            reasons.append("close to your abstract")
        if together:
            reasons.append(f"often cited with {together} of your references")
        years = [int(year) for entry in passage.cites for year in _YEAR.findall(entry)]
        years += [published[cited[entry]].as_py().year for entry in passage.cites if entry in cited]
        if reasons and years and published[row].as_py().year > max(years):
            reasons.append("newer than anything that you cite here")
        return f"{'; '.join(reasons) or 'only a weak match'}.".capitalize()


def _searched_passages(draft: Draft) -> dict[int, Passage]:
    """By their places. Of a very long body, those that cite something come first."""
    if not draft.body:
        sentences = split_sentences(draft.abstract) or [draft.title]
        return dict(enumerate(map(Passage, sentences[:MOST_PASSAGES])))
    order = sorted(range(len(draft.body)), key=lambda place: not draft.body[place].cites)
    return {place: draft.body[place] for place in sorted(order[:MOST_PASSAGES])}
