"""Text, early citations and both, as forecasts: `python -m benchmarks.early WORKSPACE`.

It is the backtest that `score` gives, on all the windows that `raysys backtest` would choose. The
workspace needs only its vectors.
"""

import sys

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import WindowScores
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data.field import Field
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.windows import Window, choose_windows
from raysys.forecast.models import method_named
from raysys.forecast.models.form import has_form
from raysys.forecast.scoring.early.learning import early_tensors, read_early
from raysys.workspace.store import Workspace


def live_scores(field: Field) -> dict[Window, WindowScores]:
    """Of the papers with abstracts, from text alone, knowing only citations before the cutoff."""
    settings, method, tested = Settings(), method_named("default"), {}
    for window in choose_windows(field.calendar, settings.backtest)[0]:
        model = BacktestRun(method, window, 0, "", True).model(field, settings)
        test = window.test(field.calendar)
        test[test] = has_form(field.papers(test))
        scores = method.forecaster.predict(model, field.papers(test).without_references())
        tested[window] = WindowScores(np.flatnonzero(test), np.zeros(len(scores)), [scores])
    return tested


def main(location: str) -> None:
    workspace = Workspace(location)
    corpus = Corpus(workspace, workspace.require("papers", "ingest SOURCE"))
    corpus.require_dated("This benchmark")
    field = corpus.field(workspace.require("embeddings", "embed"), None)
    tested = live_scores(field)
    if not (stored := read_early(early_tensors(field, tested, is_live=True, horizon=None))):
        sys.exit("Too few of the corpus's papers have yearly counts.")
    print("Cutoffs:", *(window.label for window in tested))
    print(stored[0].backtest().model_dump_json(indent=2))


if __name__ == "__main__":
    main(sys.argv[1])
