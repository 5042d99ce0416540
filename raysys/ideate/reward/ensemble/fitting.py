"""Fits the regressions: on a pair's words, on its vectors, and on how recent its wording is.

Member k is fitted without fold k, so that every pair has a prediction that has not seen it. Those
predictions set the weights of the three parts.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import Ridge

from raysys.config.ideation import RewardSettings
from raysys.forecast.embeddings.encoder import Encoder
from raysys.ideate.data.pairs import goals_and_ideas
from raysys.ideate.reward.ensemble.backbone import Backbone, FieldStatistics
from raysys.ideate.reward.ensemble.inputs import Embeddings, Texts, Words
from raysys.ideate.reward.ensemble.lexicon import Lexicon
from raysys.ideate.reward.ensemble.regression import Regression, kernel, points, tfidf
from raysys.stats import Floats, Indices, Vectors, inverse_frequency, unit

_WORD_PENALTY, _KERNEL_PENALTY = 2.0, 0.3
_LANDMARKS = 2000
_TOPIC_SIZE, _PAIRS_A_DIMENSION = 64, 20
_PRIOR_USES = 10


def fit_backbone(
    pairs: pa.Table,
    altered: Sequence[int],
    fillers: Sequence[str],
    options: RewardSettings,
    encoder: Encoder,
) -> Backbone:
    """The `altered` rows are in no count of words. `fillers` are boasts, then platitudes."""
    texts = Texts(*goals_and_ideas(pairs))
    counted = ~np.isin(np.arange(len(pairs)), altered)
    lexicon = Lexicon.of(texts.pieces().filter(np.append(counted, counted[texts.owner])))
    terms = Words(texts, lexicon).terms
    vectors = Embeddings(Texts(*goals_and_ideas(pairs[: options.encoded_pairs])), encoder)
    regression = _regression(pairs, terms, vectors, np.arange(len(pairs)) % options.members)

    rows = np.flatnonzero(counted[: options.encoded_pairs])
    uses, ranks = terms[rows][:, : len(lexicon.words)], pairs["rank_score"].to_numpy()[rows]
    field = _field_statistics(uses, vectors.pairs[rows], ranks, encoder.encode(fillers))
    return Backbone(lexicon, regression, field)


def _regression(
    pairs: pa.Table, terms: sparse.csr_matrix, vectors: Embeddings, folds: Indices
) -> Regression:
    """Only the first pairs may have `vectors`."""
    ranks, years, weights = (pairs[name].to_numpy() for name in ("rank_score", "year", "weight"))
    uses = np.bincount(terms.indices, minlength=terms.shape[1])
    idf = (inverse_frequency(uses, len(pairs)) * (uses > 1)).astype(np.float32)
    words = tfidf(terms, idf)
    by_words = _ridge(words, ranks, weights, folds)
    by_year = _ridge(words, years * 1.0, weights, folds)

    first, rows = np.arange(len(vectors.goals)), points(vectors.goals, vectors.ideas)
    words, ranks, weights, folds = words[first], ranks[first], weights[first], folds[first]
    landmarks = rows[np.random.default_rng(0).permutation(first)[:_LANDMARKS]]
    likeness = kernel(rows, landmarks)
    by_vectors = _kernel_ridge(likeness, landmarks, ranks, weights, folds)

    # The parts' shares, none negative, are those that best order unseen pairs within each year.
    parts = np.stack([words @ by_words, words @ by_year, likeness @ by_vectors], axis=2)
    unseen, root = (parts - parts.mean(axis=0))[first, folds], np.sqrt(weights)
    for year in np.unique(years[first]):
        unseen[years[first] == year] -= unseen[years[first] == year].mean(axis=0)
    shares = nnls(unseen * root[:, None], ranks * root)[0].astype(np.float32)
    term_weights = shares[0] * by_words + shares[1] * by_year
    return Regression(idf, term_weights, landmarks, shares[2] * by_vectors)


def _ridge(words: sparse.csr_matrix, target: Floats, weights: Floats, folds: Indices) -> Vectors:
    ridge, centred = Ridge(_WORD_PENALTY, solver="sparse_cg", tol=5e-3), target - target[0]
    fitted = [ridge.fit(words, centred, weights * (folds != k)).coef_ for k in np.unique(folds)]
    return np.stack(fitted, axis=1, dtype=np.float32)


def _kernel_ridge(
    likeness: Vectors, landmarks: Vectors, target: Floats, weights: Floats, folds: Indices
) -> Vectors:
    """Uses Nystrom's method. Each fold's share of the normal equations is computed once."""
    root, grams, moments = np.sqrt(weights), [], []
    for rows in (folds == k for k in np.unique(folds)):
        weighted = likeness[rows] * root[rows, None]
        grams.append(weighted.T @ weighted)
        moments.append(weighted.T @ (target * root)[rows])
    prior = _KERNEL_PENALTY * kernel(landmarks, landmarks) + 1e-3 * np.eye(len(landmarks))
    gram, moment = sum(grams) + prior, sum(moments)
    solved = [np.linalg.solve(gram - grams[k], moment - moments[k]) for k in range(len(grams))]
    return np.stack(solved, axis=1, dtype=np.float32)


def _field_statistics(
    uses: sparse.csr_matrix, vectors: Vectors, ranks: Floats, fillers: Vectors
) -> FieldStatistics:
    """`uses` marks each pair's words."""
    centre, size = vectors.mean(axis=0), min(_TOPIC_SIZE, len(vectors) // _PAIRS_A_DIMENSION)
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    whitening = (axes / np.sqrt(np.maximum(variances, 1e-6)))[:, -max(size, 1) :]
    counts = np.asarray(uses.sum(axis=0)).ravel() + _PRIOR_USES
    return FieldStatistics(
        centre=centre,
        whitening=whitening.astype(np.float32),
        topics=(uses.T @ ((vectors - centre) @ whitening) / counts[:, None]).astype(np.float32),
        word_standing=(uses.T @ (ranks - ranks.mean()) / counts).astype(np.float32),
        fillers=unit([kind.mean(axis=0) - centre for kind in np.split(fillers, 2)]),
    )
