"""Features of a text beside earlier work: how new it is, and whether its topic is growing."""

import numpy as np

from raysys.forecast.data.field import History, Papers
from raysys.forecast.data.impact import DAYS_A_YEAR, recency
from raysys.forecast.models.kernel import weighted_order
from raysys.forecast.models.terms import WORDS, count_terms
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Tensors

AGE, DRIFT = "age of its neighbours", "heading with the field"
# Each feature, and its weight before the corpus has had a say.
PRIORS = {"closest similarity": 0.06, AGE: 0.0, "familiar wording": -0.01, DRIFT: 0.02}
RANGES = {"familiar wording": (-1.0, 3.0)}
"""In standard deviations. Strange words are easy to add, so they earn little."""

_SAMPLE = 4096
_SAMPLE_HALF_LIFE_YEARS = 5.0
_DRIFT_HALF_LIFE_YEARS = 1.5
_NEIGHBOURS = 15
_BLOCK = 512


def remember(history: History, papers: int, texts_with: Indices, seed: int) -> Tensors:
    """What `features` needs to know of the history's first `papers`."""
    days = history.days[:papers]
    rows = weighted_order(recency(days, _SAMPLE_HALF_LIFE_YEARS), seed)[:_SAMPLE]
    lately = recency(days, _DRIFT_HALF_LIFE_YEARS)
    excess = (lately / lately.sum() - 1 / papers).astype(np.float32)
    return {
        "drift": np.sum([excess[at] @ block for at, block in history.vector_blocks(papers)], 0),
        "sample": history.vectors_of(rows).astype(np.float16),
        "sample_age": np.log1p((days.max() - days[rows]) / DAYS_A_YEAR),
        "familiarity": np.log(np.maximum(texts_with, 1), dtype=np.float32) / np.log1p(papers),
    }


def features(model: Tensors, papers: Papers) -> Floats:
    rows, _ = nearest(papers.vectors, model["sample"], _NEIGHBOURS)
    vectors = papers.vectors.astype(np.float64)  # so that a score does not depend on its batch
    counts = count_terms(papers.texts, WORDS)
    familiar = counts[:, model["terms"]].sign() @ model["familiarity"]
    columns = (
        (vectors * model["sample"][rows[:, 0]]).sum(axis=1),
        model["sample_age"][rows].mean(axis=1),
        familiar / np.maximum(counts.getnnz(axis=1), 1),
        vectors @ model["drift"],
    )
    return np.stack(columns, axis=1)


def nearest(vectors: Vectors, among: Vectors, count: int) -> tuple[Indices, Floats]:
    """For each vector, the rows of the most similar and their similarities, closest first."""
    count, among = min(count, len(among)), among.astype(np.float32, copy=False)
    rows, similarities = [], []
    for start in range(0, len(vectors), _BLOCK):
        distance = -(vectors[start : start + _BLOCK] @ among.T)
        best = np.argpartition(distance, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(distance, best, 1), axis=1)
        rows.append(np.take_along_axis(best, order, 1))
        similarities.append(-np.take_along_axis(distance, rows[-1], 1))
    return np.concatenate(rows), np.concatenate(similarities)
