"""Runs' scores to the figures that are reported: means, intervals and paired differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.forecast.backtest.metrics import METRICS, Trial, resampled
from raysys.forecast.backtest.runs import TEXT_ONLY, Run
from raysys.forecast.data.field import Calendar
from raysys.forecast.data.windows import Window
from raysys.stats import Floats, interval

UNCLEAR = "no clear difference"


@dataclass(frozen=True)
class Result:
    """One forecaster over all windows."""

    trials: dict[Window, Trial]
    resamples: int

    @cached_property
    def measured(self) -> dict[str, Floats]:
        """For each metric, windows by seeds."""
        trials = self.trials.values()
        return {name: np.array([t.measure(name)[:, 0] for t in trials]) for name in METRICS}

    @cached_property
    def samples(self) -> dict[str, Floats]:
        return resampled(list(self.trials.values()), self.resamples)

    @property
    def spearman(self) -> float:
        return float(self.measured["spearman"].mean())

    def figures(self) -> dict[str, Any]:
        bounds = {metric: interval(values) for metric, values in self.samples.items()}
        by_seed = self.measured["spearman"].mean(axis=0)
        return {
            **{metric: float(values.mean()) for metric, values in self.measured.items()},
            "ci95": bounds.pop("spearman"),
            **{f"{metric}_ci95": bound for metric, bound in bounds.items()},
            "spearman_by_seed": by_seed.tolist(),
            "seed_sd": float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
            "windows": [
                {"cutoff": window.label, "n": len(trial.papers)}
                | {metric: float(values[place].mean()) for metric, values in self.measured.items()}
                for place, (window, trial) in enumerate(self.trials.items())
            ],
        }

    def against(self, other: "Result") -> dict[str, Any]:
        """This one's Spearman less the other's, on the same resamples of the same papers."""
        low, high = interval(self.samples["spearman"] - other.samples["spearman"])
        return {
            "difference": self.spearman - other.spearman,
            "ci95": [low, high],
            "verdict": "better" if low > 0 else "worse" if high < 0 else UNCLEAR,
        }


@dataclass(frozen=True)
class Evaluator:
    """Holds the truth that runs are marked against."""

    calendar: Calendar
    truth: Floats
    resamples: int

    def result(self, tables: Mapping[Run, pa.Table], column: str = "score") -> Result:
        trials: dict[Window, Trial] = {}
        for run, table in tables.items():
            rows = np.flatnonzero(run.window.test(self.calendar))
            trial = trials.setdefault(run.window, Trial(rows, self.truth[rows], []))
            trial.scores.append(table[column].to_numpy())
        return Result(trials, self.resamples)

    def compared(self, named: Mapping[str, Mapping[Run, pa.Table]]) -> dict[str, Any]:
        """Each forecaster's figures, and the difference between each two."""
        results = {name: self.result(tables) for name, tables in named.items()}
        forecasters = {}
        for name, tables in named.items():
            run, table = next(iter(tables.items()))
            forecasters[name] = {"method": run.method.name, **results[name].figures()}
            if TEXT_ONLY in table.column_names:
                forecasters[name][TEXT_ONLY] = self.result(tables, TEXT_ONLY).figures()
        comparisons = [
            {"first": first, "second": second} | results[first].against(results[second])
            for first, second in combinations(results, 2)
        ]
        return {"forecasters": forecasters, "comparisons": comparisons}
