"""From a standardised score to the chances of reaching the top tenth and the top half.

The normal score of the true percentile is a line in the score, plus an error whose distribution is
taken from past forecasts as it was. Those forecasts are a backtest's runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raysys.config.forecasting import BacktestSettings
from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import ForecasterMetrics, ForecasterScores, WindowScores
from raysys.forecast.backtest.runs import SUBJECT, TEXT_ONLY, BacktestRun, can_run_live
from raysys.forecast.data.field import Field
from raysys.forecast.data.impact import normal_score, percentile_of
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.data.windows import MIN_TEST, NoWindow, Window, choose_windows
from raysys.forecast.models import Method
from raysys.forecast.models.form import has_form
from raysys.forecast.scoring.early.learning import early_tensors
from raysys.forecast.scoring.results import ABSTRACT
from raysys.records import Record
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

TOP_TENTH, TOP_HALF = 0.1, 0.5
CALIBRATION = f"calibration.{ABSTRACT}"

_LEVELS = np.linspace(0.005, 0.995, 199)
_FURTHEST = 3.0
_MOST_WINDOWS, _ENOUGH, _MOST_IN_WINDOW = 4, 800, 1000
_RESAMPLES = 400


class CalibrationSummary(Record):
    """The backtest from which the chances were fitted."""

    cutoffs: list[str]
    papers: int
    labels: str
    dated_by: str | None = None
    metrics: ForecasterMetrics | None = None
    """Of the ranking in those windows, from text alone."""
    within_subject: ForecasterMetrics | None = None


@dataclass(frozen=True)
class Calibration:
    slope: float
    errors: Floats
    """Quantiles of the normal score less the slope's part, at `_LEVELS`."""

    @classmethod
    def of(cls, score: Floats, percentile: Floats) -> "Calibration":
        """`percentile` is each paper's true place in its window, strictly between 0 and 1."""
        x, truth = score.clip(-_FURTHEST, _FURTHEST), normal_score(percentile)
        slope = max(float(np.cov(x, truth, ddof=0)[0, 1] / x.var()), 0) if x.var() > 1e-12 else 0
        return cls(slope, np.quantile(truth - slope * x, _LEVELS))

    @classmethod
    def unpack(cls, packed: Floats) -> "Calibration":
        return cls(float(packed[0]), packed[1:])

    def pack(self) -> Floats:
        return np.append(self.slope, self.errors)

    def chance(self, score: Floats, top: float) -> Floats:
        """Each paper's probability of reaching the `top` share. It never falls as a score rises."""
        needed = normal_score(np.array(1 - top)) - self.slope * score.clip(-_FURTHEST, _FURTHEST)
        return np.asarray(1 - np.interp(needed, self.errors, _LEVELS))


def calibration_runs(
    field: Field, settings: Settings, method: Method, identity: str
) -> list[BacktestRun]:
    """The runs on the latest windows whose papers have had time to be cited, newest first."""
    try:
        windows = choose_windows(field.calendar, BacktestSettings())[0][::-1][:_MOST_WINDOWS]
    except NoWindow:
        return []
    is_live = can_run_live(field.calendar, field.dated, _truth(field, settings), windows)
    runs, papers = [], 0
    for window in windows:
        if papers < _ENOUGH:
            runs.append(BacktestRun(method, window, settings.fit.seed, identity, is_live))
            papers += len(_like_drafts(field, window, settings.fit.seed))
    return runs


def calibrate(
    field: Field, settings: Settings, tables: Mapping[BacktestRun, pa.Table]
) -> tuple[Tensors, CalibrationSummary | None]:
    """The arrays of the chances and of early citations, from the tables of `calibration_runs`."""
    if not tables:
        return {}, None
    truth, scores, places = _truth(field, settings), [], []
    tested: dict[Window, WindowScores] = {}
    within: dict[Window, WindowScores] = {}
    for run, table in reversed(list(tables.items())):
        window, column = run.window, TEXT_ONLY if TEXT_ONLY in table.column_names else "score"
        test = np.flatnonzero(window.test(field.calendar))
        chosen = _like_drafts(field, window, run.seed)
        forecast = table[column].to_numpy()[chosen]
        scores.append(standardised(forecast, forecast))
        places.append(percentile_of(truth[test])[chosen])
        tested[window] = WindowScores(test[chosen], truth[test[chosen]], [forecast])
        if run.method.has_parts:
            within[window] = tested[window].within(table[SUBJECT].to_numpy()[chosen])

    is_live, place = next(iter(tables)).known, np.concatenate(places)
    arrays = {CALIBRATION: Calibration.of(np.concatenate(scores), place).pack()}
    arrays |= early_tensors(field, tested, is_live, settings.impact.horizon)
    return arrays, CalibrationSummary(
        cutoffs=[window.label for window in tested],
        papers=len(place),
        labels="known" if is_live else "hindsight",
        dated_by=field.dated.source if field.dated and is_live else None,
        metrics=ForecasterScores(tested, _RESAMPLES).metrics(),
        within_subject=ForecasterScores(within, _RESAMPLES).metrics() if within else None,
    )


def standardised(scores: Floats, reference: Floats) -> Floats:
    return np.asarray((scores - reference.mean()) / (reference.std() or 1))


def _truth(field: Field, settings: Settings) -> Floats:
    """The impact weights, to which no paper that is not counted has contributed."""
    history = field.history(field.calendar.counted, settings.impact)
    truth = np.zeros(len(field.texts))
    truth[history.rows] = history.weight
    return truth


def _like_drafts(field: Field, window: Window, seed: int) -> Indices:
    """A sample of places among the window's papers. Drafts are not bare titles, so nor are they."""
    test = np.flatnonzero(window.test(field.calendar))
    sampled = sample_rows(len(test), seed, _MOST_IN_WINDOW)
    is_whole = has_form(field.store.take(test[sampled]))
    return sampled[is_whole] if is_whole.sum() >= MIN_TEST else sampled
