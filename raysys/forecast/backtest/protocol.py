"""The windows, labels and truth of a backtest, on which any fitted forecaster can be run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import Evaluator
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data.field import Field
from raysys.forecast.data.impact import impact_weight
from raysys.forecast.data.labels import horizon_end
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.windows import MIN_TEST, Window, choose_windows
from raysys.forecast.embeddings.embed import knowledge_cutoff
from raysys.forecast.jobs import FieldTasks, Job
from raysys.forecast.models import Method, method_named
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.workspace.manifest import Manifest, Outcome, Rows

_MOSTLY_UNCITED = 0.5


class WindowSummary(Record):
    cutoff: str
    n: int
    n_train: int
    uncited: float
    encoder_may_have_seen: bool | None


class BacktestSetup(Record):
    """The windows and labels on which forecasters were tested."""

    window_months: int
    labels: str
    horizon: int | None = None
    dated_by: str | None = None
    windows: list[WindowSummary]


@dataclass(frozen=True)
class Backtest:
    corpus: Corpus
    settings: Settings
    embeddings: Manifest
    graph: Manifest | None

    @property
    def inputs(self) -> dict[str, str]:
        return self.corpus.field_inputs(self.embeddings, self.graph)

    @property
    def known(self) -> bool:
        return self.settings.backtest.labels == "known"

    @cached_property
    def windows(self) -> list[Window]:
        return choose_windows(self.corpus.calendar, self.settings.backtest)[0]

    @cached_property
    def evaluator(self) -> Evaluator:
        truth = impact_weight(self.corpus.signals, self.settings.impact)
        return Evaluator(self.corpus.calendar, truth, self.settings.backtest.resamples)

    @cached_property
    def abstracts_evaluator(self) -> Evaluator | None:
        """Measures only papers with abstracts. It is None if all test papers or too few have one.

        Which papers lack one depends on their publisher, and that is a cue which no draft has.
        """
        if not self._tests_bare_titles:
            return None
        tests = (window.test(self.corpus.calendar) for window in self.windows)
        enough = any((test & self.corpus.has_abstract).sum() >= MIN_TEST for test in tests)
        return replace(self.evaluator, among=self.corpus.has_abstract) if enough else None

    @property
    def _tests_bare_titles(self) -> bool:
        tests = (window.test(self.corpus.calendar) for window in self.windows)
        lacking = self.corpus.summary.no_abstract
        return bool(lacking) and not all(self.corpus.has_abstract[test].all() for test in tests)

    def field(self) -> Field:
        return self.corpus.field(self.embeddings, self.graph)

    def runs(self, method: Method, identity: str | None = None) -> list[BacktestRun]:
        """A run for each window and seed. `identity` is by default the method's fingerprint."""
        identity = identity or method.fingerprint(self.settings, self.inputs)
        return [
            BacktestRun(method, window, self.settings.fit.seed + offset, identity, self.known)
            for window in self.windows
            for offset in range(self.settings.backtest.seeds if method.random else 1)
        ]

    def job(self, run: BacktestRun) -> Job:
        return run.job(self.corpus.workspace, self.settings)

    def finish(self, jobs: Sequence[Job], label: str) -> list[pa.Table]:
        """Each job's table. Those that are not in the cache are computed as Ray tasks."""
        with FieldTasks(self.corpus, self.embeddings, self.graph) as tasks:
            tasks.finish(jobs, label, gives_way=True)
        return [job.result() for job in jobs]

    def run_all(self, runs: Sequence[BacktestRun], label: str) -> dict[BacktestRun, pa.Table]:
        return dict(zip(runs, self.finish(list(map(self.job, runs)), label), strict=True))

    def tables(self, names: Iterable[str], label: str) -> Mapping[str, dict[BacktestRun, pa.Table]]:
        """The tables of each named forecaster's runs."""
        named = {name: self.runs(method_named(name)) for name in names}
        tables = self.run_all([run for runs in named.values() for run in runs], label)
        return {name: {run: tables[run] for run in runs} for name, runs in named.items()}

    def outcome(self, summary: Record, notices: Iterable[Notice] = ()) -> Outcome:
        """The outcome of a stage that ran on these windows, with the notices about them."""
        tests = [window.test(self.corpus.calendar) for window in self.windows]
        papers, tested = len(tests[0]), int(np.any(tests, axis=0).sum())
        rows = Rows(read=papers, kept=tested, dropped={"in no window": papers - tested})
        distinct = dict.fromkeys([*self.notices(), *notices])
        return Outcome(rows=rows, summary=summary, notices=list(distinct))

    def setup(self) -> BacktestSetup:
        dated = self.corpus.dated if self.known or self.corpus.horizon else None
        return BacktestSetup(
            window_months=self.windows[0].months,
            labels=self.settings.backtest.labels,
            horizon=self.corpus.horizon,
            dated_by=dated.source if dated else None,
            windows=list(map(self._describe, self.windows)),
        )

    def notices(self) -> list[Notice]:
        notices = choose_windows(self.corpus.calendar, self.settings.backtest)[1]
        if young := [w.cutoff for w in self.setup().windows if w.uncited > _MOSTLY_UNCITED]:
            text = f"Most papers after {', '.join(young)} are uncited, so tell little."
            notices.append(Notice(Kind.TRUST, text))
        if self._tests_bare_titles and not self.abstracts_evaluator:
            text = "Hardly any test paper has an abstract, so the figures are those of bare titles."
            notices.append(Notice(Kind.TRUST, text))
        if self.corpus.horizon and (dated := self.corpus.dated):
            last_days = np.array([window.day_after - 1 for window in self.windows])
            late = np.flatnonzero(horizon_end(last_days, self.corpus.horizon) > dated.until)
            if len(late):
                text = (
                    f"From {self.windows[late[0]].label} on, the {dated.source} end before the "
                    "horizon does, so those windows have a shorter one."
                )
                notices.append(Notice(Kind.COUNTS, text))
        return notices

    def _describe(self, window: Window) -> WindowSummary:
        test, known_until = window.test(self.corpus.calendar), knowledge_cutoff(self.embeddings)
        return WindowSummary(
            cutoff=window.label,
            n=test.sum(),
            n_train=window.training(self.corpus.calendar).sum(),
            uncited=np.mean(self.evaluator.truth[test] == 0),
            encoder_may_have_seen=window.starts_before(known_until) if known_until else None,
        )
