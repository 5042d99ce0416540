"""A backtest's metrics: means over windows, their intervals, and paired differences."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa

from raysys.forecast.backtest.runs import SUBJECT, TEXT_ONLY, BacktestRun
from raysys.forecast.data.field import Calendar, Mask
from raysys.forecast.data.impact import normal_score, percentile_of
from raysys.forecast.data.windows import MIN_TEST, Window
from raysys.forecast.measurements import Difference, direction
from raysys.records import Record
from raysys.stats import Floats, Indices, bootstrap, interval, spearman, top_overlap

METRICS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "spearman": spearman,
    "top5": lambda score, truth, copies: top_overlap(score, truth, copies, min(5, len(score))),
    "top10_precision": lambda score, truth, copies: top_overlap(
        score, truth, copies, max(1, round(len(score) / 10))
    ),
}


class RankMetrics(Record):
    spearman: float
    top5: float
    top10_precision: float


class WindowMetrics(RankMetrics):
    cutoff: str
    n: int


class ForecasterMetrics(RankMetrics):
    """Means over windows and seeds, with 95% intervals. `ci95` is that of Spearman."""

    ci95: list[float]
    top5_ci95: list[float]
    top10_precision_ci95: list[float]
    spearman_by_seed: list[float]
    seed_sd: float | None = None
    windows: list[WindowMetrics]


class SpearmanGap(Difference):
    verdict: str


class LabelledMetrics(ForecasterMetrics):
    """A forecaster's metrics with one kind of labels; also without references, if it reads them."""

    text_only: ForecasterMetrics | None = None
    within_subject: ForecasterMetrics | None = None
    """What the text earns beyond its subject, against the impact that the subject leaves over."""
    over_recency: SpearmanGap | None = None
    """Its Spearman from text alone, less that of the baseline that learns from no citations."""


class BacktestMetrics(LabelledMetrics):
    """A forecaster's metrics on one set of test papers."""

    live: LabelledMetrics | None = None
    """Beside hindsight labels: the same, learning only from citations made by each cutoff."""


class ForecasterResult(BacktestMetrics):
    """A row of the leaderboard. Only a prompted forecaster has the fields from `llm` on."""

    method: str
    with_abstracts: BacktestMetrics | None = None
    """If some test papers are bare titles: the same scores, measured on the other papers."""
    llm: str | None = None
    prompts: int = 0
    failed: int = 0
    cut: int = 0
    llm_may_have_seen: list[str] | None = None


class Comparison(SpearmanGap):
    first: str
    second: str


class Leaderboard(Record):
    forecasters: dict[str, ForecasterResult]
    comparisons: list[Comparison] = []
    recency: ForecasterMetrics | None = None
    """The baseline that learns only how recent a text sounds. It is the same live."""


@dataclass(frozen=True)
class WindowScores:
    """One forecaster's scores on one window, with the truth."""

    papers: Indices
    truth: Floats
    scores: list[Floats]
    """One array for each seed."""

    def measure(self, metric: str, copies: Floats | None = None) -> Floats:
        """The metric, of shape (seeds, resamples). Without `copies`, each paper counts once."""
        copies = np.ones((1, len(self.truth))) if copies is None else copies
        return np.stack([METRICS[metric](score, self.truth, copies) for score in self.scores])

    def within(self, subject: Floats) -> "WindowScores":
        """The scores less their subjects', and the truth less its regression on those."""
        truth, centred = normal_score(percentile_of(self.truth)), subject - subject.mean()
        slope = truth @ centred / (centred @ centred or 1)
        return WindowScores(
            self.papers, truth - slope * centred, [s - subject for s in self.scores]
        )


def resampled(windows: Sequence[WindowScores], resamples: int) -> dict[str, Floats]:
    """Each metric's mean over windows and seeds, in each resample.

    Papers are resampled (a Poisson bootstrap), once for all windows, which may overlap. Scores of
    the same papers get the same resamples, so two forecasters' results can be subtracted.
    """
    papers = np.unique(np.concatenate([window.papers for window in windows]))

    def means(copies: Floats) -> Floats:
        by_window = []
        for window in windows:
            in_window = copies[:, papers.searchsorted(window.papers)]
            by_window.append([window.measure(name, in_window).mean(axis=0) for name in METRICS])
        return np.asarray(np.mean(by_window, axis=0).T)

    return dict(zip(METRICS, bootstrap(means, len(papers), resamples).T, strict=True))


@dataclass(frozen=True)
class ForecasterScores:
    """One forecaster's scores on every window."""

    windows: dict[Window, WindowScores]
    resamples: int

    @cached_property
    def samples(self) -> dict[str, Floats]:
        return resampled(list(self.windows.values()), self.resamples)

    def measure(self, metric: str) -> Floats:
        """The metric, of shape (windows, seeds)."""
        return np.array([scores.measure(metric)[:, 0] for scores in self.windows.values()])

    def metrics(self) -> ForecasterMetrics:
        figures = {name: self.measure(name) for name in METRICS}
        by_seed, windows = figures["spearman"].mean(axis=0), []
        for number, (window, scores) in enumerate(self.windows.items()):
            means = {name: values[number].mean() for name, values in figures.items()}
            windows.append(WindowMetrics(cutoff=window.label, n=len(scores.papers), **means))
        return ForecasterMetrics(
            **{name: values.mean() for name, values in figures.items()},
            ci95=interval(self.samples["spearman"]),
            top5_ci95=interval(self.samples["top5"]),
            top10_precision_ci95=interval(self.samples["top10_precision"]),
            spearman_by_seed=by_seed.tolist(),
            seed_sd=by_seed.std(ddof=1) if len(by_seed) > 1 else None,
            windows=windows,
        )

    def against(self, other: "ForecasterScores") -> SpearmanGap:
        """This forecaster's Spearman less the other's, on the same resamples of the same papers."""
        gap = self.measure("spearman").mean() - other.measure("spearman").mean()
        ci95 = interval(self.samples["spearman"] - other.samples["spearman"])
        return SpearmanGap(difference=gap, ci95=ci95, verdict=direction(ci95))


@dataclass(frozen=True)
class Evaluator:
    """Sets the scores of runs against each paper's true impact."""

    calendar: Calendar
    truth: Floats
    resamples: int
    among: Mask | None = None
    """If given, only these papers are measured, in the windows that have enough of them."""
    recency: Mapping[BacktestRun, pa.Table] | None = None
    """The baseline's scores, if forecasters are to be set against it."""

    def scores(
        self, tables: Mapping[BacktestRun, pa.Table], column: str = "score"
    ) -> ForecasterScores:
        windows: dict[Window, WindowScores] = {}
        for run, table in tables.items():
            rows = np.flatnonzero(run.window.test(self.calendar))
            kept = np.ones(len(rows), bool) if self.among is None else self.among[rows]
            if self.among is None or kept.sum() >= MIN_TEST:
                rows = rows[kept]
                window = windows.setdefault(run.window, WindowScores(rows, self.truth[rows], []))
                window.scores.append(table[column].to_numpy()[kept])
        return ForecasterScores(windows, self.resamples)

    def metrics(
        self, tables: Mapping[BacktestRun, pa.Table], scores: ForecasterScores | None = None
    ) -> LabelledMetrics:
        text = scores or self.scores(tables)
        metrics, columns = LabelledMetrics(**dict(text.metrics())), next(iter(tables.values()))
        if TEXT_ONLY in columns.column_names:
            text = self.scores(tables, TEXT_ONLY)
            metrics.text_only = text.metrics()
        if SUBJECT in columns.column_names:
            subjects = self.scores(tables, SUBJECT).windows
            within = {w: text.windows[w].within(subjects[w].scores[0]) for w in subjects}
            metrics.within_subject = ForecasterScores(within, self.resamples).metrics()
        if self.baseline:
            metrics.over_recency = text.against(self.baseline)
        return metrics

    @cached_property
    def baseline(self) -> ForecasterScores | None:
        return self.scores(self.recency) if self.recency else None

    def leaderboard(self, named: Mapping[str, Mapping[BacktestRun, pa.Table]]) -> Leaderboard:
        scores, results = {name: self.scores(tables) for name, tables in named.items()}, {}
        for name, tables in named.items():
            metrics = self.metrics(tables, scores[name]).to_json()
            results[name] = ForecasterResult(method=next(iter(tables)).method.name, **metrics)
        comparisons = [
            Comparison(first=first, second=second, **dict(scores[first].against(scores[second])))
            for first, second in combinations(scores, 2)
        ]
        recency = self.baseline.metrics() if self.baseline else None
        return Leaderboard(forecasters=results, comparisons=comparisons, recency=recency)
