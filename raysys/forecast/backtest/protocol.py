"""The windows, labels and truth of a backtest, on which any fitted forecaster can be run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import Evaluator
from raysys.forecast.backtest.runs import AnyJob, Run, finish, seeded_runs
from raysys.forecast.data.field import Field, day_number
from raysys.forecast.data.impact import impact_weight
from raysys.forecast.data.labels import horizon_end
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.windows import Window, choose_windows
from raysys.forecast.embeddings.embed import knowledge_cutoff
from raysys.forecast.models import Method, method_named
from raysys.workspace.manifest import Manifest, Rows

_MOSTLY_UNCITED = 0.5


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

    def field(self) -> Field:
        return self.corpus.field(self.embeddings, self.graph)

    def runs(self, method: Method, windows: Sequence[Window] | None = None) -> list[Run]:
        identity = method.fingerprint(self.settings, self.inputs)
        return seeded_runs(method, identity, windows or self.windows, self.settings, self.known)

    def finish(self, jobs: Sequence[AnyJob], label: str = "Backtesting") -> dict[AnyJob, pa.Table]:
        return finish(jobs, self.corpus.workspace, self.settings, self.field, label)

    def tables(self, names: Iterable[str], label: str) -> Mapping[str, dict[Run, pa.Table]]:
        runs = {name: self.runs(method_named(name)) for name in names}
        done = self.finish([run for own in runs.values() for run in own], label)
        return {name: {run: done[run] for run in own} for name, own in runs.items()}

    def rows(self) -> Rows:
        tests = [window.test(self.corpus.calendar) for window in self.windows]
        papers, tested = len(tests[0]), int(np.any(tests, axis=0).sum())
        return Rows(read=papers, kept=tested, dropped={"in no window": papers - tested})

    def summary(self) -> dict[str, Any]:
        dated = self.corpus.dated if self.known or self.corpus.horizon else None
        return {
            "window_months": self.windows[0].months,
            "labels": self.settings.backtest.labels,
            "horizon": self.corpus.horizon,
            "dated_by": dated and dated.source,
            "windows": list(map(self._describe, self.windows)),
        }

    def notices(self) -> list[str]:
        notices = choose_windows(self.corpus.calendar, self.settings.backtest)[1]
        described = map(self._describe, self.windows)
        if young := [w["cutoff"] for w in described if w["uncited"] > _MOSTLY_UNCITED]:
            notices.append(f"Most papers after {', '.join(young)} are uncited, so tell little.")
        if self.corpus.horizon and (dated := self.corpus.dated):
            last_days = np.array([window.day_after - 1 for window in self.windows])
            late = np.flatnonzero(horizon_end(last_days, self.corpus.horizon) > dated.until)
            if len(late):
                notices.append(
                    f"From {self.windows[late[0]].label} on, the {dated.source} end before the "
                    "horizon does, so those windows have a shorter one."
                )
        return notices

    def _describe(self, window: Window) -> dict[str, Any]:
        test, known_until = window.test(self.corpus.calendar), knowledge_cutoff(self.embeddings)
        return {
            "cutoff": window.label,
            "n": int(test.sum()),
            "n_train": int(window.training(self.corpus.calendar).sum()),
            "uncited": float(np.mean(self.evaluator.truth[test] == 0)),
            "encoder_may_have_seen": known_until
            and day_number(window.cutoff) < day_number(known_until),
        }
