"""Two kernel regressions, of impact and of newness, blended with novelty, form and references.

The features are weighed on the history's last few periods, each scored by a model of the periods
before it. A blended score is in standard deviations from the mean of those periods' papers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Mask, Papers
from raysys.forecast.data.impact import maturity, period_starts, recency
from raysys.forecast.models import bibliography, form, kernel, novelty
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

PRIORS = novelty.PRIORS | form.PRIORS | bibliography.PRIORS
"""Per standard deviation of each feature."""
FEATURES = ("impact", "newness", *PRIORS)

_IMPACT_PRIOR = 0.7
"""Per unit of the impact regression's own score, so weak labels give it a small weight."""
_NEWNESS_PRIOR = 0.25
"""Times the share of the labels' trust that is still missing, since they are young."""
_LEAST_BEFORE, _LEAST_IN_PERIOD = 80, 10
_MOST_IN_PERIOD, _ENOUGH, _CENTRED_ON = 2000, 2500, 400
_HALF_LIFE_YEARS = 4.0
_CLIP = 3.0

_OF_THE_TITLE = np.isin(FEATURES, form.OF_THE_TITLE)
_OF_FORM = np.isin(FEATURES, list(form.PRIORS))
_OF_REFERENCES = np.isin(FEATURES, list(bibliography.PRIORS))
_MOST_WEIGHT = np.array([form.MOST_WEIGHT.get(name, np.inf) for name in FEATURES])
_RANGES = form.RANGES | novelty.RANGES | {"impact": (-np.inf, np.inf)}
_RANGE = np.array([_RANGES.get(name, (-_CLIP, _CLIP)) for name in FEATURES]).T
"""The least and the most that each feature counts for, in standard deviations."""


class Blended(NamedTuple):
    text: Floats
    """Each paper's score from its text alone."""
    references: Floats
    """What its references add to that."""

    @property
    def total(self) -> Floats:
        return self.text + self.references


class PastModel(NamedTuple):
    """The model of a history's first `papers`, and a sample of the period that came next."""

    model: Tensors
    papers: int
    later: Indices
    scores: Floats
    """Of `later`, from text alone."""


def fit(history: History, settings: Settings, seed: int) -> tuple[Tensors, list[PastModel]]:
    """The model of the whole history, and those of its last periods, newest first."""
    periods = list(_periods(history, settings.stack.windows, seed))
    sizes = [len(history.days), *(before for before, _ in periods)]
    impact = kernel.impact(history, settings.kernel)
    model, *earlier = _bases(history, sizes, impact, settings, seed)
    if not periods:
        return model, []

    samples = [history.take(later) for _, later in periods]
    tables = list(map(_features, earlier, samples))
    # A bare title's form is its publisher's cue, and no draft's.
    fair_tables = [
        np.where(np.outer(~form.has_form(sample), _OF_FORM), np.nan, table)
        for sample, table in zip(samples, tables, strict=True)
    ]
    rows = np.concatenate([later for _, later in periods])
    trust = recency(history.days, _HALF_LIFE_YEARS) * impact.trust
    youth = 1 - np.average(impact.trust, weights=recency(history.days, impact.half_life_years))
    weights = weigh(fair_tables, impact.labels[rows], trust[rows], youth, settings.stack.penalty)
    past = [
        PastModel(base | weights, *period, _blended(weights, sample, table).text)
        for base, period, sample, table in zip(earlier, periods, samples, tables, strict=True)
    ]
    return model | weights, past


def predict(model: Tensors, papers: Papers) -> Blended:
    if "blend" not in model:  # the history was too short to weigh anything
        impact = kernel.predict(model, papers)[:, 0]
        return Blended(impact, np.zeros(len(impact)))
    return _blended(model, papers, _features(model, papers))


def _blended(model: Tensors, papers: Papers, table: Floats) -> Blended:
    x = _scaled(table - model["centre"], model["spread"], model["range"]) - model["offset"]
    weights = model["blend"][form.has_form(papers).astype(int)]
    text, with_references = (x[:, None] * weights).sum(axis=2).T
    has_references = ~np.isnan(table[:, _OF_REFERENCES]).any(axis=1)
    return Blended(text, np.where(has_references, with_references - text, 0))


def weigh(
    tables: list[Floats], target: Floats, trust: Floats, youth: float, penalty: float
) -> Tensors:
    """Ridge regression towards the priors, within periods. `tables` are newest first.

    `blend` has weights for a text without and with a title, and without and with references.
    """
    centred = np.concatenate([table - _mean(table) for table in tables])
    spread = np.ma.masked_invalid(centred).std(axis=0).filled(0)
    spread[spread < 1e-9] = np.inf  # a feature that never varied gets no say
    x, known = _scaled(centred, spread, _RANGE), ~np.isnan(centred)
    offset = np.ma.masked_where(~known, x).mean(axis=0).filled(0)
    x = np.where(known, x - offset, 0)

    impact_prior = _IMPACT_PRIOR * spread[0] if np.isfinite(spread[0]) else 0
    prior = np.array([impact_prior, _NEWNESS_PRIOR * youth, *PRIORS.values()])
    blend = np.zeros((2, 2, len(FEATURES)))
    for with_references in (False, True):
        used = ~_OF_REFERENCES | with_references
        rows = known[:, used & _OF_REFERENCES].all(axis=1)
        weighted = x[rows].T * trust[rows] / trust.mean()
        gram = weighted @ x[rows] + penalty * np.eye(len(FEATURES))
        moments = weighted @ target[rows] + penalty * prior
        blend[:, int(with_references), used] = _bounded(gram, moments, used)
    blend[0][:, _OF_THE_TITLE] = 0
    blend /= (x @ blend[1, 0]).std() or 1

    newest_tables = np.cumsum([len(table) for table in tables]).searchsorted(_CENTRED_ON) + 1
    centre = _mean(np.concatenate(tables[:newest_tables]))
    centre = np.where(np.isnan(centre), _mean(np.concatenate(tables)), centre)
    scaling = {"centre": centre, "spread": spread, "range": _RANGE.copy(), "offset": offset}
    return {"blend": blend} | scaling


def _bounded(gram: Floats, moments: Floats, used: Mask) -> Floats:
    """The least-squares weights of the features that are `used`, none above its bound."""
    gram = gram[np.ix_(used, used)]
    root, best = np.linalg.cholesky(gram).T, np.linalg.solve(gram, moments[used])
    return np.asarray(lsq_linear(root, root @ best, (-np.inf, _MOST_WEIGHT[used]), "bvls").x)


def _bases(
    history: History, sizes: list[int], impact: kernel.Target, settings: Settings, seed: int
) -> list[Tensors]:
    """For each size, all that gives the features, from that many papers alone."""
    targets = impact, kernel.newness(history, settings.kernel)
    solutions = kernel.fit(history, settings.kernel, seed, sizes, targets)
    return [
        solution.model
        | novelty.remember(history, size, solution.texts_with, seed)
        | bibliography.remember(history, size, impact.labels)
        for size, solution in zip(sizes, solutions, strict=True)
    ]


def _features(model: Tensors, papers: Papers) -> Floats:
    regressions = kernel.predict(model, papers)
    text = novelty.features(model, papers), form.features(papers)
    return np.column_stack([regressions, *text, bibliography.features(model, papers)])


def _mean(table: Floats) -> Floats:
    return np.asarray(np.ma.masked_invalid(table).mean(axis=0).filled(np.nan))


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
