"""The `backtest` artefact: train before each cutoff, and score the window after it.

Each run of one forecaster, window and seed is a Ray task, and its scores are cached.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.embed import knowledge_cutoff
from raysys.forecast.field import Field, day_number
from raysys.forecast.forecasters import Method, method_named
from raysys.forecast.impact import Floats, impact_weight
from raysys.forecast.loading import Corpus
from raysys.forecast.metrics import METRICS, Trial, intervals
from raysys.forecast.windows import Window, choose_windows
from raysys.runtime.cluster import connect
from raysys.runtime.running import gather
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest

_MOSTLY_UNCITED = 0.5


@dataclass(frozen=True)
class Run:
    method: Method
    window: Window
    seed: int
    identity: str

    @property
    def file(self) -> str:
        return (
            f"{digest([self.identity, self.window.label, self.window.months, self.seed])}.parquet"
        )

    def scores(self, field: Field, settings: Settings) -> Floats:
        history = field.history(self.window.training(field.calendar), settings.impact)
        model = self.method.forecaster.fit(history, settings, self.seed)
        return self.method.forecaster.predict(model, field.papers(self.window.test(field.calendar)))


def backtest(
    corpus: Corpus, settings: Settings, embeddings: Manifest, graph: Manifest | None
) -> Manifest:
    methods = {name: method_named(name) for name in settings.backtest.forecasters}
    inputs = corpus.field_inputs(embeddings, graph)
    identities = {method: method.fingerprint(settings, inputs) for method in methods.values()}

    def build(folder: Folder) -> Outcome:
        windows, notices = choose_windows(corpus.calendar, settings.backtest)
        runs = [
            Run(method, window, settings.fit.seed + offset, identity)
            for method, identity in identities.items()
            for window in windows
            for offset in range(settings.backtest.seeds if method.random else 1)
        ]
        cache = corpus.workspace.cache / "backtest"
        finished = cache.sizes()
        if pending := [run for run in runs if run.file not in finished]:
            connect(settings.ray, corpus.workspace.root)
            _spread(pending, corpus.field(embeddings, graph), settings, cache)

        truth = impact_weight(corpus.signals, settings.impact)
        scores = {run: cache.read_table(run.file)["score"].to_numpy() for run in runs}
        folder.write_table("predictions.parquet", _predictions(corpus, scores, truth))
        results = {
            method: _results(
                corpus, {r: s for r, s in scores.items() if r.method == method}, truth, settings
            )
            for method in identities
        }
        tested = int(np.any([window.test(corpus.calendar) for window in windows], axis=0).sum())
        described = [_describe(window, corpus, truth, embeddings) for window in windows]
        if young := [w["cutoff"] for w in described if w["uncited"] > _MOSTLY_UNCITED]:
            notices.append(f"Most papers after {', '.join(young)} are uncited, so tell little.")
        return Outcome(
            rows=Rows(read=len(truth), kept=tested, dropped={"in no window": len(truth) - tested}),
            summary={
                "window_months": windows[0].months,
                "labels": "hindsight",
                "windows": described,
                "forecasters": {name: results[method] for name, method in methods.items()},
            },
            notices=notices,
        )

    sections = {section for method in identities for section in method.sections}
    own = {
        "seed": settings.fit.seed,
        "knowledge_cutoff": str(knowledge_cutoff(embeddings)),
        "methods": {n: identities[m] for n, m in methods.items()},
    }
    chosen = settings.sections("backtest", "impact", *sections) | own
    return corpus.workspace.ensure(Recipe(name="backtest", settings=chosen, inputs=inputs), build)


def _spread(runs: list[Run], field: Field, settings: Settings, cache: Folder) -> None:
    import ray

    task, shared = ray.remote(_store), ray.put(field)
    del field
    tasks = []
    for run in runs:
        named = task.options(name=f"{run.method.name} at {run.window.label}")
        tasks.append(named.remote(run, shared, settings, cache))
    gather(tasks, "Backtesting")


def _store(run: Run, field: Field, settings: Settings, cache: Folder) -> None:
    cache.write_table(run.file, pa.table({"score": run.scores(field, settings)}))


def _results(
    corpus: Corpus, scores: dict[Run, Floats], truth: Floats, settings: Settings
) -> dict[str, Any]:
    trials: dict[Window, Trial] = {}
    for run, values in scores.items():
        rows = np.flatnonzero(run.window.test(corpus.calendar))
        trials.setdefault(run.window, Trial(rows, truth[rows], [])).scores.append(values)
    measured = {  # windows by seeds
        metric: np.array([trial.measure(metric)[:, 0] for trial in trials.values()])
        for metric in METRICS
    }
    bounds = intervals(list(trials.values()), settings.backtest.resamples)
    return {
        "method": next(iter(scores)).method.name,
        **{metric: float(values.mean()) for metric, values in measured.items()},
        "ci95": bounds.pop("spearman"),
        **{f"{metric}_ci95": bound for metric, bound in bounds.items()},
        "spearman_by_seed": measured["spearman"].mean(axis=0).tolist(),
        "windows": [
            {"cutoff": window.label, "n": len(trial.papers)}
            | {metric: float(values[place].mean()) for metric, values in measured.items()}
            for place, (window, trial) in enumerate(trials.items())
        ],
    }


def _describe(
    window: Window, corpus: Corpus, truth: Floats, embeddings: Manifest
) -> dict[str, Any]:
    test, known_until = window.test(corpus.calendar), knowledge_cutoff(embeddings)
    return {
        "cutoff": window.label,
        "n": int(test.sum()),
        "n_train": int(window.training(corpus.calendar).sum()),
        "uncited": float(np.mean(truth[test] == 0)),
        "encoder_may_have_seen": known_until
        and day_number(window.cutoff) < day_number(known_until),
    }


def _predictions(corpus: Corpus, scores: dict[Run, Floats], truth: Floats) -> pa.Table:
    tables = []
    for run, values in scores.items():
        test = run.window.test(corpus.calendar)
        same = {"forecaster": run.method.name, "cutoff": run.window.label, "seed": run.seed}
        columns = {name: pa.repeat(value, len(values)) for name, value in same.items()}
        own = {"id": corpus.index["id"].filter(test), "score": values, "weight": truth[test]}
        tables.append(pa.table(columns | own))
    return pa.concat_tables(tables)
