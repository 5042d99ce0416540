"""Features of a paper's reference list.

A cited paper is measured only by the citations that the history's own papers had given it, never
by today's counts. A paper that is famous, by that measure or by its label, does not count at all,
since anyone can cite one.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.linalg import lsqr

from raysys.forecast.data.field import REFERENCES, History, Papers
from raysys.forecast.data.impact import cohort_percentile, cohorts, maturity, normal_score, recency
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

# Each feature, and its weight before the corpus has had a say.
PRIORS = {
    "references": 0.03,
    "recent references": 0.06,
    "rank of its references": 0.02,
    "momentum of its references": 0.03,
    "record of papers that cite the same": 0.04,
}

_RECENT_YEARS = 3.0
_MOMENTUM_YEARS = 2.0
_PENALTY = 2.0
_FAMOUS_SHARE, _FEWEST_FAMOUS = 0.02, 40


def remember(history: History, papers: int, target: Floats) -> Tensors:
    """A row for each paper of the field, up to the last of the history's first `papers`."""
    days, rows = history.days[:papers], history.rows[:papers]
    cited, citing = history.citations(papers)
    cohort = cohorts(days, history.year_only[:papers], days.max())
    traits, inside = np.zeros((rows[-1] + 1, 5), np.float32), np.bincount(cited, minlength=papers)
    traits[rows] = np.stack(
        [
            np.ones(papers),
            recency(days, _RECENT_YEARS),
            normal_score(cohort_percentile(inside * 1.0, cohort)),
            np.log1p(np.bincount(cited, recency(days, _MOMENTUM_YEARS)[citing], papers)),
            _credit(cited, citing, days, target[:papers], history.counted_on),
        ],
        axis=1,
    )
    famous = min(max(int(_FAMOUS_SHARE * papers), _FEWEST_FAMOUS), papers // 10)
    for fame in (history.weight[:papers], target[:papers], inside):
        traits[rows[fame > np.sort(fame)[-famous - 1]]] = 0
    return {"traits": traits}


def features(model: Tensors, papers: Papers) -> Floats:
    """Features of the references that the model has met; NaN where the list is unknown."""
    traits, lists = model["traits"], papers.references
    cited, citing = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()
    met = cited < len(traits)
    links = sparse.csr_matrix(
        (np.ones(met.sum()), (citing[met], cited[met])), (len(lists), len(traits))
    )
    count, recent, rank, momentum, credit = (links @ traits).T
    columns = (
        np.log1p(count),
        np.log1p(recent),
        rank / (count + 1),
        momentum / (count + 1),
        credit / np.sqrt(np.maximum(count, 1)),
    )
    known = lists.is_valid().to_numpy(zero_copy_only=False)
    return np.where(known[:, None], np.stack(columns, axis=1), np.nan)


def as_drafts(model: Tensors, papers: Papers) -> Papers:
    """A draft none of whose references has a say is scored on its text, as if it listed none."""
    if "traits" not in model:
        return papers
    has_say = features(model, papers)[:, 0] > 0
    lists = pc.if_else(has_say, papers.references, pa.nulls(len(has_say), REFERENCES))
    return replace(papers, references=lists)


def _credit(
    cited: Indices, citing: Indices, days: Floats, target: Floats, counted_on: float
) -> Floats:
    """Ridge weights, one for each cited paper, that predict the citing papers' labels."""
    weight = recency(days, _RECENT_YEARS) * maturity(days, counted_on)
    root = np.sqrt(weight / weight.mean())
    lengths = np.bincount(citing, minlength=len(days))
    values = np.repeat(root / np.sqrt(lengths.clip(1)), lengths)
    design = sparse.csr_matrix((values, cited, np.append(0, lengths.cumsum())), (len(days),) * 2)
    return np.asarray(lsqr(design, root * target, np.sqrt(_PENALTY), iter_lim=20)[0])
