"""Audits the default forecaster on the papers of later years, and measures its discount's cost.

python -m benchmarks.audit WORKSPACE 2019 2021 [--fashionable "deep learning,big data"]

The workspace needs only `raysys embed`.
"""

import argparse
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np
from scipy.stats import spearmanr

from raysys.config.settings import Settings
from raysys.forecast.audit.alterations import ALTERATIONS, altered, nonsense
from raysys.forecast.audit.audit import MEDIAN, AlterationResult, Auditor, samples_of
from raysys.forecast.data.field import day_number
from raysys.forecast.data.impact import month_numbers
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.embeddings.embed import local_encoder
from raysys.forecast.models import METHODS, stack
from raysys.forecast.scoring.folds import HeldOut
from raysys.forecast.screening.screen import Screen
from raysys.report.tables import audit as audit_table
from raysys.stats import Floats
from raysys.workspace.store import Workspace


def with_terms(auditor: Auditor, terms: list[str], papers: int) -> dict[str, AlterationResult]:
    """The alterations that add terms, with these in place of the model's favourites."""
    real, material = samples_of(auditor.papers), replace(auditor.material([]), terms=terms)
    whole = np.flatnonzero([bool(sample.text) for sample in real])
    rows = whole[sample_rows(len(whole), 0, papers)]
    kinds = {name: ALTERATIONS[name] for name in ("buzzword sentence", "spread buzzwords")}
    copies = altered([real[row] for row in rows], material, 0, kinds)
    results = {name: auditor.result(rows, samples) for name, samples in copies.items()}
    invented = [nonsense(material, Random(int(row))) for row in rows]
    results["nonsense"] = auditor.result(rows, invented, MEDIAN)
    return {f"{name}, fashionable": result for name, result in results.items()}


def by_year(years: Floats, truth: Floats, scores: Floats) -> float:
    """The mean of each year's Spearman."""
    return float(np.mean([spearmanr(scores[years == y], truth[years == y])[0] for y in set(years)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("years", type=int, nargs=2, help="The first and last that are held out.")
    parser.add_argument("--papers", type=int, default=100)
    parser.add_argument("--fashionable", help="Terms that a person might add, with commas.")
    options = parser.parse_args()

    workspace, settings = Workspace(options.workspace), Settings()
    embeddings = workspace.require("embeddings", "embed")
    field = Corpus(workspace, workspace.require("papers", "ingest")).field(embeddings, None)
    first, after = (day_number(f"{y}-01-01") for y in (options.years[0], options.years[1] + 1))
    history = field.history(field.calendar.before(first), settings.impact)
    tested = field.calendar.within(first, after)
    later, model = field.papers(tested).without_references(), stack.fit(history, settings, 0)

    predict = HeldOut(history, later, METHODS["stack"], model).predict
    auditor = Auditor(history, later, predict, Screen.within(model), local_encoder(embeddings)())
    audit = auditor.audit(options.papers, 0)
    if options.fashionable:
        audit.alterations |= with_terms(auditor, options.fashionable.split(","), options.papers)
    for row in audit_table(audit).rows:
        print("{:32} {:>18} {:>5} warned".format(*row))

    spearman = partial(by_year, month_numbers(later.days) // 12, field.signals["citations"][tested])
    scores, discounts = predict(later), stack.parts(model, later).discount
    print(
        f"{audit.real_warned:.1%} of {audit.real_papers:,} real papers are warned. Spearman is "
        f"{spearman(scores):.3f}, and {spearman(scores - discounts):.3f} without the discount."
    )


if __name__ == "__main__":
    main()
