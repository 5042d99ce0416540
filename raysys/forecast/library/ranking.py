"""Which papers a draft is likely to cite, given its text and the rest of its bibliography.

A conditional logit chooses among candidates. It is learnt from the corpus's newest papers, each
with some of its references hidden, and starts from the weights that IEEE VIS gave.
"""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from raysys.corpus.clean.dates import Published
from raysys.corpus.clean.text import paper_text
from raysys.forecast.data.loading import Corpus
from raysys.forecast.library.search import Match, Search, best
from raysys.forecast.library.store import Library, read_library
from raysys.stats import Floats, Indices, Vectors, unit
from raysys.workspace.folder import Folder

_FILE = "ranking.safetensors"
PRIOR = {
    # With links, and without: from the IEEE VIS papers of 2008 to 2015.
    "words": (0.25, 0.16),
    "closeness": (0.02, 0.40),
    "closeness squared": (0.05, 0.02),
    "meaning, with its citers'": (0.77, 0.61),
    "like the references": (0.17, 0.72),
    "like one of them": (0.57, 1.16),
    "close, with many references": (-0.11, -0.07),
    "new and close": (0.29, 0.10),
    "age": (-0.97, -0.66),
    "decades": (0.63, -0.12),
    "brand new": (-3.23, -2.68),
    "unlike the references in age": (-0.10, -0.19),
    "cited lately": (-0.09, 0.00),
    "cited lately, for its age": (0.56, 0.00),
    "length of its bibliography": (-0.06, 0.00),
    "shared references": (0.48, 0.00),
    "cited with the references": (0.06, 0.00),
    "cited by the references": (0.32, 0.00),
    "one link from the references": (0.16, 0.00),
    "two links from them": (0.14, 0.00),
    "cited by papers that share a reference": (-0.31, 0.00),
    "cited by papers that share many": (0.37, 0.00),
    "cited by close papers that share one": (-0.17, 0.00),
    "cited by close papers that share many": (0.11, 0.00),
    "cited by the closest papers": (0.15, 0.00),
}
_CANDIDATES, _EXAMPLES, _FEWEST_EXAMPLES = 200, 400, 20
_AT_FIT, _IN_MEMORY = 10**8, 5 * 10**5
"""The most examples times papers to learn from, where the user does not wait and does."""
_PULL_TO_PRIOR = 10.0
_COUNTS = 0.5
"""Without links, this much of the logarithm of a paper's citations stands in for them."""
_HALF_LIFE_YEARS, _OFTEN = 3, 3


class CitationRanking:
    def __init__(self, library: Library, search: Search) -> None:
        self._library, self._search, size = library, search, len(library.papers)
        cited = library.references.flatten().to_numpy()
        citing = pc.list_parent_indices(library.references).to_numpy()
        self._cites = sparse.csr_array((np.ones(len(cited), "f4"), (citing, cited)), (size, size))
        self._cited_by, self._lengths = self._cites.T.tocsr(), self._cites.sum(axis=1)
        self.has_links = np.count_nonzero(self._lengths) >= _FEWEST_EXAMPLES
        self.weights = np.array([pair[not self.has_links] for pair in PRIOR.values()])

    @classmethod
    def of(cls, library: Library, search: Search, folder: Folder | None) -> "CitationRanking":
        """With the weights that `fit` stored in the library's folder, or else learnt now."""
        ranking = cls(library, search)
        if folder and folder.exists(_FILE):
            stored = folder.read_tensors(_FILE)
            ranking.weights = np.array([stored[name] for name in PRIOR])
        else:
            ranking.learn(len(library.papers), _IN_MEMORY)
        return ranking

    def learn(self, papers: int, budget: int = _AT_FIT) -> None:
        """Fits the weights to the newest of the first `papers` rows."""
        rows = np.flatnonzero(self._lengths[:papers])[::-1][: min(_EXAMPLES, budget // papers)]
        examples = list(self._examples(rows)) if self.has_links else []
        if len(examples) >= _FEWEST_EXAMPLES:
            features, chosen = map(np.stack, zip(*examples, strict=True))
            self.weights = fitted(features, chosen, self.weights)

    def scores(
        self, draft: Match, day: date | None, cited: Sequence[int], more: Sequence[int] = ()
    ) -> tuple[Indices, Floats]:
        """The candidates, with `more` among them, and the log-odds of each."""
        rows, features = self.features(draft, day, cited, more)
        scores = features @ self.weights
        if not self.has_links:
            counts = self._library.papers["citations"].take(rows).to_numpy().astype(np.float64)
            if (known := ~np.isnan(counts)).any():
                scores += _COUNTS * np.log1p(np.where(known, counts, np.median(counts[known])))
        return rows, scores

    def cited_with(self, row: int, cited: Sequence[int], papers: int) -> int:
        """How many of `cited` are cited together with this row by three of the first `papers`."""
        citers = self._cited_by[[row]].indices
        together = self._cites[citers[citers < papers]][:, list(cited)].sum(axis=0)
        return int(np.count_nonzero(together >= _OFTEN))

    def _examples(self, rows: Indices) -> Iterator[tuple[Floats, Floats]]:
        """The features of each paper's candidates, and which of them it cites in truth."""
        library, draw = self._library, np.random.default_rng(0)
        for row, paper in zip(rows, library.read(rows.tolist()).to_pylist(), strict=True):
            day = Published(paper["published"], paper["precision"]).middle
            papers = self._search.papers_before(day)
            cited = draw.permutation([n for n in self._cites[[row]].indices if n < papers])
            if len(cited) and papers >= _CANDIDATES + len(cited):
                count = len(cited) if draw.random() < 0.15 else max(round(len(cited) / 4), 1)
                vector = None if library.vectors is None else library.vectors[row]
                text = paper_text(paper["title"], paper["abstract"])
                match = self._search.match(text, vector, papers)
                candidates, features = self.features(match, day, cited[count:].tolist())
                yield features, np.isin(candidates, cited[:count]) * 1.0

    def features(
        self, draft: Match, day: date | None, cited: Sequence[int], more: Sequence[int] = ()
    ) -> tuple[Indices, Floats]:
        """The candidates, and a column for each key of `PRIOR`. No later paper has a say."""
        papers, size = len(draft.closeness), len(self._lengths)
        cites, cited_by, lengths = self._cites, self._cited_by, self._lengths
        earlier, is_cited, closeness, age = np.zeros((4, size), np.float32)
        earlier[:papers], is_cited[list(cited)], closeness[:papers] = 1, 1, draft.closeness
        age[:papers] = self._search.ages(papers, day)
        recency = earlier * 0.5 ** (age / _HALF_LIFE_YEARS)
        citers, lately = cited_by @ earlier, cited_by @ recency
        shared = earlier * (cites @ is_cited)
        coupling = earlier * (cites @ (is_cited / np.sqrt(citers + 1))) / np.sqrt(lengths + 3)
        on_topic = np.exp(np.minimum(closeness, 8))
        voters = {
            "cited by papers that share a reference": coupling * recency,
            "cited by papers that share many": coupling**2 * recency,
            "cited by close papers that share one": coupling * on_topic * recency,
            "cited by close papers that share many": coupling**2 * on_topic**0.7 * recency,
            "cited by the closest papers": earlier * on_topic**2.5,
        }
        columns = {
            name: np.log(0.003 + cited_by @ weights / max(weights.sum(), 1e-9))
            for name, weights in voters.items()
        }
        walk = is_cited / max(len(cited), 1)
        for name in ("one link from the references", "two links from them"):
            share = walk / (citers + lengths + 1)
            walk = earlier * (cites @ share + cited_by @ share)
            columns[name] = np.log(0.3 + papers * walk)
        exposure = np.cumsum((recency * lengths)[::-1])[::-1] / max(recency @ lengths, 1)
        log_age = np.log1p(age)
        columns |= {
            "shared references": np.log1p(shared),
            "cited with the references": np.log1p(cited_by @ shared),
            "cited by the references": np.log1p(cited_by @ is_cited),
            "cited lately": np.log1p(lately),
            "cited lately, for its age": np.log((lately + 1) / (exposure + 0.1)),
            "length of its bibliography": np.log1p(lengths),
            "age": log_age,
            "decades": age / 10,
            "brand new": np.exp(-age),
            "unlike the references in age": abs(log_age - log_age[list(cited)].mean())
            if cited
            else 0 * age,
            "new and close": np.exp(-age / 2) * closeness,
            "close, with many references": closeness * np.log1p(len(cited)),
            "closeness squared": np.minimum(closeness, 5) ** 2 / 4,
        }
        promise = closeness + 0.3 * columns["cited lately"] - 0.7 * log_age
        for name in (*list(voters)[1:3], "one link from the references"):
            promise += 0.4 * columns[name]
        promise[list(cited)] = -np.inf
        rows = np.union1d(best(promise[:papers], _CANDIDATES), np.array(more, np.int64))
        rows = rows[is_cited[rows] == 0]
        columns = {name: column[rows] for name, column in columns.items()}
        columns |= {"words": draft.by_words[rows], "closeness": closeness[rows]}
        columns |= self._by_meaning(draft, rows, cited, earlier)
        return rows, np.stack([columns.get(name, 0.0 * rows) for name in PRIOR], axis=1)

    def _by_meaning(
        self, draft: Match, rows: Indices, cited: Sequence[int], earlier: Floats
    ) -> dict[str, Floats]:
        """A paper's vector is blended with those of its citers, which say what it is cited for."""
        if draft.vector is None or (vectors := self._library.vectors) is None:
            return {}
        both, papers = np.array([*rows, *cited], np.int64), len(draft.closeness)
        centre = vectors[: papers : papers // 500 + 1].mean(axis=0)

        def mean_of(links: sparse.csr_array) -> Vectors:
            links = links[both]
            linked = np.unique(links.indices[earlier[links.indices] > 0])
            count = (links := links[:, linked]).sum(axis=1)[:, None]
            return np.asarray(unit(links @ (vectors[linked] - centre)) * count / (count + 2))

        plain, query = unit(vectors[both] - centre), unit([draft.vector - centre])[0]
        blended = unit(plain + 1.5 * mean_of(self._cited_by) + 0.7 * mean_of(self._cites))
        columns = {"meaning, with its citers'": 7 * blended[: len(rows)] @ query}
        if cited:
            like = blended[: len(rows)] @ blended[len(rows) :].T
            columns["like the references"] = 3 * like.mean(axis=1) * np.log1p(len(cited))
            columns["like one of them"] = 3 * (plain[: len(rows)] @ plain[len(rows) :].T).max(1)
        return columns


def fitted(features: Floats, chosen: Floats, prior: Floats) -> Floats:
    """The likeliest weights, for features of shape (drafts, candidates, features)."""
    flat = features.reshape(-1, len(prior)).astype(np.float64)

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_chance = log_softmax((flat @ weights).reshape(chosen.shape), axis=1)
        errors = np.exp(log_chance) * chosen.sum(axis=1, keepdims=True) - chosen
        pull = _PULL_TO_PRIOR * (weights - prior)
        value = pull @ (weights - prior) / 2 - (chosen * log_chance).sum()
        return value, errors.ravel() @ flat + pull

    return np.asarray(minimize(loss, prior, jac=True, method="L-BFGS-B", tol=1e-6).x)


def write_ranking(folder: Folder, corpus: Corpus, vectors: Vectors) -> None:
    """Adds the learnt weights to the library in this folder."""
    library = read_library(folder, corpus.index, vectors)
    ranking = CitationRanking(library, Search(library))
    ranking.learn(len(vectors))
    folder.write_tensors(_FILE, dict(zip(PRIOR, map(np.array, ranking.weights), strict=True)))
