"""The experiments that are backtests: baselines, ablations, and labels as they were known."""

from dataclasses import replace
from typing import Any

from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.data.loading import Corpus
from raysys.forecast.models import ABLATIONS

BASELINES = ("default", "kernel", "fame", "svr", "xgboost", "mlp", "transformer", "tgcn", "ridge")
ABLATED = ("fame", *(f"fame-{name}" for name in ABLATIONS))
RELABELLED = ("default", "fame", "svr")


def baselines(bench: Backtest) -> dict[str, Any]:
    return bench.evaluator.compared(bench.tables(BASELINES, "Baselines"))


def ablations(bench: Backtest) -> dict[str, Any]:
    return bench.evaluator.compared(bench.tables(ABLATED, "Ablations"))


def labels(bench: Backtest) -> dict[str, Any]:
    """What it costs to learn only from citations made by the cutoff, for two targets."""
    corpus, rows, notices = bench.corpus, [], []
    source = corpus.require_dated("The experiment `labels`").source
    for horizon in (None, bench.settings.study.horizon):
        own = Corpus(corpus.workspace, corpus.papers, horizon)
        late, early = (_labelled(bench, own, labels) for labels in ("hindsight", "known"))
        before = early.tables(RELABELLED, "Labels as known")
        for name, tables in late.tables(RELABELLED, "Hindsight labels").items():
            hindsight, known = late.evaluator.result(tables), late.evaluator.result(before[name])
            figures = {"hindsight": hindsight.figures(), "known": known.figures()}
            cost = known.against(hindsight)
            rows.append({"forecaster": name, "horizon": horizon, **figures, "cost": cost})
        notices += late.notices()
    return {"dated_by": source, "rows": rows, "notices": notices}


def _labelled(bench: Backtest, corpus: Corpus, labels: str) -> Backtest:
    settings = bench.settings
    changed = {
        "impact": settings.impact.model_copy(update={"horizon": corpus.horizon}),
        "backtest": settings.backtest.model_copy(update={"labels": labels}),
    }
    return replace(bench, corpus=corpus, settings=settings.model_copy(update=changed))
