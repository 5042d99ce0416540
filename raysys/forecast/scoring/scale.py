"""What gives a score its meaning: recent papers' scores, and how past forecasts turned out.

Outcomes are fitted separately for each basis: a title alone, an untitled idea, an abstract, or an
abstract with references.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.forecasting import BacktestSettings
from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import ForecasterMetrics, ForecasterScores, WindowScores
from raysys.forecast.backtest.runs import BacktestRun, can_run_live
from raysys.forecast.data.field import Field, History, Mask, Papers
from raysys.forecast.data.impact import percentile_of
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.data.windows import MIN_TEST, NoWindow, Window, choose_windows
from raysys.forecast.embeddings.encoder import Encoder
from raysys.forecast.models import Method
from raysys.forecast.models.bibliography import as_drafts
from raysys.forecast.models.form import has_form
from raysys.forecast.scoring.calibration import Calibration
from raysys.forecast.scoring.early.learning import early_tensors
from raysys.forecast.scoring.results import ABSTRACT, REFERENCES, SHORT, UNTITLED
from raysys.records import Record
from raysys.stats import Floats
from raysys.workspace.folder import Tensors

_SHORT_SHARE, _BARE_SHARE = 1 / 3, 1 / 5
"""A short text as a share of the usual one; and a negligible abstract, as a share of that."""
_MOST_WINDOWS, _ENOUGH, _MOST_IN_WINDOW = 4, 800, 1000
_MOST_COMPARED = 300
_RESAMPLES = 400
_SAME_PAPER = (0.9, 0.98)
"""The range of the similarity above which a draft is taken for a paper of the corpus."""


class HeldOut(NamedTuple):
    """The newest papers as drafts, and a fit on the others."""

    history: History
    papers: Papers
    predict: Callable[[Papers], Floats]


class CalibrationSummary(Record):
    """The backtest from which the chances and intervals were fitted."""

    cutoffs: list[str]
    papers: int
    labels: str
    dated_by: str | None = None
    metrics: ForecasterMetrics | None = None
    """Of the ranking in those windows, from text alone."""


@dataclass(frozen=True)
class Outlook:
    """What is forecast for each paper. `chance` and `interval` are NaN without a calibration."""

    basis: list[str]
    brief: Mask
    """Whether its text is much shorter than usual. It is then calibrated as a bare title is."""
    far: Mask
    chance: Floats
    interval: Floats


@dataclass(frozen=True)
class Scale:
    arrays: Tensors
    """A model that was stored without calibration has `reference` alone."""

    def percentile(self, scores: Floats) -> Floats:
        reference = self.arrays["reference"]
        below = (reference.searchsorted(scores) + reference.searchsorted(scores, "right")) / 2
        return np.asarray(100 * below / len(reference))

    def standardised(self, scores: Floats) -> Floats:
        return _standardised(scores, self.arrays["reference"])

    def outlook(self, papers: Papers, scores: Floats, closest: Floats) -> Outlook:
        """`closest` is each paper's greatest similarity with a paper of the corpus."""
        short, z = self.arrays.get("short", 0), self.standardised(scores)
        whole, brief = has_form(papers), _lengths(papers) < short
        cites = papers.references.is_valid().to_numpy(zero_copy_only=False)
        cites &= f"calibration.{REFERENCES}" in self.arrays
        basis = np.select([brief, ~whole, cites], [SHORT, UNTITLED, REFERENCES], ABSTRACT)
        limits = self.arrays.get("far", np.full(2, -np.inf))
        far = closest < np.where(basis == SHORT, limits[1], limits[0])
        chance, interval = np.full(len(z), np.nan), np.full((len(z), 2), np.nan)
        for name in np.unique(basis):
            if (packed := self.arrays.get(f"calibration.{name}")) is not None:
                own, calibration = (basis == name) & ~far, Calibration.unpack(packed)
                chance[own] = calibration.top_chance(z[own])
                interval[own] = calibration.interval(z[own])
        abstract = _lengths(papers) - pc.utf8_length(papers.titles).to_numpy()
        read = np.where(cites, REFERENCES, ABSTRACT)
        basis = np.where(whole & (abstract >= _BARE_SHARE * short), read, basis)
        return Outlook(basis.tolist(), brief, far, chance, interval)

    @property
    def same_paper(self) -> float:
        return float(self.arrays.get("same", _SAME_PAPER[1]))


@dataclass(frozen=True)
class Calibrator:
    """Learns a scale from the field's counted papers, and from no other."""

    field: Field
    method: Method
    settings: Settings
    encoder: Callable[[], Encoder] | None
    """Loads the encoder that embeds titles. Without one, short drafts get no calibration."""

    def hold_out(self) -> HeldOut:
        field, calendar, seed = self.field, self.field.calendar, self.settings.fit.seed
        counted = np.random.default_rng(seed).permutation(np.flatnonzero(calendar.counted))
        newest = counted[np.argsort(calendar.end[counted], kind="stable")]
        held_out = np.zeros_like(calendar.counted)
        held_out[newest[-int(np.clip(len(counted) // 15, 30, 2000)) :]] = True
        history = field.history(calendar.counted & ~held_out, self.settings.impact)
        model = self.method.forecaster.fit(history, self.settings, seed)
        papers = field.papers(held_out).without_references()
        papers = replace(papers, days=np.full_like(papers.days, papers.days.max()))
        predict = self.method.forecaster.predict
        return HeldOut(history, papers, lambda own: predict(model, as_drafts(model, own)))

    def reference(self, held_out: HeldOut | None = None) -> Tensors:
        """The scores of the held-out papers, and the limits of what is usual among them."""
        history, papers, predict = held_out or self.hold_out()
        some = papers.take(sample_rows(len(papers.days), self.settings.fit.seed, _MOST_COMPARED))
        views = some, self._titles(some) or some
        closest = [
            np.max([(view.vectors @ own.T).max(axis=1) for _, own in history.vector_blocks()], 0)
            for view in views
        ]
        return {
            "reference": np.sort(predict(papers)),
            "far": np.array(
                [_far_below(*own, history) for own in zip(views, closest, strict=True)]
            ),
            "same": np.array(np.clip(np.quantile(closest[0], 0.99), *_SAME_PAPER)),
            "short": np.array(_SHORT_SHARE * np.median(_lengths(papers))),
        }

    def calibrations(self) -> tuple[Tensors, CalibrationSummary | None]:
        """Calibrates each basis on the latest windows whose papers have had time to be cited."""
        field, settings = self.field, self.settings
        history = field.history(field.calendar.counted, settings.impact)
        truth = np.zeros(len(field.texts))
        truth[history.rows] = history.weight
        del history
        known = can_run_live(field.calendar, field.dated, truth, self._windows())
        scores: dict[str, list[Floats]] = defaultdict(list)
        places: list[Floats] = []
        tested: dict[Window, WindowScores] = {}
        for window in self._windows():
            model = BacktestRun(self.method, window, settings.fit.seed, "", known).model(
                field, settings
            )
            test = window.test(field.calendar)
            rows = sample_rows(int(test.sum()), settings.fit.seed, _MOST_IN_WINDOW)
            own = np.flatnonzero(test)[rows]
            papers = field.store.take(own)
            found = {
                name: self.method.forecaster.predict(model, view)
                for name, view in self._views(papers)
            }
            for name, values in found.items():
                scores[name].append(_standardised(values, found[ABSTRACT]))
            places.append(percentile_of(truth[test])[rows])
            whole = has_form(papers)  # drafts are not bare titles
            whole |= whole.sum() < MIN_TEST
            measured = WindowScores(own[whole], truth[own[whole]], [found[ABSTRACT][whole]])
            tested = {window: measured} | tested
            if sum(map(len, places)) >= _ENOUGH:
                break
        if not places:
            return {}, None
        place = np.concatenate(places)
        arrays = {
            f"calibration.{name}": Calibration.of(np.concatenate(values), place).pack()
            for name, values in scores.items()
        }
        arrays |= early_tensors(field, tested, known, settings.impact.horizon)
        return arrays, CalibrationSummary(
            cutoffs=[window.label for window in tested],
            papers=len(place),
            labels="known" if known else "hindsight",
            dated_by=field.dated.source if field.dated and known else None,
            metrics=ForecasterScores(tested, _RESAMPLES).metrics(),
        )

    def _windows(self) -> list[Window]:
        """The windows to calibrate on, newest first."""
        try:
            windows = choose_windows(self.field.calendar, BacktestSettings())[0]
        except NoWindow:
            return []
        return windows[::-1][:_MOST_WINDOWS]

    def _views(self, papers: Papers) -> Iterator[tuple[str, Papers]]:
        plain = papers.without_references()
        yield ABSTRACT, plain
        yield UNTITLED, replace(plain, titles=pa.repeat("", len(plain.days)))
        if self.method.uses_references and len(self.field.references.values):
            yield REFERENCES, papers
        if titles := self._titles(plain):
            yield SHORT, titles

    def _titles(self, papers: Papers) -> Papers | None:
        if self.encoder is None:
            return None
        return rewritten(papers, titles_of(papers), self.encoder(), papers.titles)


def titles_of(papers: Papers) -> list[str]:
    """A paper without a title gives its text."""
    pairs = zip(papers.titles.to_pylist(), papers.texts.to_pylist(), strict=True)
    return [title or text for title, text in pairs]


def rewritten(papers: Papers, texts: list[str], encoder: Encoder, titles: pa.Array) -> Papers:
    """The papers as drafts that have only these texts."""
    plain = papers.without_references()
    return replace(plain, texts=pa.array(texts), vectors=encoder.encode(texts), titles=titles)


def _far_below(papers: Papers, closest: Floats, history: History) -> float:
    """The similarity of a far draft: below 99% of new papers, and nearer chance than usual."""
    total = sum(own.sum(axis=0) for _, own in history.vector_blocks())
    by_chance = papers.vectors.mean(axis=0) @ total / len(history.rows)
    return float(min(np.quantile(closest, 0.01), (by_chance + np.median(closest)) / 2))


def _lengths(papers: Papers) -> Floats:
    return np.asarray(pc.utf8_length(papers.texts).to_numpy())


def _standardised(scores: Floats, reference: Floats) -> Floats:
    return np.asarray((scores - reference.mean()) / (reference.std() or 1))
