"""Measures how far percentiles move when a field gains a quarter more papers.

python -m benchmarks.steadiness WORKSPACE 2019

Models learn from all the papers before the year, and from random four fifths of them. Each scores
that year's papers as drafts. The workspace needs only `raysys embed`.
"""

import argparse

import numpy as np

from raysys.config.settings import Settings
from raysys.forecast.data.field import Field, Papers, day_number
from raysys.forecast.data.loading import Corpus
from raysys.forecast.models import METHODS
from raysys.forecast.scoring.folds import HeldOut, fit_all, fit_older
from raysys.forecast.scoring.scale import Scale, limits
from raysys.stats import Floats
from raysys.workspace.store import Workspace


def percentiles(field: Field, drafts: Papers) -> Floats:
    method, settings = METHODS["stack"], Settings()
    model = fit_all(field, settings)
    held_out = HeldOut.of(field, settings, fit_older(field, settings))
    scale = Scale.of(limits(held_out, None, 0), model)
    return scale.percentile(method.forecaster.predict(model, drafts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("year", type=int)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()

    workspace = Workspace(options.workspace)
    embeddings = workspace.require("embeddings", "embed")
    field = Corpus(workspace, workspace.require("papers", "ingest")).field(embeddings, None)
    first, after = (day_number(f"{year}-01-01") for year in (options.year, options.year + 1))
    drafts = field.papers(field.calendar.within(first, after)).without_references()
    past = field.without(~field.calendar.before(first))
    whole, draw = percentiles(past, drafts), np.random.default_rng(0)
    parts = (past.without(draw.random(len(past.texts)) < 0.2) for _ in range(options.draws))
    moves = np.abs([percentiles(part, drafts) - whole for part in parts])
    print(
        f"The drafts' median percentile is {np.median(whole):.0f}. A percentile moves by "
        f"{moves.mean():.1f} on average, and by over 20 for {np.mean(moves > 20):.1%} of drafts."
    )


if __name__ == "__main__":
    main()
