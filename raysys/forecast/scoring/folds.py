"""Fits that leave papers out: the newest, and in each fold also a third of the others.

They score the corpus's own papers fairly, and show how far a score depends on the papers at hand.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import Field, History, Mask, Papers
from raysys.forecast.models import Method, method_named
from raysys.forecast.models.bibliography import as_drafts
from raysys.stats import Floats
from raysys.workspace.folder import Folder, Tensors
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.models import migrated_forecaster

FOLDS = 3
_COVERED = 0.8
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 30, 2000


class HeldOut(NamedTuple):
    """The newest papers as drafts, and a fit on the others."""

    history: History
    papers: Papers
    method: Method
    model: Tensors

    @classmethod
    def of(cls, field: Field, settings: Settings, model: Tensors) -> "HeldOut":
        """`model` is from `fit_older`."""
        held_out = newest(field, settings)
        history = field.history(field.calendar.counted & ~held_out, settings.impact)
        papers = field.papers(held_out).without_references()
        papers = replace(papers, days=np.full_like(papers.days, papers.days.max()))
        return cls(history, papers, method_named(settings.fit.forecaster), model)

    def predict(self, papers: Papers) -> Floats:
        return self.method.forecaster.predict(self.model, as_drafts(self.model, papers))

    def noise(self, folds: Sequence[Tensors]) -> float:
        """How far four in five of the papers' scores move when a fold's model gives them."""
        scores = self.predict(self.papers)
        moves = [self.method.forecaster.predict(fold, self.papers) - scores for fold in folds]
        return float(np.quantile(np.abs(moves), _COVERED))


def fit_all(field: Field, settings: Settings) -> Tensors:
    """The forecaster of `fit.forecaster`, from every counted paper."""
    history = field.history(field.calendar.counted, settings.impact)
    forecaster = method_named(settings.fit.forecaster).forecaster
    return forecaster.fit(history, settings, settings.fit.seed)


def fit_older(field: Field, settings: Settings) -> Tensors:
    return fit_all(field.without(newest(field, settings)), settings)


def fit_fold(field: Field, settings: Settings, fold: int) -> Tensors:
    in_fold = np.arange(len(field.texts)) % FOLDS == fold
    return fit_all(field.without(newest(field, settings) | in_fold), settings)


def read_folds(folder: Folder, manifest: Manifest) -> list[Tensors]:
    """The model at place `row % len(folds)` has not learnt from that row. There may be none."""
    folds = folder / "folds"
    return [migrated_forecaster(folds.read_tensors(name), manifest) for name in folds.sizes()]


def newest(field: Field, settings: Settings) -> Mask:
    calendar, draw = field.calendar, np.random.default_rng(settings.fit.seed)
    counted = draw.permutation(np.flatnonzero(calendar.counted))
    by_date = counted[np.argsort(calendar.end[counted], kind="stable")]
    count = int(np.clip(_HELD_OUT_SHARE * len(counted), _FEWEST_HELD_OUT, _MOST_HELD_OUT))
    held_out = np.zeros_like(calendar.counted)
    held_out[by_date[-count:]] = True
    return held_out
