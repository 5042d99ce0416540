"""Text, early citations and both, as forecasts: `python -m benchmarks.early WORKSPACE`.

It is the backtest that `fit` stores, on all the windows that `raysys backtest` would choose, and
with a second truth. The workspace needs only its vectors.
"""

import sys
from dataclasses import replace

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import WindowScores
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data.field import Field
from raysys.forecast.data.labels import YEARLY, DatedCitations
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.windows import Window, choose_windows
from raysys.forecast.measurements import Difference
from raysys.forecast.models import method_named
from raysys.forecast.models.form import has_form
from raysys.forecast.scoring.early.backtest import by_age
from raysys.forecast.scoring.early.learning import Cases, combine, fit_weights, learn
from raysys.forecast.scoring.early.peers import Peers
from raysys.stats import Floats
from raysys.workspace.store import Workspace

Tested = dict[Window, WindowScores]


def live_scores(field: Field) -> Tested:
    """Of the papers with abstracts, from text alone, knowing only citations before the cutoff."""
    settings, method, tested = Settings(), method_named("default"), {}
    for window in choose_windows(field.calendar, settings.backtest)[0]:
        model = BacktestRun(method, window, 0, "", True).model(field, settings)
        test = window.test(field.calendar)
        test[test] = has_form(field.papers(test))
        scores = method.forecaster.predict(model, field.papers(test).without_references())
        tested[window] = WindowScores(np.flatnonzero(test), np.zeros(len(scores)), [scores])
    return tested


def report(field: Field, tested: Tested) -> None:
    dated = field.dated
    if not dated or not (model := learn(field, dated, tested)):
        sys.exit("The corpus has too few dated citations.")
    cases = model.cases
    print(f"Cutoffs {', '.join(window.label for window in tested)}; {dated.source}")
    print("Weights of text, young and old, and of citations:", model.weights.round(2))
    show("Later citations", cases, model.combined, model.gained)
    totals = field.signals["citations"][cases.rows]
    show("Today's count, with the early citations in it", cases, model.combined, totals)
    raw = dated.before(np.inf)[cases.rows] - model.gained
    show(
        "Later, beside counts that ignore age",
        replace(cases, early=raw),
        model.combined,
        model.gained,
    )
    if dated.source == YEARLY and len(field.references.values):
        show("Later, learnt inside the corpus", *from_inside(field, tested, cases), model.gained)


def from_inside(field: Field, tested: Tested, cases: Cases) -> tuple[Cases, Floats]:
    """As for a corpus with no yearly counts: weights from its references, ranks from one day."""
    inside = DatedCitations.inside(field.references, field.calendar.end)
    learnt, early, combined = learn(field, inside, tested), *np.zeros((2, len(cases.rows)))
    assert learnt
    assert field.dated
    for day in np.unique(cases.day):
        now, counts = cases.day == day, field.dated.before(day + 1)
        peers = Peers.of(field.calendar, [(day, counts)])
        early[now] = peers.standing(counts[cases.rows[now]], cases.age[now])
        weights = fit_weights(learnt.cases[learnt.cases.day < day], inside, day)
        combined[now] = combine(weights, cases.text[now], early[now], cases.age[now])
    return replace(cases, early=early), combined


def show(title: str, cases: Cases, combined: Floats, truth: Floats) -> None:
    print(f"\n{title}\nYear | Papers | Text | Citations | Both | Over text | Over citations")
    for own in by_age(cases, combined, truth):
        alone = (f"{value:.2f}" for value in (own.text, own.citations, own.combined))
        print(own.year, own.papers, *alone, gap(own.over_text), gap(own.over_citations), sep=" | ")


def gap(own: Difference) -> str:
    return f"{own.difference:+.3f} ({own.ci95[0]:.3f} to {own.ci95[1]:.3f})"


def main(location: str) -> None:
    workspace = Workspace(location)
    corpus = Corpus(workspace, workspace.require("papers", "ingest SOURCE"))
    corpus.require_dated("This benchmark")
    field = corpus.field(workspace.require("embeddings", "embed"), None)
    report(field, live_scores(field))


if __name__ == "__main__":
    main(sys.argv[1])
