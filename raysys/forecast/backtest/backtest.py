"""The `backtest` artefact: train before each cutoff, and score the window after it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

import pyarrow as pa

from raysys.forecast.backtest.evaluator import BacktestMetrics, ForecasterResult, Leaderboard
from raysys.forecast.backtest.prompted import prompted_scores
from raysys.forecast.backtest.protocol import Backtest, BacktestSetup
from raysys.forecast.backtest.runs import BacktestRun, can_run_live
from raysys.forecast.embeddings.embed import knowledge_cutoff
from raysys.forecast.models import BASELINE, METHODS, method_named
from raysys.llm.client import LlmClient
from raysys.llm.journal.answers import Answers
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, digest


class BacktestSummary(Leaderboard, BacktestSetup):
    failed: int = 0
    """Prompts that got no answer. It is stored only if a forecaster is prompted."""


def backtest(backtest: Backtest, client: LlmClient, llms: Mapping[str, Llm]) -> Manifest:
    """Builds the `backtest` artefact. `llms` has the model of each prompted forecaster, by name."""
    settings = backtest.settings
    methods = {name: method_named(name) for name in settings.backtest.forecasters}
    identities = {m: m.fingerprint(settings, backtest.inputs) for m in methods.values()}
    for name, llm in llms.items():
        identities[methods[name]] = digest([identities[methods[name]], llm.identity])

    def build(folder: Folder) -> Outcome:
        runs = [run for item in identities.items() for run in backtest.runs(*item)]
        prompted = [run for run in runs if run.method.prompted]
        # A prompted run that uses the graph is shown FAME's scores of the same window and seed.
        fame = {(run.window, run.seed): run for run in backtest.runs(METHODS["fame"])}
        shown = {run: fame[run.window, run.seed] for run in prompted if run.method.uses_graph}
        fitted, live = _fitted_runs(backtest)
        tables = backtest.finish([*fitted, *live, *shown.values()])
        priors = {r: tables[shown[r]]["score"].to_numpy() if r in shown else None for r in prompted}
        asked, answers = prompted_scores(backtest, priors, client, llms)
        tables |= asked

        predictions = pa.concat_tables(_predictions(backtest, run, tables[run]) for run in runs)
        folder.write_table("predictions.parquet", predictions)
        named = {name: {r: tables[r] for r in runs if r.method == m} for name, m in methods.items()}
        recency = {run: tables[run] for run in backtest.runs(METHODS[BASELINE])}
        everyone = replace(backtest.evaluator, recency=recency)
        with_abstracts = backtest.abstracts_evaluator
        with_abstracts = with_abstracts and replace(with_abstracts, recency=recency)
        board = everyone.leaderboard(named)
        summary, notices = BacktestSummary(**dict(backtest.setup()), **dict(board)), []
        for name, method in methods.items():
            if as_known := {run: tables[run] for run in live if run.method == method}:
                summary.forecasters[name].live = everyone.metrics(as_known)
                summary.dated_by = backtest.corpus.require_dated("A live test").source
            if with_abstracts:
                figures = with_abstracts.metrics(named[name]).to_json()
                figures |= {"live": with_abstracts.metrics(as_known)} if as_known else {}
                summary.forecasters[name].with_abstracts = BacktestMetrics(**figures)
        for name, own in answers.items():
            summary.failed += own.failed
            found = _record_calls(summary.forecasters[name], llms[name], own, backtest)
            notices += [Notice(notice.kind, f"{name}: {notice}") for notice in found]
        outcome = backtest.outcome(summary, notices)
        outcome.models = [llm.model for llm in llms.values()]
        return outcome

    sections = {
        section for method in (*identities, METHODS[BASELINE]) for section in method.sections
    }
    chosen = settings.sections("backtest", "impact", *sections) | {
        "seed": settings.fit.seed,
        "knowledge_cutoff": str(knowledge_cutoff(backtest.embeddings)),
        "methods": {n: identities[m] for n, m in methods.items()},
    }
    if llms:
        chosen["llm_cutoffs"] = {name: str(llm.knowledge_cutoff) for name, llm in llms.items()}
    if backtest.abstracts_evaluator:
        chosen["with_abstracts"] = True
    recipe = Recipe(name="backtest", revision=4, settings=chosen, inputs=backtest.inputs)
    return backtest.corpus.workspace.ensure(recipe, build, client.rules.retry_failed)


def head_start(backtest: Backtest) -> AbstractContextManager[Callable[[], None]]:
    """Starts the fits, so that they run beside other work, and gives a function that waits."""
    fitted, live = _fitted_runs(backtest)
    return backtest.running([*fitted, *live])


def _fitted_runs(backtest: Backtest) -> tuple[list[BacktestRun], list[BacktestRun]]:
    """The runs that ask no language model, the baseline's too, and their live runs."""
    methods = dict.fromkeys(map(method_named, backtest.settings.backtest.forecasters))
    fitted = [run for method in methods if not method.prompted for run in backtest.runs(method)]
    once = [run for run in fitted if run.seed == backtest.settings.fit.seed]
    live = [replace(run, known=True) for run in once] if _also_live(backtest) else []
    return [*fitted, *backtest.runs(METHODS[BASELINE])], live


def _also_live(backtest: Backtest) -> bool:
    corpus, truth = backtest.corpus, backtest.evaluator.truth
    return not backtest.known and can_run_live(
        corpus.calendar, corpus.dated, truth, backtest.windows
    )


def _record_calls(
    result: ForecasterResult, llm: Llm, answers: Answers, backtest: Backtest
) -> list[Notice]:
    """Adds a prompted forecaster's calls to its result, and returns the notices about them."""
    until = llm.knowledge_cutoff
    seen = [w.label for w in backtest.windows if w.starts_before(until)] if until else None
    result.llm, result.llm_may_have_seen = llm.model, seen
    result.prompts, result.failed, result.cut = len(answers), answers.failed, answers.cut
    leak = "the test papers fared: set llm.knowledge_cutoff"
    if seen:
        leak = f"the papers after {', '.join(seen)} fared"
    notice = Notice(Kind.TRUST, f"{llm.model} may know how {leak}.")
    return [*answers.notices(), *([notice] if seen or not until else [])]


def _predictions(backtest: Backtest, run: BacktestRun, table: pa.Table) -> pa.Table:
    test = run.window.test(backtest.corpus.calendar)
    same = {"forecaster": run.method.name, "cutoff": run.window.label, "seed": run.seed}
    columns = {name: pa.repeat(value, len(table)) for name, value in same.items()}
    own = {"id": backtest.corpus.index["id"].filter(test), "score": table["score"]}
    return pa.table(columns | own | {"weight": backtest.evaluator.truth[test]})
