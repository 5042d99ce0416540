"""The default: `kernel`'s score, corrected by a text's novelty, form and references.

The corrections are weighed on the history's last few periods, each scored by a model of the periods
before it. There is one set of weights for each combination of things that a draft may have.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.optimize import lsq_linear

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.data.impact import maturity, period_starts, recency
from raysys.forecast.models import bibliography, form, kernel, novelty
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

PRIORS = novelty.PRIORS | form.PRIORS | bibliography.PRIORS
"""Per standard deviation of each feature. The kernel's score comes first, and starts at 1."""

_FORM = 1 + len(novelty.PRIORS)
_REFERENCES = _FORM + len(form.PRIORS)
_LEAST_BEFORE, _LEAST_IN_PERIOD = 80, 10
_MOST_IN_PERIOD, _ENOUGH = 2000, 2500
_HALF_LIFE_YEARS = 4.0
_CLIP = 3.0
_TRENDS = [1 + list(PRIORS).index(name) for name in (novelty.AGE, novelty.DRIFT)]
_MOST_WEIGHT = np.array([np.inf, *(form.MOST_WEIGHT.get(name, np.inf) for name in PRIORS)])
_UNSATURATED = np.array([(-np.inf, np.inf), *[(-_CLIP, _CLIP)] * len(PRIORS)]).T
_RANGE = np.array(
    [(-np.inf, np.inf), *((form.RANGES | novelty.RANGES).get(n, (-_CLIP, _CLIP)) for n in PRIORS)]
).T
"""The least and the most that each feature counts for, in standard deviations."""


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    periods = list(_periods(history, settings.stack.windows, seed))
    sizes = [len(history.days), *(before for before, _ in periods)]
    design = kernel.Design(history, settings.kernel, seed)
    solved = list(zip(sizes, design.models(sizes), map(design.texts_with, sizes), strict=True))
    target = design.target
    del design
    bases = (
        own
        | novelty.remember(history, papers, texts_with, seed)
        | bibliography.remember(history, papers, target)
        for papers, own, texts_with in solved
    )
    model = next(bases)
    tables = [_features(next(bases), history.take(rows)) for _, rows in periods]
    if not periods:
        return model
    rows = np.concatenate([rows for _, rows in periods])
    trust = recency(history.days, _HALF_LIFE_YEARS) * maturity(history.days, history.counted_on)
    return model | blend(tables, target[rows], trust[rows], settings.stack.penalty)


def predict(model: Tensors, papers: Papers) -> Floats:
    if "blend" not in model:  # the history was too short to weigh anything
        return kernel.predict(model, papers)
    return np.asarray(_effects(model, papers)[0].sum(axis=1))


def parts(model: Tensors, papers: Papers) -> dict[str, Floats]:
    """What adds up to each score. Form counts as wording."""
    own = kernel.parts(model, papers)
    if "blend" not in model:
        return own
    effects, weights = _effects(model, papers)
    trend = effects[:, _TRENDS].sum(axis=1)
    topic = own[kernel.TOPIC] * weights[:, 0] / model["spread"][0]
    return {
        kernel.TOPIC: topic + trend,
        kernel.WORDING: effects[:, 0] - topic + effects[:, _FORM:_REFERENCES].sum(axis=1),
        kernel.NOVELTY: effects[:, 1:_FORM].sum(axis=1) - trend,
        kernel.REFERENCES: effects[:, _REFERENCES:].sum(axis=1),
    }


def _effects(model: Tensors, papers: Papers) -> tuple[Floats, Floats]:
    """What each feature adds to each paper's score, and the weight that it has for that paper."""
    model = model if "range" in model else _from_first_revision(model)
    table = _features(model, papers)
    has_form, has_references = ~np.isnan(table[:, [_FORM, _REFERENCES]].T)
    weights = model["blend"][has_form.astype(int), has_references.astype(int)]
    x = _scaled(table - model["centre"], model["spread"], model["range"])
    return (x - model["offset"]) * weights, weights


def _from_first_revision(model: Tensors) -> Tensors:
    """That has no feature for the field's drift, and no feature that saturates."""
    neutral = {"blend": 0, "centre": 0, "spread": np.inf}
    return model | {
        **{key: np.insert(model[key], _TRENDS[1], own, axis=-1) for key, own in neutral.items()},
        "drift": np.zeros(model["sample"].shape[1]),
        "range": _UNSATURATED,
        "offset": np.zeros(1),
    }


def blend(tables: list[Floats], target: Floats, trust: Floats, penalty: float) -> Tensors:
    """Ridge regression towards the priors, within periods. `tables` are newest first."""
    means = [np.ma.masked_invalid(table).mean(axis=0).filled(np.nan) for table in tables]
    centred = np.concatenate([table - mean for table, mean in zip(tables, means, strict=True)])
    spread = np.ma.masked_invalid(centred).std(axis=0).filled(0)
    spread[spread < 1e-9] = np.inf  # a feature that never varied gets no say
    x, trust = _scaled(centred, spread, _RANGE), trust / trust.mean()
    offset = np.ma.masked_where(np.isnan(centred), x).mean(axis=0).filled(0)
    x -= offset
    prior = np.array([spread[0] if np.isfinite(spread[0]) else 0, *PRIORS.values()])
    weights = np.zeros((2, 2, len(prior)))
    for with_form, with_references in product((0, 1), repeat=2):
        used = np.ones(len(prior), bool)
        used[_FORM:_REFERENCES], used[_REFERENCES:] = with_form, with_references
        rows = ~np.isnan(centred[:, used]).any(axis=1)
        own, weighted = x[rows][:, used], x[rows][:, used].T * trust[rows]
        gram = weighted @ own + penalty * np.eye(used.sum())
        best = np.linalg.solve(gram, weighted @ target[rows] + penalty * prior[used])
        root = np.linalg.cholesky(gram).T
        bounded = lsq_linear(root, root @ best, (-np.inf, _MOST_WEIGHT[used]), method="bvls")
        weights[with_form, with_references, used] = bounded.x
    newest_known = np.isnan(means).argmin(axis=0)
    centre = np.array(means)[newest_known, np.arange(len(prior))]
    scaling = {"centre": centre, "spread": spread, "range": _RANGE.copy(), "offset": offset}
    return {"blend": weights} | scaling


def _features(model: Tensors, papers: Papers) -> Floats:
    text = kernel.predict(model, papers), novelty.features(model, papers), form.features(papers)
    return np.column_stack([*text, bibliography.features(model, papers)])


def _scaled(centred: Floats, spread: Floats, bounds: Floats) -> Floats:
    """Features in standard deviations. Corrections are clipped, so no oddity carries a paper."""
    return np.asarray(np.nan_to_num(centred / spread).clip(*bounds))


def _periods(history: History, most: int, seed: int) -> Iterator[tuple[int, Indices]]:
    """For each period, newest first: how many papers came before it, and a sample of its own."""
    starts = np.maximum.accumulate(period_starts(history.days, history.year_only))
    _, firsts, sizes = np.unique(starts, return_index=True, return_counts=True)
    usable = (firsts >= _LEAST_BEFORE) & (sizes >= _LEAST_IN_PERIOD)
    ripeness, taken = maturity(history.days, history.counted_on), 0.0
    for first, size in list(zip(firsts[usable], sizes[usable], strict=True))[::-1][:most]:
        rows = first + np.sort(np.random.default_rng(seed).permutation(size)[:_MOST_IN_PERIOD])
        yield int(first), rows
        taken += ripeness[rows].sum()
        if taken >= _ENOUGH:
            return
