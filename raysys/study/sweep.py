"""The `sweep` artefact: FAME tuned on early windows, and then tested on later ones."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import yaml

from raysys.config.forecasting import FameSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.backtest.evaluator import Evaluator
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.backtest.runs import Run, run_cache, store
from raysys.forecast.data.field import Calendar, Field
from raysys.forecast.data.windows import Window
from raysys.forecast.models import METHODS
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared
from raysys.runtime.tuning import try_all
from raysys.study.space import WEIGHTS, simplex, variations
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe

BEST_FILE = "best.yaml"
_FAME = METHODS["fame"]


def sweep(bench: Backtest, fixed: Collection[str]) -> Manifest:
    """The search leaves the settings named in `fixed` as they are."""
    settings = bench.settings

    def build(folder: Folder) -> Outcome:
        tuning = _Tuning(bench, tuning_windows(bench.corpus.calendar, bench.windows, settings))
        grid = tuning.rate(simplex(settings.fame, settings.sweep.divisions), "Loss weights", False)
        start = _best(grid)
        drawn = variations(start.options, settings.sweep.trials, fixed, settings.fit.seed)
        searched = tuning.rate(drawn, "Other settings", True) if drawn else []
        best = _best([start, *searched])

        before = bench.tables(["fame", "svr"], "Testing the start")
        after = _with(bench, best.options).tables(["fame"], "Testing the winner")
        named = {"fame": after["fame"], "fame, untuned": before["fame"], "svr": before["svr"]}
        winner = best.options.model_dump(mode="json")
        folder.write(BEST_FILE, yaml.safe_dump({"fame": winner}, sort_keys=False).encode())
        summary = {
            "best": winner,
            "changed": _changes(best.options, settings.fame),
            "tuned_on": sorted(window.label for window in tuning.windows),
            "tuned_spearman": best.spearman,
            "simplex": [r.described(r.options.model_dump(include=set(WEIGHTS))) for r in grid],
            "trials": [r.described(_changes(r.options, start.options)) for r in searched],
            "stopped_early": sum(rated.windows < len(tuning.windows) for rated in searched),
        }
        summary |= bench.summary() | bench.evaluator.compared(named)
        return Outcome(rows=bench.rows(), summary=summary, notices=bench.notices())

    chosen = settings.sections("sweep", "backtest", "impact", "fame", "baselines")
    del chosen["backtest"]["forecasters"]
    chosen |= {"seed": settings.fit.seed, "fixed": sorted(fixed), "revision": _FAME.revision}
    recipe = Recipe(name="sweep", settings=chosen, inputs=bench.inputs)
    return bench.corpus.workspace.ensure(recipe, build)


def tuning_windows(
    calendar: Calendar, reported: Sequence[Window], settings: Settings
) -> list[Window]:
    """Newest first. All end by the first cutoff that is reported."""
    window = reported[0]
    found: list[Window] = []
    while len(found) < settings.sweep.windows and window.training(calendar).any():
        window = Window(window.cutoff - window.months, window.months)
        if not window.shortfall(calendar):
            found.append(window)
    if not found:
        raise UserError(
            f"No window before {reported[0].label} has enough papers to tune on: "
            "give later --cutoffs."
        )
    return found


@dataclass(frozen=True)
class _Rated:
    options: FameSettings
    spearman: float
    windows: int

    def described(self, shown: dict[str, Any]) -> dict[str, Any]:
        return {"settings": shown, "spearman": self.spearman, "windows": self.windows}


@dataclass(frozen=True)
class _Trial:
    """A step is a window. Its fit is cached, so a sweep that is run again does not repeat it."""

    candidates: list[tuple[Settings, list[Run]]]
    field: Shared[Field]
    evaluator: Evaluator
    cache: Folder

    def __call__(self, number: int) -> Iterator[float]:
        (settings, runs), found = self.candidates[number], []
        for run in runs:
            store(run, self.field.value, settings, self.cache)
            found.append(self.evaluator.result({run: self.cache.read_table(run.file)}).spearman)
            yield float(np.mean(found))


@dataclass(frozen=True)
class _Tuning:
    bench: Backtest
    windows: list[Window]

    def rate(self, candidates: list[FameSettings], label: str, stop_early: bool) -> list[_Rated]:
        workspace, steps = self.bench.corpus.workspace, len(self.windows)
        plans = list(map(self._plan, candidates))
        trial = _Trial(plans, self._field, self.bench.evaluator, run_cache(workspace))
        found = try_all(trial, len(plans), steps, stop_early, workspace.cache / "tune", label)
        return [_Rated(o, *result) for o, result in zip(candidates, found, strict=True)]

    def _plan(self, options: FameSettings) -> tuple[Settings, list[Run]]:
        """Each window has another seed, so that no candidate wins by one lucky start."""
        bench = _with(self.bench, options)
        identity, seed = _FAME.fingerprint(bench.settings, bench.inputs), bench.settings.fit.seed
        runs = [Run(_FAME, w, seed + n, identity, bench.known) for n, w in enumerate(self.windows)]
        return bench.settings, runs

    @cached_property
    def _field(self) -> Shared[Field]:
        connect(self.bench.settings.ray, self.bench.corpus.workspace.root)
        return Shared(self.bench.field())


def _best(rated: list[_Rated]) -> _Rated:
    """Of those that ran on every window, as the first did."""
    return max(rated, key=lambda candidate: (candidate.windows, candidate.spearman))


def _with(bench: Backtest, options: FameSettings) -> Backtest:
    return replace(bench, settings=bench.settings.model_copy(update={"fame": options}))


def _changes(options: FameSettings, start: FameSettings) -> dict[str, Any]:
    return {name: value for name, value in options if value != getattr(start, name)}
