"""The `backtest` artefact: train before each cutoff, and score the window after it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.embed import knowledge_cutoff
from raysys.forecast.field import day_number
from raysys.forecast.forecasters import METHODS, method_named
from raysys.forecast.impact import Floats, impact_weight
from raysys.forecast.loading import Corpus
from raysys.forecast.metrics import METRICS, Trial, intervals
from raysys.forecast.prompted.backtesting import prompted_scores
from raysys.forecast.runs import Run, fitted_scores
from raysys.forecast.windows import Window, choose_windows
from raysys.llm.engine import Engine
from raysys.llm.naming import Llm
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest

_MOSTLY_UNCITED = 0.5


def backtest(
    corpus: Corpus,
    settings: Settings,
    embeddings: Manifest,
    graph: Manifest | None,
    engine: Engine,
    llms: Mapping[str, Llm],
) -> Manifest:
    """`llms` has the model of each prompted forecaster, by its name."""
    methods = {name: method_named(name) for name in settings.backtest.forecasters}
    inputs = corpus.field_inputs(embeddings, graph)
    identities = {method: method.fingerprint(settings, inputs) for method in methods.values()}
    for name, llm in llms.items():
        identities[methods[name]] = digest([identities[methods[name]], llm.identity])
    fame: dict[str, Any] = {
        "method": METHODS["fame"],
        "identity": METHODS["fame"].fingerprint(settings, inputs),
    }

    def build(folder: Folder) -> Outcome:
        windows, notices = choose_windows(corpus.calendar, settings.backtest)
        runs = [
            Run(method, window, settings.fit.seed + offset, identity)
            for method, identity in identities.items()
            for window in windows
            for offset in range(settings.backtest.seeds if method.random else 1)
        ]
        # A prompted run that uses the graph is shown FAME's scores of the same window and seed.
        shown = {r: replace(r, **fame) for r in runs if r.method.prompted and r.method.uses_graph}
        fitted = [*(run for run in runs if not run.method.prompted), *shown.values()]
        field = partial(corpus.field, embeddings, graph)
        scores = fitted_scores(fitted, corpus.workspace, settings, field)
        priors = {run: scores[source] for run, source in shown.items()}
        asked = prompted_scores(runs, priors, corpus, settings, engine, llms)
        scores |= asked.scores
        scores = {run: scores[run] for run in runs}
        notices += asked.notices

        truth = impact_weight(corpus.signals, settings.impact)
        folder.write_table("predictions.parquet", _predictions(corpus, scores, truth))
        results = {
            method: _results(
                corpus, {r: s for r, s in scores.items() if r.method == method}, truth, settings
            )
            | asked.details.get(method.name, {})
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
                **({"failed": sum(d["failed"] for d in asked.details.values())} if llms else {}),
            },
            models=[llm.model for llm in llms.values()],
            notices=notices,
        )

    sections = {section for method in identities for section in method.sections}
    own = {
        "seed": settings.fit.seed,
        "knowledge_cutoff": str(knowledge_cutoff(embeddings)),
        "methods": {n: identities[m] for n, m in methods.items()},
    }
    if llms:
        own["llm_cutoffs"] = {name: str(llm.knowledge_cutoff) for name, llm in llms.items()}
    chosen = settings.sections("backtest", "impact", *sections) | own
    recipe = Recipe(name="backtest", settings=chosen, inputs=inputs)
    return corpus.workspace.ensure(recipe, build, engine.rules.retry_failed)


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
