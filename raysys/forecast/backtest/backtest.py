"""The `backtest` artefact: train before each cutoff, and score the window after it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from raysys.forecast.backtest.prompted.runs import prompted_scores
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.backtest.runs import Run, seeded_runs
from raysys.forecast.embeddings.embed import knowledge_cutoff
from raysys.forecast.models import METHODS, method_named
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, digest


def backtest(bench: Backtest, engine: LlmClient, llms: Mapping[str, Llm]) -> Manifest:
    """`llms` has the model of each prompted forecaster, by its name."""
    corpus, settings = bench.corpus, bench.settings
    methods = {name: method_named(name) for name in settings.backtest.forecasters}
    identities = {m: m.fingerprint(settings, bench.inputs) for m in methods.values()}
    for name, llm in llms.items():
        identities[methods[name]] = digest([identities[methods[name]], llm.identity])
    fame: dict[str, Any] = {
        "method": METHODS["fame"],
        "identity": METHODS["fame"].fingerprint(settings, bench.inputs),
    }

    def build(folder: Folder) -> Outcome:
        runs = [
            run
            for method, identity in identities.items()
            for run in seeded_runs(method, identity, bench.windows, settings, bench.known)
        ]
        # A prompted run that uses the graph is shown FAME's scores of the same window and seed.
        shown = {r: replace(r, **fame) for r in runs if r.method.prompted and r.method.uses_graph}
        tables = bench.finish([*(run for run in runs if not run.method.prompted), *shown.values()])
        priors = {run: tables[source]["score"].to_numpy() for run, source in shown.items()}
        asked = prompted_scores(runs, priors, corpus, settings, engine, llms)
        tables |= {run: pa.table({"score": scores}) for run, scores in asked.scores.items()}

        predictions = pa.concat_tables(_predictions(bench, run, tables[run]) for run in runs)
        folder.write_table("predictions.parquet", predictions)
        summary = bench.summary() | bench.evaluator.compared(
            {name: {r: tables[r] for r in runs if r.method == m} for name, m in methods.items()}
        )
        for name, details in asked.details.items():
            summary["forecasters"][name] |= details
        if llms:
            summary["failed"] = sum(details["failed"] for details in asked.details.values())
        return Outcome(
            rows=bench.rows(),
            summary=summary,
            models=[llm.model for llm in llms.values()],
            notices=bench.notices() + asked.notices,
        )

    sections = {section for method in identities for section in method.sections}
    own = {
        "seed": settings.fit.seed,
        "knowledge_cutoff": str(knowledge_cutoff(bench.embeddings)),
        "methods": {n: identities[m] for n, m in methods.items()},
    }
    if llms:
        own["llm_cutoffs"] = {name: str(llm.knowledge_cutoff) for name, llm in llms.items()}
    chosen = settings.sections("backtest", "impact", *sections) | own
    recipe = Recipe(name="backtest", revision=2, settings=chosen, inputs=bench.inputs)
    return corpus.workspace.ensure(recipe, build, engine.rules.retry_failed)


def _predictions(bench: Backtest, run: Run, table: pa.Table) -> pa.Table:
    test = run.window.test(bench.corpus.calendar)
    same = {"forecaster": run.method.name, "cutoff": run.window.label, "seed": run.seed}
    columns = {name: pa.repeat(value, len(table)) for name, value in same.items()}
    own = {"id": bench.corpus.index["id"].filter(test), "score": table["score"]}
    return pa.table(columns | own | {"weight": bench.evaluator.truth[test]})
