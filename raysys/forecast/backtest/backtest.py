"""The `backtest` artefact: train before each cutoff, and score the window after it."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from raysys.errors import UserError
from raysys.forecast.backtest.evaluator import BacktestMetrics, ForecasterResult, Leaderboard
from raysys.forecast.backtest.prompted import prompted_scores
from raysys.forecast.backtest.protocol import Backtest, BacktestSetup
from raysys.forecast.backtest.runs import BacktestRun, can_run_live
from raysys.forecast.backtest.trust import backtest_trust
from raysys.forecast.data.windows import NoWindow
from raysys.forecast.embeddings.embed import knowledge_cutoff
from raysys.forecast.inputs import (
    FIELD,
    check_periods,
    corpus_of,
    graph_for,
    uses_graph,
    windows_of,
)
from raysys.forecast.jobs import run_within
from raysys.forecast.models import BASELINE, METHODS, Method, method_named
from raysys.forecast.tuned import tuned
from raysys.llm.journal.answers import Answers
from raysys.llm.specs import Llm, named_llm, other_llm
from raysys.notices import Kind, Notice
from raysys.stage import ASKS, Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, digest

_BYTES_A_PAPER = 1000
"""What a task needs to read the corpus without its texts and vectors."""


class BacktestSummary(Leaderboard, BacktestSetup):
    failed: int = 0
    """Prompts that got no answer. It is stored only if a forecaster is prompted."""


class BacktestResult(BacktestSummary, Result):
    trust: str


def recipe(context: Context) -> Recipe | None:
    if _why_skipped(context):
        return None
    backtest, llms = _protocol(context), _llms(context)
    settings, identities = backtest.settings, _identities(backtest, llms)
    methods = (*identities, METHODS[BASELINE])
    sections = {section for method in methods for section in method.sections}
    chosen = settings.sections("backtest", "impact", *sections) | {
        "seed": settings.fit.seed,
        "knowledge_cutoff": str(knowledge_cutoff(backtest.embeddings)),
        "methods": {name: identities[method_named(name)] for name in _forecasters(context)},
    }
    if llms:
        chosen["llm_cutoffs"] = {name: str(llm.knowledge_cutoff) for name, llm in llms.items()}
    if backtest.abstracts_evaluator:
        chosen["with_abstracts"] = True
    return Recipe(name="backtest", revision=4, settings=chosen, inputs=backtest.inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    backtest, llms = _protocol(context), _llms(context)
    runs = [run for item in _identities(backtest, llms).items() for run in backtest.runs(*item)]
    fitted = [run for run in runs if not run.method.prompted]
    prompted = [run for run in runs if run.method.prompted]
    # A prompted run that uses the graph is shown FAME's scores of the same window and seed.
    fame = {(run.window, run.seed): run for run in backtest.runs(METHODS["fame"])}
    shown = {run: fame[run.window, run.seed] for run in prompted if run.method.uses_graph}
    live, memory = [], backtest.corpus.papers.rows.kept * _BYTES_A_PAPER
    if run_within(memory, "Planning the backtest", _can_also_run_live, backtest):
        live = [replace(run, known=True) for run in fitted if run.seed == context.settings.fit.seed]
    to_fit = [*live, *fitted, *shown.values(), *backtest.runs(METHODS[BASELINE])]
    # The default's runs are the longest, and `fit` waits for some of its latest.
    to_fit.sort(key=lambda run: (run.method.has_parts, run.window.cutoff), reverse=True)
    tables = backtest.run_all(to_fit, "Backtesting")
    priors = {r: tables[shown[r]]["score"].to_numpy() if r in shown else None for r in prompted}
    asked, answers = prompted_scores(backtest, priors, context.client, llms)

    results = tables | asked
    outcome = run_within(memory, "Measuring accuracy", _measured, backtest, runs, results, folder)
    summary = outcome.summary
    assert isinstance(summary, BacktestSummary)
    for name, of_name in answers.items():
        summary.failed += of_name.failed
        notices = _record_calls(summary.forecasters[name], llms[name], of_name, backtest)
        outcome.notices += [Notice(notice.kind, f"{name}: {notice}") for notice in notices]
    outcome.models = [llm.model for llm in llms.values()]
    return outcome


def _measured(
    backtest: Backtest,
    runs: list[BacktestRun],
    tables: Mapping[BacktestRun, pa.Table],
    folder: Folder,
) -> Outcome:
    """`tables` has those of `runs`, of their live twins if there are any, and of the baseline."""
    predictions = pa.concat_tables(_predictions(backtest, run, tables[run]) for run in runs)
    folder.write_table("predictions.parquet", predictions)
    named = {
        name: {run: tables[run] for run in runs if run.method == method_named(name)}
        for name in backtest.settings.backtest.forecasters
    }
    live = [run for run in tables if run.known and not backtest.known]
    recency = {run: tables[run] for run in backtest.runs(METHODS[BASELINE])}
    everyone = replace(backtest.evaluator, recency=recency)
    with_abstracts = backtest.abstracts_evaluator
    with_abstracts = with_abstracts and replace(with_abstracts, recency=recency)
    summary = BacktestSummary(**dict(backtest.setup()), **dict(everyone.leaderboard(named)))
    for name, figures in summary.forecasters.items():
        twins = (replace(run, known=True) for run in named[name])
        if as_known := {twin: tables[twin] for twin in twins if twin in live}:
            figures.live = everyone.metrics(as_known)
            summary.dated_by = backtest.corpus.require_dated("A live test").source
        if with_abstracts:
            figures.with_abstracts = BacktestMetrics(
                **with_abstracts.metrics(named[name]).to_json()
            )
            if as_known:
                figures.with_abstracts.live = with_abstracts.metrics(as_known)
    return backtest.outcome(summary)


def result(context: Context) -> BacktestResult:
    backtest, notices = context["backtest"], context.notices_of("papers", "backtest")
    notices += tuned(context, _forecasters(context), is_tested=True).notices
    is_only_job = context.targets == {"backtest"}
    if is_only_job and "llm.model" in context.overrides.overrides and not backtest.models:
        unused = (
            "No forecaster asked the language model: add llm, llm+fame or tournament to "
            "--forecasters, or verify edges with `raysys graph --llm`."
        )
        notices.append(Notice(Kind.SKIPPED, unused))
    trust = backtest_trust(backtest)
    return BacktestResult.from_stage(backtest, trust=trust, notices=notices)


def _forecasters(context: Context) -> tuple[str, ...]:
    """A model that the command fits is always tested too."""
    names, scorer = context.settings.backtest.forecasters, context.settings.fit.forecaster
    is_missing = method_named(scorer) not in list(map(method_named, names))
    return (scorer, *names) if is_missing and "model" in context.targets else names


def _protocol(context: Context) -> Backtest:
    names = _forecasters(context)
    settings = tuned(context, names, is_tested=True).settings
    options = settings.backtest.model_copy(update={"forecasters": names})
    settings = settings.model_copy(update={"backtest": options})
    return Backtest(corpus_of(context), settings, context["embeddings"], graph_for(context, names))


def _llms(context: Context) -> dict[str, Llm]:
    """The model of each prompted forecaster, by that forecaster's name."""
    llms, settings = {}, context.settings
    for name in settings.backtest.forecasters:
        if method_named(name).prompted:
            spec = name.partition("@")[2]
            if not (llm := other_llm(settings, spec) if spec else named_llm(settings)):
                raise UserError(f"The forecaster {name} needs a language model: give --llm.")
            llms[name] = llm
    return llms


def _identities(backtest: Backtest, llms: Mapping[str, Llm]) -> dict[Method, str]:
    methods = map(method_named, backtest.settings.backtest.forecasters)
    identities = {m: m.fingerprint(backtest.settings, backtest.inputs) for m in methods}
    for name, llm in llms.items():
        identities[method_named(name)] = digest([identities[method_named(name)], llm.identity])
    return identities


def _why_skipped(context: Context) -> str | None:
    """A model is still fitted if the dates allow no window, unless a window was asked for."""
    try:
        windows_of(context)
    except NoWindow as error:
        if "model" not in context.targets or context.settings.backtest.window:
            raise
        return str(error)
    return None


def _check_windows(context: Context) -> None:
    if reason := _why_skipped(context):
        context.notices.append(Notice(Kind.SKIPPED, reason))


def _can_also_run_live(backtest: Backtest) -> bool:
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
    scores = {"id": backtest.corpus.index["id"].filter(test), "score": table["score"]}
    return pa.table(columns | scores | {"weight": backtest.evaluator.truth[test]})


STAGE = Stage(
    needs=FIELD,
    may_need={"graph": lambda context: uses_graph(_forecasters(context))},
    settings=("backtest", "impact", *ASKS),
    offers=("embeddings",),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: _llms(context).values(),
    side_by_side=True,
    check=check_periods,
    check_input={"papers": _check_windows},
)
